// Package buildidlist is the buildid-list command.
package buildidlist

import (
	"debug/elf"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/buildids"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

type options struct {
	input            input.Flags
	kernel, withHits bool
}

// New returns the command.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "buildid-list",
		Short: "List the build ids in a recording",
		Long: `List the build id and path of each binary in a recording: those in its header, and
those that its mappings carry. Given an ELF file, print that file's build id.`,
		Example: `  sideband buildid-list --with-hits
  sideband buildid-list -i /usr/bin/ls`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.input.Register(cmd)
	cmd.Flags().BoolVarP(&o.kernel, "kernel", "k", false, "print the running kernel's build id")
	cmd.Flags().BoolVarP(&o.withHits, "with-hits", "H", false, "list only the binaries that have samples")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	printID := func(id []byte, err error) error {
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%x\n", id)
		}
		return err
	}
	if o.kernel {
		return printID(object.KernelBuildID())
	}
	if path := o.input.Name(cmd); path != input.Stdin && isELF(path) {
		return printID(object.BuildID(path))
	}
	r, err := o.input.Open(cmd)
	if err != nil {
		return err
	}
	defer r.Close()
	progress := cli.ShowProgress(cmd, "Reading", r.Progress)
	binaries, err := buildids.List(r, o.withHits)
	progress.Stop()
	input.Warn(cmd, r)
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, b := range binaries {
		fmt.Fprintf(&out, "%-40x %s\n", b.ID, safe.Text(b.Path))
	}
	_, err = io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

func isELF(path string) bool {
	f, _, err := object.OpenRegular(path)
	if err != nil {
		return false
	}
	defer f.Close()
	magic := make([]byte, len(elf.ELFMAG))
	_, err = io.ReadFull(f, magic)
	return err == nil && string(magic) == elf.ELFMAG
}
