package aggregate

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Node is a run of frames that all of its stacks share.
type Node struct {
	Frames   []*stack.Frame // empty only at a root
	Total    Weight
	Self     Weight  // the stacks that end here
	Children []*Node // the heaviest first
}

// Beyond returns the weight of the stacks that go on past the node.
func (n *Node) Beyond() Weight {
	return Weight{n.Total.Samples - n.Self.Samples, n.Total.Period - n.Self.Period}
}

// A graph is the stacks as trees tell their frames apart.
type graph struct {
	// path has the nodes of all cells' stacks, with pastEnd before and after each.
	path   []int32
	starts []int         // by cell: where its stack begins in path
	names  []int32       // by node: a location that has the name
	frames []stack.Frame // by location
}

const pastEnd = -1

func newGraph(p *Profile, byAddress, byLine bool) (g graph) {
	const cellsPerCore = 4096
	var nodes []int32 // by location
	g.frames = p.Frames
	switch {
	case byLine:
		g.frames = p.atCalls()
		nodes, g.names = classify(g.frames, func(f *stack.Frame) (frameKey, bool) {
			return frameKeyOf(f, []Key{Symbol, SourceLine}), true
		})
	case byAddress:
		nodes, g.names = classify(p.Frames, func(f *stack.Frame) (function, bool) {
			key := functionOf(f)
			key.start = f.Address
			return key, true
		})
	default:
		nodes, g.names = classifyFunctions(p.Frames, functionOf, nil)
	}
	g.starts = make([]int, len(p.Cells))
	next := 1
	for i := range p.Cells {
		g.starts[i] = next
		next += len(p.Stacks(p.Cells[i].Stack)) + 1
	}
	g.path = make([]int32, next)
	g.path[0] = pastEnd
	parallel.Ranges(len(p.Cells), cellsPerCore, func(first, end int) {
		for i := first; i < end; i++ {
			locations := p.Stacks(p.Cells[i].Stack)
			path := g.path[g.starts[i]:]
			for j, id := range locations {
				path[j] = nodes[id]
			}
			path[len(locations)] = pastEnd
		}
	})
	return g
}

// Forest builds the call trees of a histogram's rows. Each goroutine needs its own.
type Forest struct {
	h            *Histogram
	step         int
	least        func(parent *Node) uint64
	walks, spare []walk

	// Scratch for grouping, by node; zero between uses.
	groups []group
	seen   []int32
}

// A walk is a position in one cell's stack.
type walk struct {
	at   int // in the graph's path
	node int32
	cell int32
}

// A group is the walks that stand on one node.
type group struct {
	Weight
	walks int32
	next  int32 // where its next walk goes, plus one; 0 if it is too light to keep
}

// Forest returns a builder of trees. It leaves out, and spends no time on, children
// whose period is below what least returns for their parent.
func (h *Histogram) Forest(least func(parent *Node) uint64) *Forest {
	return &Forest{h: h, least: least, step: int(h.end(1, -1)), groups: make([]group, len(h.graph.names))}
}

// Tree returns the call tree of a row. The histogram needs Options.Trees.
func (f *Forest) Tree(row *Row) *Node {
	root := &Node{Total: row.Weights()[0]}
	if root.Total.Period < f.least(root) {
		return root
	}
	g := &f.h.graph
	f.walks = grow.Room(f.walks[:0], row.chains.count)
	for c := range row.chains.all() {
		at := g.starts[c.cell] + int(c.from)
		f.walks = append(f.walks, walk{at, g.path[at], c.cell})
	}
	f.branch(root, f.walks)
	return root
}

// branch gives parent a child for each frame that enough of the walks stand on.
func (f *Forest) branch(parent *Node, walks []walk) {
	cells := f.h.profile.Cells
	f.seen = f.seen[:0]
	for _, w := range walks {
		if w.node == pastEnd {
			parent.Self.add(cells[w.cell].Weight)
			continue
		}
		g := &f.groups[w.node]
		if g.walks == 0 {
			f.seen = append(f.seen, w.node)
		}
		g.walks++
		g.add(cells[w.cell].Weight)
	}
	for _, g := range f.keep(walks, f.least(parent)) {
		parent.Children = append(parent.Children, f.grow(g.Weight, walks[:g.walks]))
		walks = walks[g.walks:]
	}
	slices.SortStableFunc(parent.Children, func(a, b *Node) int { return HeavierFirst(a.Total, b.Total) })
}

// keep returns the groups that are heavy enough, by their nodes, and puts their walks first in that order.
func (f *Forest) keep(walks []walk, least uint64) (kept []group) {
	f.seen = slices.DeleteFunc(f.seen, func(node int32) bool {
		light := f.groups[node].Period < least
		if light {
			f.groups[node] = group{}
		}
		return light
	})
	slices.Sort(f.seen)
	var total int32
	for _, node := range f.seen {
		g := &f.groups[node]
		g.next = total + 1
		total += g.walks
		kept = append(kept, *g)
	}
	if total > 0 {
		f.spare = slices.Grow(f.spare[:0], int(total))[:total]
		for _, w := range walks {
			if w.node != pastEnd && f.groups[w.node].next != 0 {
				g := &f.groups[w.node]
				f.spare[g.next-1] = w
				g.next++
			}
		}
		copy(walks, f.spare)
	}
	for _, node := range f.seen {
		f.groups[node] = group{}
	}
	return kept
}

// grow makes a node of walks that stand on the same frame, as long as they agree.
func (f *Forest) grow(total Weight, walks []walk) *Node {
	n := &Node{Total: total}
	g := &f.h.graph
	for together := true; together; {
		n.Frames = append(n.Frames, &g.frames[g.names[walks[0].node]])
		next := g.path[walks[0].at+f.step]
		var differences int32
		for i := range walks {
			w := &walks[i]
			w.at += f.step
			w.node = g.path[w.at]
			differences |= w.node ^ next
		}
		together = differences == 0 && next != pastEnd
	}
	f.branch(n, walks)
	return n
}
