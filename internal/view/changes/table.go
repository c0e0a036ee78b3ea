// Package changes prints the comparison of two commands: as text, Markdown or JSON.
package changes

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/change"
	"github.com/sideband-perf/sideband/internal/analysis/statistics"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// A table is rows of cells, the titles first. The first and last cells are words, and the others figures.
type table [][]string

func newTable(subject string) table {
	return table{{subject, "Old", "New", "Change", fmt.Sprintf("%g%% interval", 100-100*change.Risk), "Verdict"}}
}

func measures(r *change.Report) table {
	t := newTable("Measure")
	for _, row := range r.Rows {
		t = append(t, cells(row.Name, &row))
	}
	return t
}

func functions(p *change.Profile) table {
	t := newTable("Function")
	for _, f := range p.Changed() {
		t = append(t, cells(f.Name+" ("+f.Object+")", &f.Row))
	}
	return t
}

func cells(name string, row *change.Row) []string {
	const unknown = "unknown"
	out := []string{name, unknown, unknown, unknown, unknown, string(row.Verdict())}
	if row.Missing != "" {
		return out
	}
	for side, bound := range row.UpperBound {
		out[1+side] = amount(row.Median(side), row.Unit)
		if bound {
			out[1+side] = "≤ " + out[1+side]
		}
	}
	if row.Change != nil {
		out[3] = signed(row.Change.Estimate, row)
	}
	if row.Bounded() {
		out[4] = signed(row.Change.Low, row) + " to " + signed(row.Change.High, row)
	}
	return out
}

func signed(value float64, row *change.Row) string {
	switch {
	case row.Relative:
		return fmt.Sprintf("%+.2f%%", 100*value)
	case value < 0:
		return "-" + amount(-value, row.Unit)
	}
	return "+" + amount(value, row.Unit)
}

func amount(value float64, u unit.Unit) string {
	switch {
	case u == unit.Nanoseconds && value >= 1e9:
		return fmt.Sprintf("%.3f s", value/1e9)
	case u == unit.Nanoseconds && value >= 1e6:
		return fmt.Sprintf("%.2f ms", value/1e6)
	case u == unit.Nanoseconds:
		return fmt.Sprintf("%.1f µs", value/1e3)
	case u == unit.Bytes:
		return fmt.Sprintf("%.1f MiB", value/(1<<20))
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64)
}

// summary says how many runs there were, and why no more.
func summary(r *change.Report) string {
	text := fmt.Sprintf("Runs of each, in random order: %d, in %v.", r.Rounds, r.Took.Round(100*time.Millisecond))
	switch r.Ending {
	case change.Decided:
		text += fmt.Sprintf(" That was enough to tell for %s.", r.Rows[r.Deciding].Name)
	case change.OutOfTime:
		text += " The time limit ended them."
	case change.Interrupted:
		text += " A signal ended them."
	}
	return text
}

// notes gives the caveats of the measures, and how the deciding one stands to its limit.
func notes(r *change.Report) (lines []string) {
	uses := func(method statistics.Method) bool {
		return slices.ContainsFunc(r.Rows, func(row change.Row) bool { return row.Change != nil && row.Change.Method == method })
	}
	for _, row := range r.Rows {
		if row.Missing != "" {
			lines = append(lines, fmt.Sprintf("%s is unknown: %s.", row.Name, row.Missing))
		} else if row.Change == nil {
			lines = append(lines, "≤ marks an upper bound: the kernel starts a command's peak memory at sideband's own.")
		}
	}
	if uses(statistics.StudentT) {
		lines = append(lines, fmt.Sprintf("With under %d runs, the intervals assume that the noise is normal.", r.Fewest))
	}
	if uses(statistics.TooFew) {
		lines = append(lines, fmt.Sprintf("An interval that is unknown needs more runs: %d are enough.", r.Fewest))
	}
	if r.Limit != nil {
		row := &r.Rows[r.Deciding]
		format := map[change.Verdict]string{
			change.Worse:      "Failed: %s is worse by more than %.6g%%.",
			change.Better:     "Passed: %s is not worse by more than %.6g%%.",
			change.CannotTell: "Not failed, but cannot tell whether %s is worse by more than %.6g%%.",
		}[row.Against(*r.Limit)]
		lines = append(lines, fmt.Sprintf(format, row.Name, *r.Limit*100))
	}
	return lines
}

func profileSummary(p *change.Profile) string {
	text := fmt.Sprintf("Sampled runs of each: %d. Functions with %g%% or more of %s: %d. Of those, changed: %d.",
		p.Rounds, 100*change.LeastShare, p.Event, len(p.Functions), len(p.Changed()))
	if slices.ContainsFunc(p.Functions, func(f change.Function) bool { return f.Change.Method != statistics.SignedRank }) {
		fewest := statistics.FewestForRanks(change.Risk / float64(len(p.Functions)))
		text += fmt.Sprintf(" With under %d runs, a change is easily missed, and the intervals assume normal noise.", fewest)
	}
	return text
}
