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
}

// A column is as wide as its heading or its widest cell.
type column struct {
	title string
	width int
	left  bool
	cell  func(dst []byte, row *aggregate.Row) []byte
}

// rowsPerJob keeps a job's text small, and the jobs many enough to share out.
const rowsPerJob = 32

// Write prints the histogram of the events that title names.
func (t Table) Write(w io.Writer, h *aggregate.Histogram, title string) error {
	rows := slices.DeleteFunc(slices.Clone(h.Rows), func(r *aggregate.Row) bool { return t.TooLight(h, r) })
	columns := t.columns(h, rows)
	if !t.Quiet {
		if _, err := io.WriteString(w, t.heading(h, title, columns)); err != nil {
			return err
		}
	}
	err := parallel.Format(w, slices.Chunk(rows, rowsPerJob), func() func([]byte, []*aggregate.Row) []byte {
		var g *grapher
		if h.Trees {
			g = newGrapher(h, t.CallGraph)
		}
		return func(out []byte, rows []*aggregate.Row) []byte {
			for _, row := range rows {
				out = t.appendRow(out, columns, row)
				if g != nil {
					out = g.append(out, row)
				}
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

func (t Table) columns(h *aggregate.Histogram, rows []*aggregate.Row) []column {
	var columns []column
	// A group of events shows one figure for each, side by side.
	figures := func(title string, width int, figure func(dst []byte, row *aggregate.Row, event int) []byte) {
		cell := func(dst []byte, row *aggregate.Row) []byte {
			for event := range h.Events {
				start := len(dst)
				dst = figure(dst, row, event)
				if t.Separator == "" {
					dst = padLeft(dst, start, width)
				} else if event < len(h.Events)-1 {
					dst = append(dst, ' ')
				}
			}
			return dst
		}
		columns = append(columns, column{title: title, width: width * len(h.Events), cell: cell})
	}
	self := "Overhead"
	if h.Children {
		self = "Self"
		figures("Children", 8, func(dst []byte, r *aggregate.Row, e int) []byte {
			return appendPercent(dst, r.Children[e].Period, h.Totals[e].Period)
		})
	}
	figures(self, 8, func(dst []byte, r *aggregate.Row, e int) []byte {
		return appendPercent(dst, r.Self[e].Period, h.Totals[e].Period)
	})
	if h.Waits() && !t.Decayed {
		figures("Time", 12, func(dst []byte, r *aggregate.Row, e int) []byte {
			return unit.AppendTime(dst, r.Weights()[e].Period)
		})
	}
	if t.Samples {
		figures("Samples", 12, func(dst []byte, r *aggregate.Row, e int) []byte {
			return strconv.AppendUint(dst, r.Self[e].Samples, 10)
		})
	}
	if t.Periods {
		figures("Period", 12, func(dst []byte, r *aggregate.Row, e int) []byte {
			return strconv.AppendUint(dst, r.Self[e].Period, 10)
		})
	}
	for i, key := range h.Keys {
		if !slices.Contains(t.Hidden, key) {
			columns = append(columns, t.labelColumn(key, i, rows))
		}
	}
	return columns
}

func (t Table) labelColumn(key aggregate.Key, index int, rows []*aggregate.Row) column {
	c := column{title: key.Title(), width: len(key.Title()), left: true}
	c.cell = func(dst []byte, row *aggregate.Row) []byte {
		label := safe.Text(row.Labels[index])
		if t.Separator != "" {
			label = separated(strings.TrimLeft(label, " "), t.Separator)
		}
		return append(dst, label...)
	}
	for _, row := range rows {
		c.width = max(c.width, utf8.RuneCountInString(safe.Text(row.Labels[index])))
	}
	return c
}

func (t Table) heading(h *aggregate.Histogram, title string, columns []column) string {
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
	titles, rules := make([]string, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		switch {
		case t.Separator != "":
			titles[i] = strings.TrimSpace(c.title)
		case c.left:
			titles[i] = fmt.Sprintf("%-*s", c.width, c.title)
		default:
			titles[i] = fmt.Sprintf("%*s", c.width, c.title)
		}
		rules[i] = strings.Repeat(".", c.width)
	}
	if t.Separator != "" {
		return head + strings.Join(titles, t.Separator) + "\n"
	}
	return head + strings.TrimRight(strings.Join(titles, "  "), " ") + "\n# " + strings.Join(rules, "  ") + "\n#\n"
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
	return slices.Insert(dst, start, []byte(spaces[:max(1, width-(len(dst)-start))])...)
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
