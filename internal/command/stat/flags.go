package stat

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/target"
)

// A selection is one -e, with the --filter and -G that follow it.
type selection struct {
	events  string
	filters []string
	cgroups []string
}

// The values of --bpf-counters.
const (
	shareAuto    = "auto"
	shareRequire = "require"
)

type flags struct {
	selections         []selection
	leadingCgroups     []string // from a -G before any -e
	detailed           int
	null               bool
	allUser, allKernel bool

	target      target.Flags
	eachCgroup  []string
	programs    []string
	noInherit   bool
	bpfCounters string
	attrMap     string

	repeat                   int
	interval, delay, timeout int // milliseconds
	intervalCount            int
	control, pre, post       string
	sync                     bool

	splits                [result.PerNode + 1]bool
	noScale, noMerge      bool
	separator             string
	json                  bool
	file                  string
	append                bool
	logFD                 int
	summary, noCSVSummary bool
	table, clear, bigNum  bool
	quiet, verbose        bool
}

func (f *flags) define(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	f.defineEvents(cmd)
	f.defineTarget(cmd)
	f.defineRuns(cmd)
	f.defineOutput(cmd)
}

func (f *flags) defineEvents(cmd *cobra.Command) {
	set := cmd.Flags()
	set.FuncP("event", "e", "count these `events` (see: sideband list)", func(events string) error {
		f.selections = append(f.selections, selection{events: events})
		return nil
	})
	set.Func("filter", "count only the hits of the last -e's tracepoints that match this `expression`", func(filter string) error {
		if len(f.selections) == 0 {
			return errors.New("it must follow the -e of a tracepoint")
		}
		last := &f.selections[len(f.selections)-1]
		last.filters = append(last.filters, filter)
		return nil
	})
	set.CountVarP(&f.detailed, "detailed", "d", "add cache events; -dd and -ddd add more")
	set.BoolVarP(&f.null, "null", "n", false, "count nothing: only time the command")
	set.BoolVar(&f.allUser, "all-user", false, "count every event in user space only")
	set.BoolVar(&f.allKernel, "all-kernel", false, "count every event in the kernel only")
	set.StringVar(&f.bpfCounters, "bpf-counters", "", "share counters with other tools through BPF; with `mode` require, fail where that cannot be done")
	cli.OptionalValue(cmd, "bpf-counters", shareAuto)
	set.StringVar(&f.attrMap, "bpf-attr-map", "", "the `path` of the map that lists shared counters (default /sys/fs/bpf/perf_attr_map)")
}

func (f *flags) defineTarget(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVarP(&f.target.PIDs, "pid", "p", nil, "count these running `processes`")
	set.StringArrayVarP(&f.target.TIDs, "tid", "t", nil, "count these running `threads`")
	set.BoolVarP(&f.target.AllCPUs, "all-cpus", "a", false, "count the whole system")
	set.StringVarP(&f.target.CPUs, "cpu", "C", "", "count these `CPUs`, such as 0,2-3")
	set.FuncP("cgroup", "G", "count the events before it in these `cgroups`: one for all, or one for each", func(cgroups string) error {
		list := &f.leadingCgroups
		if n := len(f.selections); n > 0 {
			list = &f.selections[n-1].cgroups
		}
		*list = append(*list, cgroups)
		return nil
	})
	set.StringArrayVar(&f.eachCgroup, "for-each-cgroup", nil, "count every event in each of these `cgroups`: names or regular expressions")
	set.StringArrayVarP(&f.programs, "bpf-prog", "b", nil, "count while these BPF `programs` run: ids, names or pinned paths")
	set.BoolVarP(&f.noInherit, "no-inherit", "i", false, "leave out the threads and processes that the target starts")
}

func (f *flags) defineRuns(cmd *cobra.Command) {
	set := cmd.Flags()
	set.IntVarP(&f.repeat, "repeat", "r", 1, "run `N` times, and print the mean and its error; 0 runs and prints for ever")
	set.IntVarP(&f.interval, "interval-print", "I", 0, "print the counts of every interval of so many `milliseconds`")
	set.IntVar(&f.intervalCount, "interval-count", 0, "stop counting after `N` intervals")
	set.IntVarP(&f.delay, "delay", "D", 0, "start counting after so many `milliseconds`; -1 waits for --control")
	set.IntVar(&f.timeout, "timeout", 0, "stop counting, and end the command, after so many `milliseconds`")
	set.StringVar(&f.control, "control", "", "take enable and disable from a `channel`: fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]")
	set.StringVar(&f.pre, "pre", "", "run this shell `command` before each run")
	set.StringVar(&f.post, "post", "", "run this shell `command` after each run")
	set.BoolVarP(&f.sync, "sync", "S", false, "flush the file systems before each run")
}

func splitFlag(split result.Split) string {
	return [...]string{"", "per-thread", "no-aggr", "per-core", "per-die", "per-socket", "per-node"}[split]
}

func (f *flags) defineOutput(cmd *cobra.Command) {
	set := cmd.Flags()
	set.BoolVarP(&f.splits[result.PerCPU], splitFlag(result.PerCPU), "A", false, "print each CPU's counts")
	for _, split := range []result.Split{result.PerCore, result.PerDie, result.PerSocket, result.PerNode, result.PerThread} {
		name := splitFlag(split)
		set.BoolVar(&f.splits[split], name, false, "print each "+strings.TrimPrefix(name, "per-")+"'s counts")
	}
	set.BoolVar(&f.noScale, "no-scale", false, "print counts as they are, without making up for multiplexing")
	set.BoolVar(&f.noMerge, "no-merge", false, "print each unit's count of an event that several units have")
	set.StringVarP(&f.separator, "field-separator", "x", "", "print CSV, with this `separator`")
	set.BoolVarP(&f.json, "json-output", "j", false, "print a JSON object on each line")
	set.StringVarP(&f.file, "output", "o", "", "print to this `file`")
	set.BoolVar(&f.append, "append", false, "add to the file of -o")
	set.IntVar(&f.logFD, "log-fd", 0, "print to this `descriptor`")
	set.BoolVar(&f.summary, "summary", false, "print the totals after the intervals of -I")
	set.BoolVar(&f.noCSVSummary, "no-csv-summary", false, "leave the word summary out of the CSV of --summary")
	set.BoolVar(&f.table, "table", false, "list the time of each run of -r")
	set.BoolVar(&f.clear, "interval-clear", false, "clear the screen before each interval")
	set.BoolVarP(&f.bigNum, "big-num", "B", false, "group digits in thousands, as is the default outside the C locale; --no-big-num does not")
	set.BoolVar(&f.quiet, "quiet", false, "print nothing on standard error but errors")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "also print the raw counts, and why an event is not supported")
}

func (f *flags) split() result.Split {
	for split, chosen := range f.splits {
		if chosen {
			return result.Split(split)
		}
	}
	return result.Whole
}

func (f *flags) hasCgroups() bool {
	has := len(f.leadingCgroups)+len(f.eachCgroup) > 0
	for _, s := range f.selections {
		has = has || len(s.cgroups) > 0
	}
	return has
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

// check refuses values and combinations that make no sense.
func (f *flags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	for _, pair := range [][2]string{
		{"field-separator", "json-output"}, {"output", "log-fd"}, {"all-user", "all-kernel"}, {"cgroup", "for-each-cgroup"},
		{"timeout", "interval-print"}, {"null", "event"}, {"null", "detailed"},
		{"bpf-prog", "pid"}, {"bpf-prog", "tid"}, {"bpf-prog", "cpu"}, {"bpf-prog", "cgroup"}, {"bpf-prog", "for-each-cgroup"}, {"bpf-prog", "bpf-counters"},
	} {
		if given(pair[0]) && given(pair[1]) {
			return cli.Usagef("--%s and --%s cannot be used together", pair[0], pair[1])
		}
	}
	for split, chosen := range f.splits {
		if first := f.split(); chosen && result.Split(split) != first {
			return cli.Usagef("--%s and --%s cannot be used together", splitFlag(first), splitFlag(result.Split(split)))
		}
	}
	const most = 1<<31 - 1
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{given("cpu") && f.target.CPUs == "", "-C takes a list of CPUs, such as 0,2-3"},
		{f.repeat < 0, "-r takes a number of runs, or 0 for no end"},
		{f.interval < 0 || f.interval > most, "-I takes a number of milliseconds"},
		{f.timeout < 0 || f.timeout > most, "--timeout takes a number of milliseconds"},
		{f.delay < -1 || f.delay > most, "-D takes a number of milliseconds, or -1 to wait for --control"},
		{f.delay == -1 && f.control == "", "-D -1 waits for an enable that only --control can send"},
		{f.intervalCount < 0, "--interval-count takes a number of intervals"},
		{f.intervalCount > 0 && f.interval == 0, "--interval-count needs -I"},
		{f.clear && f.interval == 0, "--interval-clear needs -I"},
		{f.table && f.repeat < 2, "--table needs -r, with 2 runs or more"},
		{f.logFD < 0, "--log-fd takes the number of an open descriptor"},
		{given("field-separator") && (f.separator == "" || strings.ContainsAny(f.separator, "\"\n")), "-x takes a separator other than a quote or a line break, such as -x,"},
		{f.bigNum && f.separator != "", "-B and -x cannot be used together"},
		{given("bpf-counters") && f.bpfCounters != shareAuto && f.bpfCounters != shareRequire, "--bpf-counters takes no value, or =require"},
		{len(f.programs) > 0 && f.split() != result.Whole, "-b counts a program on all CPUs together: leave out --" + splitFlag(f.split())},
		{f.hasCgroups() && f.split() == result.PerThread, "--per-thread cannot split the counts of a cgroup"},
	} {
		if rule.broken {
			return cli.Usagef("%s", rule.message)
		}
	}
	return nil
}
