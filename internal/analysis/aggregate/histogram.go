package aggregate

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Options shape a histogram.
type Options struct {
	Events   []int // one column each; rows and call trees follow the first
	Keys     []Key
	Children bool // credit each sample to its callers too
	Modes    bool // split each row's own samples into InKernel and InUser
	// Order is the figures and keys that rank the rows, before their weight does.
	Order []Field

	Trees       bool // keep what Tree needs
	CallerFirst bool // trees grow from the outermost caller to the callee
	Rooted      bool // each tree starts at its row's function; with CallerFirst, that takes Children
	ByAddress   bool // trees tell call sites apart, not only functions
	ByLine      bool // trees tell lines of source apart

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
	graph   graph // only with Options.Trees
	modes   map[*Row]modes
}

// Row is the samples that agree on every key.
type Row struct {
	Labels   []string // for each key
	Self     []Weight // for each event
	Children []Weight // Self, and all that it called; only with Options.Children
	Frame    *stack.Frame

	context int32
	depth   int32   // from the outermost caller, when first seen
	chains  *chains // only with Options.Trees
}

// Weights returns the row's Children if they were summed, and otherwise Self.
func (r *Row) Weights() []Weight {
	if r.Children != nil {
		return r.Children
	}
	return r.Self
}

// Waits reports whether the histogram is of time off the CPU, which views show in units of time.
func (h *Histogram) Waits() bool {
	return h.profile != nil && len(h.Events) == 1 && h.profile.Waits(h.Events[0])
}

// NewHistogram sums a profile.
func NewHistogram(p *Profile, o Options) *Histogram {
	h := &Histogram{Options: o, Totals: make([]Weight, len(o.Events)), profile: p}
	var rows *classes
	parallel.Do(func() { rows = h.classifyRows() }, func() {
		if o.Trees {
			h.graph = newGraph(p, o.ByAddress, o.ByLine)
		}
	})
	h.sum(rows)
	if o.Modes {
		h.splitModes(rows)
	}
	if len(o.Order) > 0 {
		slices.SortFunc(h.Rows, h.compare)
	} else {
		slices.SortFunc(h.Rows, compareRows)
	}
	return h
}

func (h *Histogram) label(row *Row) {
	for i, k := range h.Keys {
		if k.ofFrame() {
			row.Labels[i] = k.frameLabel(row.Frame)
		} else {
			row.Labels[i] = k.contextLabel(&h.profile.Contexts[row.context])
		}
		if k == hardware.TotalLatency {
			row.Labels[i] = row.timesSamples(row.Labels[i])
		}
	}
}

// timesSamples turns a number that each of the row's samples has into their sum. Other text stays.
func (r *Row) timesSamples(label string) string {
	each, err := strconv.ParseUint(label, 10, 64)
	if err != nil {
		return label
	}
	var sum uint64
	for _, w := range r.Weights() {
		sum += each * w.Samples
	}
	return strconv.FormatUint(sum, 10)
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
			periods[thread] += cell.Period
			if periods[thread] > periods[busiest] {
				busiest = thread
			}
		}
	}
	return busiest
}
