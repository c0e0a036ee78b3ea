package text

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
)

// A column is as wide as its heading or its widest cell.
type column struct {
	title string
	width int
	left  bool
	cell  func(dst []byte, row *aggregate.Row) []byte
}

// waitTime is the column that a table of waits adds.
const waitTime aggregate.Field = "wait time"

// leastRoom is what a name keeps, however narrow the screen.
const leastRoom = 40

// screen returns the width to shorten names to, or 0 if they are wanted as they are.
func (t Table) screen() int {
	if t.Separator != "" || t.Verbose || len(t.Widths) > 0 {
		return 0
	}
	return t.Screen
}

func (t Table) fields(h *aggregate.Histogram) (fields []aggregate.Field) {
	add := func(wanted bool, more ...aggregate.Field) {
		if wanted {
			fields = aggregate.AddFields(fields, more...)
		}
	}
	add(t.OnlyFields, t.Fields...)
	add(!t.OnlyFields && h.Children, aggregate.Inclusive)
	add(!t.OnlyFields, aggregate.Overhead)
	add(t.Utilization, aggregate.InKernel, aggregate.InUser)
	add(!t.OnlyFields && h.Waits() && !t.Decayed, waitTime)
	add(t.Samples, aggregate.Samples)
	add(t.Periods, aggregate.Period)
	add(true, t.Fields...)
	return slices.DeleteFunc(aggregate.AddFields(fields, h.Keys...), func(f aggregate.Field) bool {
		return slices.Contains(t.Hidden, aggregate.Key(f)) && !slices.Contains(t.Fields, f)
	})
}

func (t Table) columns(h *aggregate.Histogram, rows []*aggregate.Row) []column {
	fields := t.fields(h)
	columns := make([]column, len(fields))
	var functions []int // the columns that name one
	room := t.screen()
	for i, field := range fields {
		key := aggregate.Key(field)
		if index := slices.Index(h.Keys, key); index >= 0 {
			columns[i] = t.labelColumn(key, rows, t.width(i), t.labeller(key, index))
		} else {
			columns[i] = t.figureColumn(h, field, t.width(i))
		}
		room -= 2
		if key.NamesFunction() {
			functions = append(functions, i)
		} else {
			room -= columns[i].width
		}
	}
	for _, i := range functions {
		if width := max(leastRoom, room/len(functions)); t.screen() > 0 && columns[i].width > width {
			key := aggregate.Key(fields[i])
			columns[i] = t.labelColumn(key, rows, 0, shortened(rows, width, t.labeller(key, slices.Index(h.Keys, key))))
		}
	}
	return columns
}

func (t Table) width(column int) int {
	if column < len(t.Widths) && t.Separator == "" {
		return t.Widths[column]
	}
	return 0
}

// figureColumn shows a figure for each event of a group, side by side.
func (t Table) figureColumn(h *aggregate.Histogram, field aggregate.Field, width int) column {
	var title string
	usual := 12
	var figure func(dst []byte, row *aggregate.Row, event int) []byte
	switch field {
	case waitTime:
		title = "Time"
		figure = func(dst []byte, r *aggregate.Row, e int) []byte { return unit.AppendTime(dst, r.Weights()[e].Period) }
	case aggregate.Samples:
		title = "Samples"
		figure = func(dst []byte, r *aggregate.Row, e int) []byte {
			return strconv.AppendUint(dst, r.Self[e].Samples, 10)
		}
	case aggregate.Period:
		title = "Period"
		figure = func(dst []byte, r *aggregate.Row, e int) []byte { return strconv.AppendUint(dst, r.Self[e].Period, 10) }
	default:
		title, usual = t.shareTitle(h, field), 8
		figure = func(dst []byte, r *aggregate.Row, e int) []byte {
			return appendPercent(dst, h.Figure(r, field)[e].Period, h.Totals[e].Period)
		}
	}
	width = cmp.Or(width, usual)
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
	return column{title: title, width: width * len(h.Events), cell: cell}
}

func (t Table) shareTitle(h *aggregate.Histogram, field aggregate.Field) string {
	switch {
	case field == aggregate.Inclusive:
		return "Children"
	case field == aggregate.InKernel:
		return "sys"
	case field == aggregate.InUser:
		return "usr"
	case h.Children && (!t.OnlyFields || slices.Contains(t.Fields, aggregate.Inclusive)):
		return "Self"
	}
	return "Overhead"
}

// labelColumn cuts its labels to a width, unless that is 0.
func (t Table) labelColumn(key aggregate.Key, rows []*aggregate.Row, width int, labelOf func(*aggregate.Row) string) column {
	c := column{title: key.Title(), width: width, left: true}
	c.cell = func(dst []byte, row *aggregate.Row) []byte {
		label := labelOf(row)
		if t.Separator != "" {
			label = separated(strings.TrimLeft(label, " "), t.Separator)
		} else if width > 0 {
			label = shorten.Head(label, width)
		}
		return append(dst, label...)
	}
	if width == 0 {
		c.width = len(c.title)
		for _, row := range rows {
			c.width = max(c.width, utf8.RuneCountInString(labelOf(row)))
		}
	}
	return c
}

// labeller returns the text of a row's label, given the index of its key.
func (t Table) labeller(key aggregate.Key, index int) func(*aggregate.Row) string {
	return func(row *aggregate.Row) string {
		label, f := row.Labels[index], row.Frame
		switch {
		case !t.Verbose:
		case key == aggregate.Object && strings.HasPrefix(f.Path, "/"):
			label = f.Path
		case key == aggregate.Symbol:
			label = fmt.Sprintf("%#-18x %c %s", f.Address, origin(f), label)
		}
		return safe.Text(label)
	}
}

// origin returns perf's letter for the kind of file that a frame's symbol is in.
func origin(f *stack.Frame) byte {
	switch {
	case f.Symbol == "":
		return '!'
	case f.ObjectKind == machine.File:
		return 'd'
	case f.ObjectKind == machine.Anonymous:
		return 'j'
	}
	return 'k'
}

// shortened returns labels that fit a width, and still differ where the whole ones do.
func shortened(rows []*aggregate.Row, width int, labelOf func(*aggregate.Row) string) func(*aggregate.Row) string {
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = labelOf(row)
	}
	short := make(map[*aggregate.Row]string, len(rows))
	for i, name := range shorten.Names(names, slices.Repeat([]int{width}, len(rows))) {
		short[rows[i]] = name
	}
	return func(row *aggregate.Row) string { return short[row] }
}
