package aggregate

import (
	"runtime"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// classes says which cells and frames share a row.
type classes struct {
	columns  []int   // by context: the index of its event in Events, or -1
	contexts []int32 // by context
	frames   []int32 // by location
	count    int     // of the frames' classes
}

func (h *Histogram) classifyRows() *classes {
	p := h.profile
	c := &classes{columns: make([]int, len(p.Contexts))}
	for i := range p.Contexts {
		c.columns[i] = slices.Index(h.Events, p.Contexts[i].Event)
	}
	c.contexts, _ = classify(p.Contexts, func(c *Context) (string, bool) {
		var key strings.Builder
		for _, k := range h.Keys {
			if !k.ofFrame() {
				key.WriteString(k.contextLabel(c) + "\x00")
			}
		}
		return key.String(), h.KeepContext == nil || h.KeepContext(c)
	})
	key := func(f *stack.Frame) frameKey { return frameKeyOf(f, h.Keys) }
	var firsts []int32
	if slices.ContainsFunc(h.Keys, Key.varies) {
		c.frames, firsts = classify(p.Frames, func(f *stack.Frame) (frameKey, bool) {
			return key(f), h.KeepFrame == nil || h.KeepFrame(f)
		})
	} else {
		c.frames, firsts = classifyFunctions(p.Frames, key, h.KeepFrame)
	}
	c.count = len(firsts)
	return c
}

// varies reports whether a key tells apart the frames of one function.
func (k Key) varies() bool { return k.ofFrame() && k != Object && k != Symbol }

// minPart is the fewest cells that are worth a core of their own.
const minPart = 1 << 13

// sum makes the rows, in the order of their first cells. Each core sums a part of the cells.
func (h *Histogram) sum(c *classes) {
	cells := len(h.profile.Cells)
	size := max(minPart, cells/runtime.GOMAXPROCS(0)+1)
	parts := make([]*builder, (cells+size-1)/size)
	parallel.Ranges(cells, size, func(first, end int) {
		b := newBuilder(h, c)
		for i := first; i < end; i++ {
			b.add(int32(i))
		}
		parts[first/size] = b
	})
	if len(parts) == 0 {
		return
	}
	for _, part := range parts[1:] {
		parts[0].merge(part)
	}
	parts[0].finish()
}

// A builder sums some of the cells. It keeps its rows in arrays, by their numbers.
type builder struct {
	*Histogram
	*classes
	totals         []Weight
	numbers        pairs.Table // of the rows, by the classes of their context and frame
	recent         []recentRow // by frame class, to spare the table
	rows           []draft
	chains         []chains // by row; only with Options.Trees
	self, children []Weight // a run for each row, with a weight for each event
}

type recentRow struct{ context, row int32 }

// A draft is a row that is being summed.
type draft struct {
	visited        int32 // the last cell that counted here, plus one: recursion counts once
	context, depth int32
	location       stack.LocationID
}

func newBuilder(h *Histogram, c *classes) *builder {
	return &builder{
		Histogram: h, classes: c, totals: make([]Weight, len(h.Events)),
		recent: slices.Repeat([]recentRow{{context: left}}, c.count),
	}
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
	if self != left || !b.Relative {
		b.totals[column].add(cell.Weight)
	}
	if self != left {
		b.self[int(self)*len(b.Events)+column].add(cell.Weight)
		switch {
		case !b.Rooted: // A sample's own row shows its whole stack, and a caller's row the part beyond it.
			b.credit(self, column, cell.Weight, chain{index, b.end(0, last)})
		case !b.Children:
			b.credit(self, column, cell.Weight, chain{index, own})
		}
	}
	if !b.Children {
		return
	}
	for step := range last + 1 {
		i := b.end(step, last-step)
		if row := b.row(cell.Context, locations[i], last-i); row != left && b.rows[row].visited != index+1 {
			b.credit(row, column, cell.Weight, chain{index, i})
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

func (b *builder) credit(row int32, column int, weight Weight, c chain) {
	b.rows[row].visited = c.cell + 1
	if b.Children {
		b.children[int(row)*len(b.Events)+column].add(weight)
	}
	if b.Trees && column == 0 {
		b.chains[row].add(c)
	}
}

// row returns the row of a frame in a context, unless either is left out.
func (b *builder) row(context int32, location stack.LocationID, depth int32) int32 {
	contextClass, frameClass := b.contexts[context], b.frames[location]
	if contextClass == left || frameClass == left {
		return left
	}
	recent := &b.recent[frameClass]
	if recent.context != contextClass {
		*recent = recentRow{contextClass, b.numbers.Number(contextClass, frameClass, int32(len(b.rows)))}
	}
	if int(recent.row) == len(b.rows) {
		b.rows = grow.Append(b.rows, draft{context: context, location: location, depth: depth})
		b.self = grow.To(b.self, len(b.rows)*len(b.Events)-1)
		if b.Children {
			b.children = grow.To(b.children, len(b.self)-1)
		}
		if b.Trees {
			b.chains = grow.Append(b.chains, chains{})
		}
	}
	return recent.row
}

// merge adds the sums of later cells.
func (b *builder) merge(later *builder) {
	addAll(b.totals, later.totals)
	for i := range later.rows {
		d := &later.rows[i]
		row := int(b.row(d.context, d.location, d.depth))
		addAll(b.run(b.self, row), b.run(later.self, i))
		if b.Children {
			addAll(b.run(b.children, row), b.run(later.children, i))
		}
		if b.Trees {
			b.chains[row].merge(&later.chains[i])
		}
	}
}

func addAll(to, from []Weight) {
	for i, w := range from {
		to[i].add(w)
	}
}

// run returns a row's part of self or children.
func (b *builder) run(weights []Weight, row int) []Weight {
	n := len(b.Events)
	return weights[row*n : (row+1)*n : (row+1)*n]
}

// finish gives the histogram its totals, and its rows with their labels.
func (b *builder) finish() {
	const rowsPerCore = 2048
	h, keys := b.Histogram, len(b.Keys)
	h.Totals = b.totals
	h.Rows = make([]*Row, len(b.rows))
	parallel.Ranges(len(b.rows), rowsPerCore, func(first, end int) {
		rows, labels := make([]Row, end-first), make([]string, keys*(end-first))
		for i := first; i < end; i++ {
			d, row := &b.rows[i], &rows[i-first]
			*row = Row{Self: b.run(b.self, i), Frame: &h.profile.Frames[d.location], context: d.context, depth: d.depth}
			if b.Children {
				row.Children = b.run(b.children, i)
			}
			if b.Trees {
				row.chains = &b.chains[i]
			}
			row.Labels, labels = labels[:keys:keys], labels[keys:]
			h.label(row)
			h.Rows[i] = row
		}
	})
}
