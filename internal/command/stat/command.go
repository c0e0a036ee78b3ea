// Package stat is the stat command.
package stat

import (
	"errors"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/workload"
)

// New returns the command.
func New() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "stat [flags] [--] [command [argument...]]",
		Short: "Count events in a command, a process, a cgroup, a BPF program or the whole system",
		Long: `Count events, and print the totals on standard error when the command ends or on Ctrl-C.

With no -p, -t, -a, -C or -b, stat counts the command and its children or, with no
command, the whole system. With one of them, the command only sets how long to count.
The exit status is the command's.

A percentage at the end of a row means that the event had a counter for only that part
of the time, and that its count is an estimate. --bpf-counters avoids this where several
tools count the same events, by sharing one set of counters among them.`,
		Example: `  sideband stat -- make
  sideband stat -r 5 -e cycles,instructions -- ./app
  sideband stat -I 1000 -x, -p "$(pidof nginx)"
  sideband stat --bpf-counters --for-each-cgroup 'system.slice/.*' -- sleep 10
  sideband stat -b xdp_filter -e cycles -- sleep 10`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := execute(cmd, &f, args)
			if failure, ok := errors.AsType[*workload.StartError](err); ok {
				cli.Noticef(cmd, "%v", failure)
				return cli.Status(failure.Status())
			}
			return err
		},
	}
	f.define(cmd)
	return cmd
}

func execute(cmd *cobra.Command, f *flags, args []string) error {
	if len(args) > 0 && (args[0] == "record" || args[0] == "report") {
		if _, err := exec.LookPath(args[0]); err != nil {
			return cli.Usagef("stat %s is a command of perf that sideband does not have. To keep counts: stat -j -o FILE", args[0])
		}
	}
	if err := f.check(cmd); err != nil {
		return err
	}
	out := newOutput(cmd, f)
	p, err := newPlan(cmd, f, args, out.notice)
	if err != nil {
		return err
	}
	s := session{flags: f, plan: p, out: out}
	return s.run()
}
