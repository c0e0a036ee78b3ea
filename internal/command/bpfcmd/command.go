// Package bpfcmd is the bpf command.
package bpfcmd

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/bpfstat"
	"github.com/sideband-perf/sideband/internal/view/programs"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bpf",
		Short: "List BPF programs and watch what they cost",
		Long: `List the loaded BPF programs, or watch what they cost. Both need root or CAP_SYS_ADMIN.
To count events while one program runs, use sideband stat -b.`,
		Example: `  sideband bpf list
  sideband bpf top`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return cli.Usagef("unknown command %q: expected list or top", args[0])
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(newList(), newTop())
	return cmd
}

func newList() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the loaded BPF programs",
		Long: `List the loaded BPF programs. sideband stat -b takes an id or a name from this list,
and can count events for the programs that have BTF. CODE is the size of the JIT's output in bytes.`,
		Example: `  sideband bpf list
  sideband bpf list --json | jq '.programs[] | select(.type == "xdp")'`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			loaded, err := bpfstat.Loaded()
			if err != nil {
				return err
			}
			if asJSON {
				return programs.ListJSON(cmd.OutOrStdout(), loaded)
			}
			return programs.List(cmd.OutOrStdout(), loaded)
		},
	}
	cmd.Flags().BoolVarP(&asJSON, "json", "j", false, "print JSON")
	return cmd
}
