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
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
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
	Order        int  // 0 orders the rows by their old share, and n by the figure of the nth comparison
	BaselineOnly bool // leave out the rows that are new
	Periods      bool
	Separator    string
	Quiet        bool
	Screen       int // as in [Table]
}

// Write prints the comparisons of one baseline, for the event that title names. They come from [aggregate.CompareAll].
func (d Diff) Write(w io.Writer, all []*aggregate.Comparison, title string) error {
	d.Periods = d.Periods || all[0].Waits
	rows := [][]string{d.titles(all)}
	for _, row := range d.order(all) {
		rows = append(rows, d.cells(all, row))
	}
	d.fit(rows, all[0].Keys)
	widths := columnWidths(rows)
	var b strings.Builder
	figures := len(widths) - len(all[0].Keys)
	if !d.Quiet {
		fmt.Fprintf(&b, "# Event '%s'\n%s#\n", safe.Remark(title, d.Separator), d.heading(all))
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

func columnWidths(rows [][]string) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

// fit shortens the symbols to the screen. The last cells of each row are those of the keys.
func (d Diff) fit(rows [][]string, keys []aggregate.Key) {
	at := slices.Index(keys, aggregate.Symbol)
	if d.Screen == 0 || d.Separator != "" || at < 0 {
		return
	}
	at += len(rows[0]) - len(keys)
	widths := columnWidths(rows)
	room := d.Screen + widths[at]
	for _, width := range widths {
		room -= width + 2
	}
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row[at]
	}
	for i, name := range shorten.Names(names, slices.Repeat([]int{max(leastRoom, room)}, len(rows))) {
		rows[i][at] = name
	}
}

// showsCounts reports whether the table has event counts, which are then what Noise is about.
func (d Diff) showsCounts() bool { return d.Compute == Ratio || d.Periods }

func (d Diff) heading(all []*aggregate.Comparison) string {
	first := all[0]
	var after []string
	for _, c := range all {
		after = append(after, strconv.FormatUint(c.Totals[1].Samples, 10))
	}
	tested, noise := "share", fmt.Sprintf("sampling noise (%d standard errors)", aggregate.NoiseLimit)
	if d.showsCounts() {
		tested = "event count"
	}
	if first.Repeated() {
		noise = "sampling noise or the spread of the recordings"
	}
	text := fmt.Sprintf("# Samples: %d before, %s after. ~ marks a change of %s within %s\n",
		first.Totals[0].Samples, strings.Join(after, " and "), tested, noise)
	if first.Repeated() {
		text += fmt.Sprintf("# Recordings: %d before, %d after. Event counts are their means\n",
			len(first.Runs[0]), len(first.Runs[1]))
	} else if d.showsCounts() {
		text += "# One recording a side cannot show how much runs differ. Give several with --old and --new\n"
	}
	if first.FewRuns() {
		text += "# With so few recordings even a large change may be marked ~. Give three or more a side\n"
	}
	if first.Children {
		text += "# Each row includes all that it called\n"
	}
	return text
}

// order returns the indexes of the rows to show.
func (d Diff) order(all []*aggregate.Comparison) (rows []int) {
	for i, change := range all[0].Changes {
		if !d.BaselineOnly || change.Weights[0].Samples > 0 {
			rows = append(rows, i)
		}
	}
	if d.Order > 0 {
		c := all[d.Order-1]
		sorting.Stable(rows, func(a, b int) int {
			return cmp.Compare(d.rank(c, &c.Changes[b]), d.rank(c, &c.Changes[a]))
		})
	}
	return rows
}

func (d Diff) rank(c *aggregate.Comparison, change *aggregate.Change) float64 {
	switch d.Compute {
	case DeltaAbs:
		return math.Abs(c.Delta(change))
	case Delta:
		return c.Delta(change)
	}
	if ratio, ok := change.Ratio(); ok {
		return ratio
	}
	return -1
}

func (d Diff) titles(all []*aggregate.Comparison) []string {
	period := "Period"
	if all[0].Waits {
		period = "Time"
	}
	titles := d.withPeriod("Baseline", "Base "+strings.ToLower(period))
	for i := range all {
		number := ""
		if len(all) > 1 {
			number = " " + strconv.Itoa(i+1)
		}
		figure := [...]string{"Delta Abs", "Delta", "Ratio"}[d.Compute]
		titles = append(titles, d.withPeriod(figure+number, period+number)...)
		titles = append(titles, "Noise"+number)
	}
	for _, key := range all[0].Keys {
		titles = append(titles, key.Title())
	}
	return titles
}

func (d Diff) withPeriod(figure, period string) []string {
	if d.Periods {
		return []string{figure, period}
	}
	return []string{figure}
}

func (d Diff) cells(all []*aggregate.Comparison, row int) []string {
	first := &all[0].Changes[row]
	baseline := ""
	if was := first.Weights[0]; was.Samples > 0 {
		baseline = string(appendPercent(nil, was.Period, all[0].Totals[0].Period))
	}
	cells := d.withPeriod(baseline, count(all[0], first, 0))
	for _, c := range all {
		change := &c.Changes[row]
		noise := ""
		if d.showsCounts() && c.CountNoise(change) || !d.showsCounts() && c.Noise(change) {
			noise = "~"
		}
		cells = append(cells, d.withPeriod(d.figure(c, change), count(c, change, 1))...)
		cells = append(cells, noise)
	}
	for _, label := range first.Labels {
		cells = append(cells, safe.Text(label))
	}
	return cells
}

func count(c *aggregate.Comparison, change *aggregate.Change, side int) string {
	if c.Waits {
		return unit.Time(change.Count(side))
	}
	return strconv.FormatUint(change.Count(side), 10)
}

func (d Diff) figure(c *aggregate.Comparison, change *aggregate.Change) string {
	if d.Compute != Ratio {
		return fmt.Sprintf("%+.2f%%", 100*c.Delta(change))
	}
	if ratio, ok := change.Ratio(); ok {
		return fmt.Sprintf("%.6f", ratio)
	}
	return "N/A"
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
