// Package text prints profiles as perf report --stdio does.
package text

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Table says how to print a histogram.
type Table struct {
	CallGraph    CallGraph
	PercentLimit float64         // lighter rows are left out
	Samples      bool            // add a column of sample counts
	Periods      bool            // add a column of periods
	Hidden       []aggregate.Key // columns that a filter has made the same in every row
	Separator    string          // between fields, in place of alignment
	SharesOnly   bool            // the weights are no counts, so the heading gives none
	Decayed      bool            // the weights are in no unit
	Latencies    bool            // the weights are those of memory accesses
	Quiet        bool            // no headings

	Fields      []aggregate.Field // more columns, which stand after the usual figures
	OnlyFields  bool              // Fields take the place of those figures
	Utilization bool              // add the shares in the kernel and in user space
	Widths      []int             // of the columns in turn, which cut their names; 0 for one that fits them
	Hierarchy   bool              // print [aggregate.Histogram.Outline]
	Verbose     bool              // show paths of objects, and addresses of symbols
	Screen      int               // the width of a terminal, to which long names are shortened; 0 for none
}

// rowsPerJob keeps a job's text small, and the jobs many enough to share out.
const rowsPerJob = 32

// Write prints the histogram of the events that title names.
func (t Table) Write(w io.Writer, h *aggregate.Histogram, title string) error {
	if t.Hierarchy {
		return t.writeOutline(w, h, title, 0)
	}
	rows := slices.DeleteFunc(slices.Clone(h.Rows), func(r *aggregate.Row) bool { return t.TooLight(h, r) })
	columns := t.columns(h, rows)
	return writeRows(t, w, h, t.heading(h, title)+t.titles(columns), rows, func(out []byte, row *aggregate.Row, g *grapher) []byte {
		return g.append(t.appendRow(out, columns, row), row)
	})
}

// WriteFirst is Write for no more than n rows.
func (t Table) WriteFirst(w io.Writer, h *aggregate.Histogram, title string, n int) error {
	if t.Hierarchy {
		return t.writeOutline(w, h, title, n)
	}
	first := *h
	first.Rows = h.Rows[:min(n, len(h.Rows))]
	return t.Write(w, &first, title)
}

// writeRows formats on all cores. It gives format a grapher that is nil if there are no trees.
func writeRows[R any](t Table, w io.Writer, h *aggregate.Histogram, heading string, rows []R, format func([]byte, R, *grapher) []byte) error {
	if !t.Quiet {
		if _, err := io.WriteString(w, heading); err != nil {
			return err
		}
	}
	err := parallel.Format(w, slices.Chunk(rows, rowsPerJob), func() func([]byte, []R) []byte {
		var g *grapher
		if h.Trees {
			g = newGrapher(h, t.CallGraph, t.screen())
		}
		return func(out []byte, rows []R) []byte {
			for _, row := range rows {
				out = format(out, row, g)
			}
			return out
		}
	})
	if err == nil {
		_, err = io.WriteString(w, "\n\n")
	}
	return err
}

// TooLight reports whether PercentLimit leaves a row out.
func (t Table) TooLight(h *aggregate.Histogram, row *aggregate.Row) bool {
	for i, w := range row.Weights() {
		if 100*float64(w.Period) >= t.PercentLimit*float64(h.Totals[i].Period) && w.Samples > 0 {
			return false
		}
	}
	return true
}

func (t Table) heading(h *aggregate.Histogram, title string) string {
	var total aggregate.Weight
	for _, w := range h.Totals {
		total.Samples, total.Period = total.Samples+w.Samples, total.Period+w.Period
	}
	noun := "event"
	if len(h.Events) > 1 {
		noun = "events"
	}
	head := fmt.Sprintf("# Samples: %s of %s '%s'\n# Event count (approx.): %d\n#\n# ", abbreviate(total.Samples), noun, safe.Remark(title, t.Separator), total.Period)
	if t.Latencies {
		head = strings.Replace(head, "\n# Event count (approx.):", "\n# Total weight :", 1)
	}
	if h.Waits() {
		head = strings.TrimSuffix(head, "#\n# ") + "# Time off the CPU, of all threads: " + unit.Time(total.Period) + "\n#\n# "
	}
	if t.SharesOnly {
		head = fmt.Sprintf("# Recent samples of %s '%s'\n#\n# ", noun, safe.Text(title))
	}
	if t.Decayed && t.Samples {
		head = strings.TrimSuffix(head, "#\n# ") + "# The sample counts decay. For those of each refresh alone, add -z\n#\n# "
	}
	return head
}

func (t Table) titles(columns []column) string {
	titles, rules := make([]string, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		switch {
		case t.Separator != "":
			titles[i] = strings.TrimSpace(c.title)
		case c.left:
			titles[i] = fmt.Sprintf("%-*.*s", c.width, c.width, c.title)
		default:
			titles[i] = fmt.Sprintf("%*s", c.width, c.title)
		}
		rules[i] = strings.Repeat(".", c.width)
	}
	if t.Separator != "" {
		return strings.Join(titles, t.Separator) + "\n"
	}
	return strings.TrimRight(strings.Join(titles, "  "), " ") + "\n# " + strings.Join(rules, "  ") + "\n#\n"
}

func (t Table) appendRow(out []byte, columns []column, row *aggregate.Row) []byte {
	for i, c := range columns {
		if t.Separator == "" {
			out = append(out, "  "...)
		} else if i > 0 {
			out = append(out, t.Separator...)
		}
		start := len(out)
		out = c.cell(out, row)
		if c.left && t.Separator == "" && i < len(columns)-1 {
			for n := utf8.RuneCount(out[start:]); n < c.width; n++ {
				out = append(out, ' ')
			}
		}
	}
	return append(out, '\n')
}

// padLeft widens what dst holds from start on, leaving at least one space before it.
func padLeft(dst []byte, start, width int) []byte {
	const spaces = "            "
	for missing := max(1, width-(len(dst)-start)); missing > 0; missing -= len(spaces) {
		dst = slices.Insert(dst, start, []byte(spaces[:min(missing, len(spaces))])...)
	}
	return dst
}

func appendPercent(dst []byte, part, whole uint64) []byte {
	share := 0.0
	if whole != 0 {
		share = 100 * float64(part) / float64(whole)
	}
	return append(strconv.AppendFloat(dst, share, 'f', 2, 64), '%')
}

// abbreviate shortens a count as perf does: 1768 is "1K", and 903 is "903 ".
func abbreviate(n uint64) string {
	unit := 0
	for ; n > 1000 && unit < 3; unit++ {
		n /= 1000
	}
	return strconv.FormatUint(n, 10) + " KMG"[unit:unit+1]
}

// separated returns a name as a field. As in perf, a dot stands for the separator inside it.
func separated(name, separator string) string {
	return safe.Cell(strings.ReplaceAll(name, separator, "."), separator)
}
