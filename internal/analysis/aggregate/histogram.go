package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Options shape a histogram.
type Options struct {
	Events   []int // one column each; rows and call trees follow the first
	Keys     []Key
	Children bool // credit each sample to its callers too

	Trees       bool // keep what Tree needs
	CallerFirst bool // trees grow from the outermost caller to the callee
	Rooted      bool // each tree starts at its row's function; with CallerFirst, that takes Children
	ByAddress   bool // trees tell call sites apart, not only functions

	// Rows that these refuse are left out. A nil function refuses nothing.
	KeepContext func(*Context) bool
	KeepFrame   func(*stack.Frame) bool
	Relative    bool // the totals leave them out too
}

// Histogram is a profile summed by keys, the heaviest row first.
type Histogram struct {
	Options
	Totals []Weight // for each of Events
	Rows   []*Row

	profile *Profile
	nodes   []int32 // by location: what a tree calls it
	names   []int32 // by node: a location that has the name
}

// Row is the samples that agree on every key.
type Row struct {
	Labels   []string // for each key
	Self     []Weight // for each event
	Children []Weight // Self, and all that it called; only with Options.Children
	Frame    *stack.Frame

	context int32
	depth   int32 // from the outermost caller, when first seen
	visited int32 // the last cell that counted here, plus one: recursion counts once
	chains  []chain
}

// A chain is the part of a cell's stack that belongs under a row.
type chain struct {
	cell int32
	from int32 // the index in the stack of its first frame
}

// Weights returns the row's Children if they were summed, and otherwise Self.
func (r *Row) Weights() []Weight {
	if r.Children != nil {
		return r.Children
	}
	return r.Self
}

// NewHistogram sums a profile.
func NewHistogram(p *Profile, o Options) *Histogram {
	h := &Histogram{Options: o, Totals: make([]Weight, len(o.Events)), profile: p}
	b := newBuilder(h)
	for i := range p.Cells {
		b.add(int32(i))
	}
	if o.Trees {
		h.nodes, h.names = classify(p.Frames, func(f *stack.Frame) (function, bool) {
			key := functionOf(f)
			if o.ByAddress {
				key.start = f.Address
			}
			return key, true
		})
	}
	for _, row := range h.Rows {
		h.label(row)
	}
	slices.SortFunc(h.Rows, compareRows)
	return h
}

func (h *Histogram) label(row *Row) {
	row.Labels = make([]string, len(h.Keys))
	for i, k := range h.Keys {
		if k.ofFrame() {
			row.Labels[i] = k.frameLabel(row.Frame)
		} else {
			row.Labels[i] = k.contextLabel(&h.profile.Contexts[row.context])
		}
	}
}

func compareRows(a, b *Row) int {
	if order := slices.CompareFunc(a.Weights(), b.Weights(), HeavierFirst); order != 0 {
		return order
	}
	if a.Children != nil && a.depth != b.depth {
		return cmp.Compare(a.depth, b.depth) // a caller stands above its only callee
	}
	return cmp.Or(slices.Compare(a.Labels, b.Labels), cmp.Compare(a.Frame.Start, b.Frame.Start))
}

// Busiest returns the thread that has the most of a row's samples, or nil if its contexts name none.
func (h *Histogram) Busiest(row *Row) (busiest *machine.Thread) {
	p, key, context := h.profile, frameKeyOf(row.Frame, h.Keys), &h.profile.Contexts[row.context]
	inRow, _ := classify(p.Frames, func(f *stack.Frame) (bool, bool) { return true, frameKeyOf(f, h.Keys) == key })
	ofRow, _ := classify(p.Contexts, func(c *Context) (bool, bool) {
		differs := slices.ContainsFunc(h.Keys, func(k Key) bool { return !k.ofFrame() && k.contextLabel(c) != k.contextLabel(context) })
		return true, !differs && c.Event == h.Events[0] && (h.KeepContext == nil || h.KeepContext(c))
	})
	periods := map[*machine.Thread]uint64{}
	for _, cell := range p.Cells {
		locations := p.Stacks(cell.Stack)
		if !h.Children {
			locations = locations[p.Own(locations):][:1]
		}
		if ofRow[cell.Context] >= 0 && slices.ContainsFunc(locations, func(l stack.LocationID) bool { return inRow[l] >= 0 }) {
			thread := p.Contexts[cell.Context].Thread
			if periods[thread] += cell.Period; periods[thread] > periods[busiest] {
				busiest = thread
			}
		}
	}
	return busiest
}

type builder struct {
	*Histogram
	columns        []int   // by context: the index of its event in Events, or -1
	contextClasses []int32 // by context; -1 if it is left out
	frameClasses   []int32 // by location; -1 if it is left out
	rows           map[[2]int32]*Row
	recent         []recentRow // by frame class, to spare the map
}

type recentRow struct {
	contextClass int32
	row          *Row
}

func newBuilder(h *Histogram) *builder {
	p := h.profile
	b := &builder{Histogram: h, columns: make([]int, len(p.Contexts)), rows: map[[2]int32]*Row{}}
	for i, c := range p.Contexts {
		b.columns[i] = slices.Index(h.Events, c.Event)
	}
	b.contextClasses, _ = classify(p.Contexts, func(c *Context) (string, bool) {
		var key strings.Builder
		for _, k := range h.Keys {
			if !k.ofFrame() {
				key.WriteString(k.contextLabel(c) + "\x00")
			}
		}
		return key.String(), h.KeepContext == nil || h.KeepContext(c)
	})
	var firsts []int32
	b.frameClasses, firsts = classify(p.Frames, func(f *stack.Frame) (frameKey, bool) {
		return frameKeyOf(f, h.Keys), h.KeepFrame == nil || h.KeepFrame(f)
	})
	b.recent = make([]recentRow, len(firsts))
	return b
}

func (b *builder) add(index int32) {
	cell := &b.profile.Cells[index]
	column := b.columns[cell.Context]
	if column < 0 {
		return
	}
	locations := b.profile.Stacks(cell.Stack)
	last, own := int32(len(locations)-1), b.profile.Own(locations)
	self := b.row(cell.Context, locations[own], last-own)
	if self != nil || !b.Relative {
		b.Totals[column].add(cell.Weight)
	}
	if self != nil {
		self.Self[column].add(cell.Weight)
		switch {
		case !b.Rooted: // a sample's own row shows its whole stack, and a caller's row the part beyond it
			b.credit(self, column, chain{index, b.end(0, last)})
		case !b.Children:
			b.credit(self, column, chain{index, own})
		}
	}
	if !b.Children {
		return
	}
	for step := range last + 1 {
		i := b.end(step, last-step)
		if row := b.row(cell.Context, locations[i], last-i); row != nil && row.visited != index+1 {
			b.credit(row, column, chain{index, i})
		}
	}
}

// end chooses between two indexes into a stack, by the direction in which trees grow.
func (h *Histogram) end(calleeFirst, callerFirst int32) int32 {
	if h.CallerFirst {
		return callerFirst
	}
	return calleeFirst
}

func (b *builder) credit(row *Row, column int, c chain) {
	row.visited = c.cell + 1
	if b.Children {
		row.Children[column].add(b.profile.Cells[c.cell].Weight)
	}
	if b.Trees && column == 0 {
		row.chains = append(row.chains, c)
	}
}

// row returns the row of a frame in a context, or nil if either is left out.
func (b *builder) row(context int32, location stack.LocationID, depth int32) *Row {
	contextClass, frameClass := b.contextClasses[context], b.frameClasses[location]
	if contextClass < 0 || frameClass < 0 {
		return nil
	}
	recent := &b.recent[frameClass]
	if recent.row != nil && recent.contextClass == contextClass {
		return recent.row
	}
	key := [2]int32{contextClass, frameClass}
	row := b.rows[key]
	if row == nil {
		row = &Row{Self: make([]Weight, len(b.Events)), Frame: &b.profile.Frames[location], context: context, depth: depth}
		if b.Children {
			row.Children = make([]Weight, len(b.Events))
		}
		b.rows[key], b.Rows = row, append(b.Rows, row)
	}
	*recent = recentRow{contextClass, row}
	return row
}
