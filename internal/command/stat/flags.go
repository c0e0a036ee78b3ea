package stat

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/job"
	"github.com/sideband-perf/sideband/internal/count/result"
)

// The values of --bpf-counters.
const (
	shareAuto    = "auto"
	shareRequire = "require"
)

// lastCache is the value of a --per-cache that names no level.
const lastCache = "last"

// flags holds the command line. A flag whose value the job takes as it is sets the job directly.
type flags struct {
	job job.Job

	bpfCounters              string
	repeat                   int
	interval, delay, timeout int // milliseconds

	splits                [result.PerCluster + 1]bool
	separator             string
	json                  bool
	file                  string
	append                bool
	logFD                 int
	summary, noCSVSummary bool
	table, clear, bigNum  bool
	quiet                 bool
	verbose               int
	metricOnly, topdown   bool
}

func (f *flags) define(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	f.defineEvents(cmd)
	f.defineMetrics(cmd)
	f.defineTarget(cmd)
	f.defineRuns(cmd)
	f.defineOutput(cmd)
}

func (f *flags) defineEvents(cmd *cobra.Command) {
	set := cmd.Flags()
	set.FuncP("event", "e", "count these `events` (see: sideband list)", func(events string) error {
		f.job.Events.Lists = append(f.job.Events.Lists, job.EventList{Text: events})
		return nil
	})
	set.Func("filter", "count only the hits of the last -e's tracepoints that match this `expression`",
		f.addFilter)
	set.CountVarP(&f.job.Events.Detail, "detailed", "d", "add cache events; -dd and -ddd add more")
	set.BoolVarP(&f.job.Events.NoDefault, "null", "n", false, "count nothing: only time the command")
	set.BoolVar(&f.job.Events.AllUser, "all-user", false, "count every event in user space only")
	set.BoolVar(&f.job.Events.AllKernel, "all-kernel", false, "count every event in the kernel only")
	set.StringVar(&f.bpfCounters, "bpf-counters", "",
		"share counters with other tools through BPF; with `mode` require, fail where that cannot be done")
	cli.OptionalValue(cmd, "bpf-counters", shareAuto)
	set.StringVar(&f.job.Events.Registry, "bpf-attr-map", "",
		"the `path` of the map that lists shared counters (default /sys/fs/bpf/perf_attr_map)")
}

func (f *flags) addFilter(filter string) error {
	if len(f.job.Events.Lists) == 0 {
		return errors.New("it must follow the -e of a tracepoint")
	}
	last := &f.job.Events.Lists[len(f.job.Events.Lists)-1]
	last.Filters = append(last.Filters, filter)
	return nil
}

func (f *flags) defineTarget(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVarP(&f.job.Target.PIDs, "pid", "p", nil, "count these running `processes`")
	set.StringArrayVarP(&f.job.Target.TIDs, "tid", "t", nil, "count these running `threads`")
	set.FuncP("uid", "u", "count the running processes of this `user`", cli.SetUser(&f.job.Target.User))
	set.BoolVar(&f.job.Target.Descendants, "descendants", false, "with -p or -u: include the child processes that exist already")
	set.BoolVarP(&f.job.Target.AllCPUs, "all-cpus", "a", false, "count the whole system")
	set.StringVarP(&f.job.Target.CPUs, "cpu", "C", "", "count these `CPUs`, such as 0,2-3")
	set.FuncP("cgroup", "G", "count the events before it in these `cgroups`: one for all, or one for each",
		f.addCgroups)
	set.StringArrayVar(&f.job.Events.EachCgroup, "for-each-cgroup", nil,
		"count every event in each of these `cgroups`: names or regular expressions")
	set.StringArrayVarP(&f.job.Programs, "bpf-prog", "b", nil,
		"count while these BPF `programs` run: ids, names or pinned paths")
	set.BoolVarP(&f.job.NoInherit, "no-inherit", "i", false,
		"leave out the threads and processes that the target starts")
}

func (f *flags) addCgroups(cgroups string) error {
	list := &f.job.Events.Cgroups
	if n := len(f.job.Events.Lists); n > 0 {
		list = &f.job.Events.Lists[n-1].Cgroups
	}
	*list = append(*list, cgroups)
	return nil
}

func (f *flags) defineRuns(cmd *cobra.Command) {
	set := cmd.Flags()
	set.IntVarP(&f.repeat, "repeat", "r", 1,
		"run `N` times, and print the mean and its error; 0 runs and prints for ever")
	set.IntVarP(&f.interval, "interval-print", "I", 0, "print the counts of every interval of so many `milliseconds`")
	set.IntVar(&f.job.Timing.Intervals, "interval-count", 0, "stop counting after `N` intervals")
	set.IntVarP(&f.delay, "delay", "D", 0, "start counting after so many `milliseconds`; -1 waits for --control")
	set.IntVar(&f.timeout, "timeout", 0, "stop counting, and end the command, after so many `milliseconds`")
	set.StringVar(&f.job.Control, "control", "",
		"take enable and disable from a `channel`: fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]")
	set.StringVar(&f.job.Pre, "pre", "", "run this shell `command` before each run")
	set.StringVar(&f.job.Post, "post", "", "run this shell `command` after each run")
	set.BoolVarP(&f.job.Sync, "sync", "S", false, "flush the file systems before each run")
}

func (f *flags) defineOutput(cmd *cobra.Command) {
	set := cmd.Flags()
	set.BoolVarP(&f.splits[result.PerCPU], job.SplitFlag(result.PerCPU), "A", false, "print each CPU's counts")
	others := []result.Split{
		result.PerCore, result.PerCluster, result.PerDie, result.PerSocket, result.PerNode, result.PerThread,
	}
	for _, split := range others {
		name := job.SplitFlag(split)
		set.BoolVar(&f.splits[split], name, false, "print each "+strings.TrimPrefix(name, "per-")+"'s counts")
	}
	set.Func("per-cache", "print the counts of each cache of this `level`, such as L2", f.setCacheLevel)
	cli.OptionalValue(cmd, "per-cache", lastCache)
	set.BoolVar(&f.job.NoScale, "no-scale", false, "print counts as they are, without making up for multiplexing")
	set.BoolVar(&f.job.NoMerge, "no-merge", false, "print each unit's count of an event that several units have")
	set.StringVarP(&f.separator, "field-separator", "x", "", "print CSV, with this `separator`")
	set.BoolVarP(&f.json, "json-output", "j", false, "print a JSON object on each line")
	set.StringVarP(&f.file, "output", "o", "", "print to this `file`")
	set.BoolVar(&f.append, "append", false, "add to the file of -o")
	set.IntVar(&f.logFD, "log-fd", 0, "print to this `descriptor`")
	set.BoolVar(&f.summary, "summary", false, "print the totals after the intervals of -I")
	set.BoolVar(&f.noCSVSummary, "no-csv-summary", false, "leave the word summary out of the CSV of --summary")
	set.BoolVar(&f.table, "table", false, "list the time of each run of -r")
	set.BoolVar(&f.clear, "interval-clear", false, "clear the screen before each interval")
	set.BoolVarP(&f.bigNum, "big-num", "B", false,
		"group digits in thousands, as is the default outside the C locale; --no-big-num does not")
	set.BoolVar(&f.quiet, "quiet", false, "print nothing on standard error but errors")
	set.CountVarP(&f.verbose, "verbose", "v",
		"also print the raw counts, and why an event is not supported; -vv adds each attr")
}

func (f *flags) split() result.Split {
	for split, chosen := range f.splits {
		if chosen {
			return result.Split(split)
		}
	}
	return result.Whole
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

// newJob completes the job with the flags that need converting.
func (f *flags) newJob(command []string) job.Job {
	j := f.job
	j.Command.Args = command
	j.Split = f.split()
	j.Events.Share = f.bpfCounters != ""
	j.Events.RequireShared = f.bpfCounters == shareRequire
	j.Timing.Delay = milliseconds(max(0, f.delay))
	j.Timing.Disabled = f.delay == -1
	j.Timing.Timeout = milliseconds(f.timeout)
	j.Timing.Interval = milliseconds(f.interval)
	return j
}

// check refuses values and combinations that make no sense.
func (f *flags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	for _, pair := range [][2]string{
		{"field-separator", "json-output"},
		{"output", "log-fd"},
		{"all-user", "all-kernel"},
		{"cgroup", "for-each-cgroup"},
		{"timeout", "interval-print"},
		{"null", "event"},
		{"null", "detailed"},
		{"bpf-prog", "pid"},
		{"bpf-prog", "uid"},
		{"bpf-prog", "tid"},
		{"bpf-prog", "cpu"},
		{"bpf-prog", "cgroup"},
		{"bpf-prog", "for-each-cgroup"},
		{"bpf-prog", "bpf-counters"},
	} {
		if given(pair[0]) && given(pair[1]) {
			return cli.Usagef("--%s and --%s cannot be used together", pair[0], pair[1])
		}
	}
	for split, chosen := range f.splits {
		first, other := f.split(), result.Split(split)
		if chosen && other != first {
			return cli.Usagef("--%s and --%s cannot be used together", job.SplitFlag(first), job.SplitFlag(other))
		}
	}
	const most = 1<<31 - 1
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{given("cpu") && f.job.Target.CPUs == "", "-C takes a list of CPUs, such as 0,2-3"},
		{f.repeat < 0, "-r takes a number of runs, or 0 for no end"},
		{f.interval < 0 || f.interval > most, "-I takes a number of milliseconds"},
		{f.timeout < 0 || f.timeout > most, "--timeout takes a number of milliseconds"},
		{f.delay < -1 || f.delay > most, "-D takes a number of milliseconds, or -1 to wait for --control"},
		{f.delay == -1 && f.job.Control == "", "-D -1 waits for an enable that only --control can send"},
		{f.job.Timing.Intervals < 0, "--interval-count takes a number of intervals"},
		{f.job.Timing.Intervals > 0 && f.interval == 0, "--interval-count needs -I"},
		{f.clear && f.interval == 0, "--interval-clear needs -I"},
		{f.table && f.repeat < 2, "--table needs -r, with 2 runs or more"},
		{f.logFD < 0, "--log-fd takes the number of an open descriptor"},
		{given("field-separator") && (f.separator == "" || strings.ContainsAny(f.separator, "\"\n")),
			"-x takes a separator other than a quote or a line break, such as -x,"},
		{f.bigNum && f.separator != "", "-B and -x cannot be used together"},
		{given("bpf-counters") && f.bpfCounters != shareAuto && f.bpfCounters != shareRequire,
			"--bpf-counters takes no value, or =require"},
		{len(f.job.Programs) > 0 && f.split() != result.Whole,
			"-b counts a program on all CPUs together: leave out --" + job.SplitFlag(f.split())},
		{f.job.Events.HasCgroups() && f.split() == result.PerThread,
			"--per-thread cannot split the counts of a cgroup"},
	} {
		if rule.broken {
			return cli.Usagef("%s", rule.message)
		}
	}
	return f.checkMetrics(cmd)
}
