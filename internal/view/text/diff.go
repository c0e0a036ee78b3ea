package text

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Compute is the figure by which a Diff compares.
type Compute uint8

// The figures. Both deltas print the same, and differ in the order of the rows.
const (
	DeltaAbs Compute = iota
	Delta
	Ratio
)

// Diff says how to print a comparison, as perf diff does.
type Diff struct {
	Compute      Compute
	ByBaseline   bool // order the rows by their old share, not by the figure
	BaselineOnly bool // leave out the rows that are new
	Periods      bool
	Separator    string
	Quiet        bool
}

// Write prints the comparison of the event that title names.
func (d Diff) Write(w io.Writer, c *aggregate.Comparison, title string) error {
	d.Periods = d.Periods || c.Waits
	changes := slices.DeleteFunc(slices.Clone(c.Changes), func(x aggregate.Change) bool { return d.BaselineOnly && x.Weights[0].Samples == 0 })
	if !d.ByBaseline {
		slices.SortStableFunc(changes, func(a, b aggregate.Change) int { return cmp.Compare(d.rank(c, &b), d.rank(c, &a)) })
	}
	rows := [][]string{d.titles(c)}
	for i := range changes {
		rows = append(rows, d.cells(c, &changes[i]))
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	figures := len(widths) - len(c.Keys)
	if !d.Quiet {
		fmt.Fprintf(&b, "# Event '%s'\n# Samples: %d before, %d after. ~ marks a change of share within sampling noise (%d standard errors)\n#\n",
			safe.Remark(title, d.Separator), c.Totals[0].Samples, c.Totals[1].Samples, aggregate.NoiseLimit)
		b.WriteString("# " + d.join(rows[0], widths, figures))
	}
	indent := ""
	if d.Separator == "" {
		indent = "  "
		for i, width := range widths {
			rows[0][i] = strings.Repeat(".", width)
		}
		if !d.Quiet {
			b.WriteString("# " + d.join(rows[0], widths, figures) + "#\n")
		}
	}
	for _, row := range rows[1:] {
		b.WriteString(indent + d.join(row, widths, figures))
	}
	_, err := io.WriteString(w, b.String()+"\n")
	return err
}

func (d Diff) rank(c *aggregate.Comparison, change *aggregate.Change) float64 {
	switch {
	case d.Compute == DeltaAbs:
		return math.Abs(c.Delta(change))
	case d.Compute == Delta:
		return c.Delta(change)
	case change.Weights[0].Period == 0:
		return -1
	}
	return float64(change.Weights[1].Period) / float64(change.Weights[0].Period)
}

func (d Diff) titles(c *aggregate.Comparison) []string {
	titles := d.figures("Baseline", "Base period", [...]string{"Delta Abs", "Delta", "Ratio"}[d.Compute], "Period", "Noise")
	if c.Waits {
		titles[1], titles[3] = "Base time", "Time"
	}
	for _, key := range c.Keys {
		titles = append(titles, key.Title())
	}
	return titles
}

func (d Diff) figures(baseline, basePeriod, computed, period, noise string) []string {
	if d.Periods {
		return []string{baseline, basePeriod, computed, period, noise}
	}
	return []string{baseline, computed, noise}
}

func (d Diff) cells(c *aggregate.Comparison, change *aggregate.Change) []string {
	was, is := change.Weights[0], change.Weights[1]
	var baseline, noise string
	computed := fmt.Sprintf("%+.2f%%", 100*c.Delta(change))
	if was.Samples > 0 {
		baseline = string(appendPercent(nil, was.Period, c.Totals[0].Period))
	}
	if d.Compute == Ratio {
		computed = "N/A"
		if was.Period > 0 {
			computed = fmt.Sprintf("%.6f", d.rank(c, change))
		}
	}
	if c.Noise(change) {
		noise = "~"
	}
	cells := d.figures(baseline, strconv.FormatUint(was.Period, 10), computed, strconv.FormatUint(is.Period, 10), noise)
	if c.Waits {
		cells[1], cells[3] = unit.Time(was.Period), unit.Time(is.Period)
	}
	for _, label := range change.Labels {
		cells = append(cells, safe.Text(label))
	}
	return cells
}

// join aligns the first cells, which are figures, on the right.
func (d Diff) join(cells []string, widths []int, figures int) string {
	out := make([]string, len(cells))
	for i, cell := range cells {
		switch {
		case d.Separator != "" && i < figures:
			out[i] = cell
		case d.Separator != "":
			out[i] = separated(strings.TrimSpace(cell), d.Separator)
		case i < figures:
			out[i] = fmt.Sprintf("%*s", widths[i], cell)
		case i < len(cells)-1:
			out[i] = fmt.Sprintf("%-*s", widths[i], cell)
		default:
			out[i] = cell
		}
	}
	return strings.Join(out, cmp.Or(d.Separator, "  ")) + "\n"
}
