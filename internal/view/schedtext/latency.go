// Package schedtext prints what the scheduler did, in the columns of perf sched.
package schedtext

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/sched"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// unknown stands where perf prints 0 for want of a figure.
const unknown = "-"

func rounded(s sched.Span) string {
	if s == sched.Unknown {
		return unknown
	}
	return fmt.Sprintf("%.3f", float64(s)/1e6)
}

// Latency writes the table of delays. Its rows are sorted already.
func Latency(w io.Writer, rows []sched.Row) error {
	out := bufio.NewWriter(w)
	rule := " " + strings.Repeat("-", 139) + "\n"
	fmt.Fprint(out, "\n", rule,
		"  Task                  |   Runtime ms  | Switches | Avg delay ms    | Max delay ms    |",
		" Max delay start           | Max delay end          |\n", rule)
	total := sched.Totals{Runtime: sched.Unknown}
	for i := range rows {
		row := &rows[i]
		total.Merge(&row.Totals)
		name := fmt.Sprintf("%s:%d", safe.Text(row.Comm), row.TID)
		if row.Threads > 1 {
			name = fmt.Sprintf("%s:(%d)", safe.Text(row.Comm), row.Threads)
		}
		delay := &row.Delay
		start, end := unknown, unknown
		if delay.Count > 0 {
			start = string(appendTime(nil, delay.MaxEnd-uint64(delay.Max), 0))
			end = string(appendTime(nil, delay.MaxEnd, 0))
		}
		fmt.Fprintf(out, "  %-21s |%11s ms |%9d | avg:%8s ms | max:%8s ms | max start: %12s s | max end: %12s s\n",
			name, rounded(row.Runtime), row.Slices, rounded(delay.Mean()), rounded(delay.Known(delay.Max)), start, end)
	}
	fmt.Fprintf(out, " %s\n  TOTAL:                |%11s ms |%9d |\n %s\n\n",
		strings.Repeat("-", 113), rounded(total.Runtime), total.Slices, strings.Repeat("-", 51))
	return out.Flush()
}

// Histogram writes how many delays had each length.
func Histogram(w io.Writer, h *sched.Histogram) error {
	const barWidth = 40
	out := bufio.NewWriter(w)
	first, last, total := -1, -1, 0
	for i, count := range h {
		if count > 0 && first < 0 {
			first = i
		}
		if count > 0 {
			last = i
		}
		total += count
	}
	fmt.Fprintf(out, "  Run-queue delay (us)   |    Count | Percent |\n")
	most := slices.Max(h[:])
	for i := max(first, 0); i <= last; i++ {
		limit := uint64(1) << i
		bar := strings.Repeat("#", (h[i]*barWidth+most-1)/most)
		line := fmt.Sprintf("  %9d to %-9d |%9d |%7.2f%% | %s",
			limit/2, limit, h[i], 100*float64(h[i])/float64(total), bar)
		fmt.Fprintln(out, strings.TrimRight(line, " "))
	}
	return out.Flush()
}
