// Package version is the version command.
package version

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
)

// release is set by the linker in make dist.
var release string

// line returns what --version prints. Under the name perf it starts as perf's does,
// with the release whose output we follow, because scripts parse that.
func line(name string) string {
	if name == "perf" {
		return "perf version 6.1 (sideband " + String() + ")"
	}
	return "sideband version " + String()
}

// String returns the version that this binary was built as.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// New returns the command, for a binary that was run under name.
func New(name string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print sideband's version",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), line(name))
			return err
		},
	}
}
