package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/record"
)

// Field is a column of a histogram: one of the figures below, or else a Key.
type Field string

// The figures.
const (
	Overhead  Field = "overhead"
	Inclusive Field = "overhead_children" // needs Options.Children
	InKernel  Field = "overhead_sys"      // needs Options.Modes
	InUser    Field = "overhead_us"       // needs Options.Modes
	Samples   Field = "sample"
	Period    Field = "period"
)

// IsFigure reports whether the field is a number, and not a key.
func (f Field) IsFigure() bool {
	return f == Overhead || f == Inclusive || f == InKernel || f == InUser || f == Samples || f == Period
}

// ParseFields parses a list of figures and keys.
func ParseFields(list string) (fields []Field) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
		if word == "sym" {
			word = string(Symbol)
		}
		fields = AddFields(fields, Field(word))
	}
	return fields
}

// AddFields appends those of more that fields lacks.
func AddFields[F Field | Key](fields []Field, more ...F) []Field {
	for _, field := range more {
		if !slices.Contains(fields, Field(field)) {
			fields = append(fields, Field(field))
		}
	}
	return fields
}

// KeysOf returns the fields that are keys.
func KeysOf(fields []Field) (keys []Key) {
	for _, field := range fields {
		if !field.IsFigure() {
			keys = append(keys, Key(field))
		}
	}
	return keys
}

// Figure returns the weights, one for each event, from which a figure of a row is made.
func (h *Histogram) Figure(row *Row, f Field) []Weight {
	switch f {
	case Inclusive:
		return row.Weights()
	case InKernel:
		return h.modes[row].kernel
	case InUser:
		return h.modes[row].user
	}
	return row.Self
}

// compare applies Options.Order.
func (h *Histogram) compare(a, b *Row) int {
	for _, field := range h.Order {
		if order := h.compareField(a, b, field); order != 0 {
			return order
		}
	}
	return compareRows(a, b)
}

func (h *Histogram) compareField(a, b *Row, field Field) int {
	if field == Samples {
		return slices.CompareFunc(a.Self, b.Self, func(a, b Weight) int { return cmp.Compare(b.Samples, a.Samples) })
	}
	if field.IsFigure() {
		return slices.CompareFunc(h.Figure(a, field), h.Figure(b, field), HeavierFirst)
	}
	i := slices.Index(h.Keys, Key(field))
	x, y := a.Labels[i], b.Labels[i]
	switch Key(field) {
	case Symbol, SymbolOffset:
		const mark = len("[k] ")
		return cmp.Compare(x[min(mark, len(x)):], y[min(mark, len(y)):])
	case Time:
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	}
	return cmp.Compare(x, y)
}

// modes is a row's own samples, by where they were taken. Those in a guest are in neither part.
type modes struct{ kernel, user []Weight }

func (h *Histogram) newModes() modes {
	return modes{make([]Weight, len(h.Events)), make([]Weight, len(h.Events))}
}

// splitModes goes through the cells again, so that a histogram without Options.Modes pays nothing for them.
func (h *Histogram) splitModes(c *classes) {
	type place struct {
		context int32
		frame   frameKey
	}
	at := func(context int32, f *stack.Frame) place { return place{c.contexts[context], frameKeyOf(f, h.Keys)} }
	h.modes = map[*Row]modes{}
	rows := map[place]*Row{}
	for _, row := range h.Rows {
		rows[at(row.context, row.Frame)] = row
		h.modes[row] = h.newModes()
	}
	p := h.profile
	for _, cell := range p.Cells {
		locations := p.Stacks(cell.Stack)
		own := locations[p.Own(locations)]
		column := c.columns[cell.Context]
		row := rows[at(cell.Context, &p.Frames[own])]
		if row == nil || column < 0 || c.frames[own] == left {
			continue
		}
		if mode := p.Frames[own].Mode; mode == record.ModeKernel {
			h.modes[row].kernel[column].add(cell.Weight)
		} else if mode == record.ModeUser {
			h.modes[row].user[column].add(cell.Weight)
		}
	}
}
