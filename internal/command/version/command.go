// Package version is the version command.
package version

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
)

// String returns the version that the Go toolchain stamped on this binary.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// New returns the command.
func New() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print sideband's version",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "sideband version", String())
			return err
		},
	}
}
