// Package schedcmd is the sched command.
package schedcmd

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/sched"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/view/schedtext"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sched",
		Short: "Show how long threads wait for a CPU",
		Example: `  sudo sideband sched record -- ./app
  sudo sideband sched latency --histogram
  sudo sideband sched timehist --state`,
	}
	cli.Group(cmd, "map replay script", newRecord(), newLatency(), newTimehist())
	return cmd
}

func newRecord() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [args]]",
		Short: "Record the switches and wake-ups of a command, a process or the system",
		Long: `Record takes the flags of sideband record, and adds the scheduler's tracepoints.
Unlike perf's, it records the whole system only with -a, or without a target.`,
	}
	return recordcmd.Preset(cmd, []string{"cpu", "cgroup", "freq", "count"}, func(job *capture.Job) error {
		// perf 6.1's latency reads only sched_wakeup, and its timehist prefers sched_waking, which names the waker.
		others := []string{sched.Waking, sched.Birth, sched.Migrate}
		if job.Target.NamesTasks() || len(job.Command.Args) > 0 && !job.Target.AllCPUs {
			job.ContextSwitches = true // A thread's own events miss the sched_switch that brings it in.
		} else {
			others = append(others, sched.Wakeup, sched.Charge)
		}
		if len(job.Command.Args) > 0 && !job.Target.NamesTasks() && !job.Target.AllCPUs {
			job.Notice("recording only the command and its children. For the whole system, as in perf, add -a")
		}
		events := []capture.EventList{{Text: sched.Switch}}
		for _, name := range others {
			events = append(events, capture.EventList{Name: name, Text: name + "/call-graph=no/"})
		}
		job.Events = append(events, job.Events...)
		return nil
	})
}

// read follows the recording that the flags name. Depth is the most callers that the watcher wants.
func read(cmd *cobra.Command, f *reading.Flags, depth int, watcher sched.Watcher) (_ *sched.Result, err error) {
	f.Configure(cmd)
	r, err := f.Input.Open(cmd)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	request, err := f.Request(cmd, r)
	if err != nil {
		return nil, err
	}
	if depth == 0 || request.Depth == 0 {
		request.Depth = depth
	}
	return sched.Read(request, r, watcher)
}

// shorthands returns an editor that keeps only some flags, and gives each its letter.
func shorthands(letters map[string]string) func(*pflag.Flag) bool {
	return func(flag *pflag.Flag) (keep bool) {
		flag.Shorthand, keep = letters[flag.Name]
		return keep
	}
}

func newLatency() *cobra.Command {
	var (
		flags               reading.Flags
		sort                string
		byThread, histogram bool
	)
	cmd := &cobra.Command{
		Use:   "latency [flags]",
		Short: "Show each task's mean and longest wait for a CPU",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			order, err := sched.ParseOrder(sort)
			if err != nil {
				return cli.Usagef("%w", err)
			}
			result, err := read(cmd, &flags, 0, nil)
			if err != nil {
				return err
			}
			rows := result.Rows(!byThread)
			order.Sort(rows)
			if err := schedtext.Latency(cmd.OutOrStdout(), rows); err != nil || !histogram {
				return err
			}
			return schedtext.Histogram(cmd.OutOrStdout(), &result.Delays)
		},
	}
	keep := shorthands(map[string]string{"input": "i", "force": "f", "cpu": "C", "time": "", "tid": ""})
	flags.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		kept := keep(flag)
		if flag.Name == "cpu" {
			flag.Name = "CPU"
		}
		return kept
	})
	set := cmd.Flags()
	set.StringVarP(&sort, "sort", "s", "avg,max,switch,runtime", "sort by these `keys`: avg, max, switch, runtime, pid")
	set.BoolVarP(&byThread, "pids", "p", false, "give each thread a row, in place of each name")
	set.BoolVar(&histogram, "histogram", false, "add a histogram of the delays")
	return cmd
}

func newTimehist() *cobra.Command {
	var (
		flags                        reading.Flags
		history                      schedtext.History
		stacks, summary, withSummary bool
	)
	cmd := &cobra.Command{
		Use:   "timehist [flags]",
		Short: "List each turn of a thread on a CPU, with the wait before it",
		Args:  cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			const perfsDepth = 5
			var watcher sched.Watcher
			depth := 0
			if !summary || withSummary {
				history.W = cmd.OutOrStdout()
				watcher = &history
			}
			if watcher != nil && stacks {
				depth = perfsDepth
			}
			result, err := read(cmd, &flags, depth, watcher)
			if err != nil || !summary && !withSummary {
				return err
			}
			return schedtext.Summary(cmd.OutOrStdout(), result)
		},
	}
	flags.RegisterAs(cmd, shorthands(map[string]string{
		"input": "i", "force": "f", "cpu": "C", "time": "", "pid": "p", "tid": "t",
		"max-stack": "", "symfs": "", "kallsyms": "", "vmlinux": "k",
	}))
	set := cmd.Flags()
	set.BoolVarP(&stacks, "call-graph", "g", true, "show where each thread left the CPU, if that was recorded")
	set.BoolVarP(&summary, "summary", "s", false, "show only each thread's totals")
	set.BoolVarP(&withSummary, "with-summary", "S", false, "show each thread's totals too")
	set.BoolVarP(&history.Wakeups, "wakeups", "w", false, "show wake-ups")
	set.BoolVarP(&history.Movements, "migrations", "M", false, "show moves between CPUs")
	set.BoolVarP(&history.Next, "next", "n", false, "show the thread that runs next")
	set.BoolVar(&history.State, "state", false, "show the state in which each thread leaves")
	return cmd
}
