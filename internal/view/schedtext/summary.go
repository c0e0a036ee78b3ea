package schedtext

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/sched"
)

// Summary writes the lengths of each thread's slices, and how long each CPU was idle.
func Summary(w io.Writer, r *sched.Result) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, "\nRuntime summary\n",
		"                          comm  parent   sched-in     run-time",
		"    min-run     avg-run     max-run  stddev  migrations\n",
		"                                          (count)       (msec)     (msec)      (msec)      (msec)       %\n",
		strings.Repeat("-", 117), "\n")
	threads := slices.DeleteFunc(slices.Clone(r.Threads), func(t *sched.Thread) bool { return t.Totals.Slices == 0 })
	slices.SortStableFunc(threads, func(a, b *sched.Thread) int { return cmp.Compare(a.TID, b.TID) })
	writeThreads(out, threads, false, "<no still running tasks>")
	fmt.Fprint(out, "\nTerminated tasks:\n")
	writeThreads(out, threads, true, "<no terminated tasks>")

	if r.Length > 0 {
		fmt.Fprint(out, "\nIdle stats:\n")
		for _, cpu := range slices.Sorted(maps.Keys(r.Idle)) {
			idle := r.Idle[cpu]
			fmt.Fprintf(out, "    CPU %2d idle for %s msec  (%6.2f%%)\n",
				cpu, appendSpan(nil, idle), 100*float64(idle)/float64(r.Length))
		}
	}
	var total sched.Totals
	for _, t := range threads {
		total.Merge(&t.Totals)
	}
	fmt.Fprintf(out, "\n    Total number of unique tasks: %d\n", len(threads))
	fmt.Fprintf(out, "Total number of context switches: %d\n", r.Switches)
	fmt.Fprintf(out, "           Total run time (msec): %s\n", rounded(total.Run.Known(total.Run.Total)))
	if r.Length > 0 {
		fmt.Fprintf(out, "    Total scheduling time (msec): %s  (x %d)\n", rounded(r.Length), len(r.Idle))
	}
	return out.Flush()
}

func writeThreads(out *bufio.Writer, threads []*sched.Thread, ended bool, none string) {
	written := false
	for _, t := range threads {
		if t.Ended != ended {
			continue
		}
		written = true
		run := &t.Totals.Run
		parent, deviation := unknown, unknown
		if t.Parent >= 0 {
			parent = strconv.Itoa(int(t.Parent))
		}
		if percent, ok := run.Error(); ok {
			deviation = fmt.Sprintf("%.2f", percent)
		}
		column := func(s sched.Span) []byte { return appendSpan(nil, run.Known(s)) }
		fmt.Fprintf(out, "%30s %7s  %9d   %s%s %s %s %6s %7d\n", spell(t), parent, t.Totals.Slices,
			column(run.Total), column(run.Min), column(run.Mean()), column(run.Max), deviation, t.Totals.Moves)
	}
	if !written {
		fmt.Fprintln(out, none)
	}
}
