// Package stat is the stat command.
package stat

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/job"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/host/workload"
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
  sideband stat --topdown -- ./app
  sideband stat -I 1000 -x, -p "$(pidof nginx)"
  sideband stat --bpf-counters --for-each-cgroup 'system.slice/.*' -- sleep 10
  sideband stat -b xdp_filter -e cycles -- sleep 10
  sideband stat record -a -I 1000 -- sleep 10 && sideband stat report --per-core`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return startStatus(cmd, execute(cmd, &f, args, nil))
		},
	}
	f.define(cmd)
	cmd.AddCommand(newRecord(), newReport())
	cli.SubcommandsAfterFlags(cmd, "output")
	return cmd
}

// startStatus prints why a command could not start, and returns the status that a shell would.
func startStatus(cmd *cobra.Command, err error) error {
	if failure, ok := errors.AsType[*workload.StartError](err); ok {
		cli.Noticef(cmd, "%v", failure)
		return cli.Status(failure.Status())
	}
	return err
}

// execute counts, and also saves the readings if it is given a saver.
func execute(cmd *cobra.Command, f *flags, args []string, saver *saver) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	out := newOutput(cmd, f)
	j := f.newJob(args)
	j.Observer = out.observer()
	j.Config = perfconfig.Load()
	for _, warning := range j.Config.Warnings {
		out.notice(warning.Error())
	}
	if saver != nil {
		saver.join(&j, out)
	}
	plan, err := j.Plan()
	if err != nil {
		return err
	}
	if out.format, err = f.format(cmd, j.Config); err != nil {
		return err
	}
	out.format.Target = f.recordTarget(args)
	if saver != nil {
		saver.writer.Rules = plan.Rules()
	}
	return run(plan, f.repeat, out)
}

// run makes the runs, prints their totals, and ends as the command did.
func run(plan *job.Plan, repeat int, out *output) error {
	// The signals stay caught until the process ends: to let go costs a round trip to another thread for each.
	session, err := plan.Open(workload.Interrupts())
	if err != nil {
		return err
	}
	defer session.Close()
	runErr := session.Repeat(repeat, out.total)
	closeErr := out.close() // before a signal ends this process
	if err := cmp.Or(runErr, closeErr); err != nil {
		return err
	}
	status, interrupt := session.Status()
	if interrupt != nil {
		status = workload.Raise(interrupt)
	}
	if status != 0 {
		return cli.Status(status)
	}
	return nil
}
