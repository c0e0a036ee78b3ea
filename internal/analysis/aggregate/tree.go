package aggregate

import (
	"cmp"
	"slices"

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

// Forest builds the call trees of a histogram's rows. Each goroutine needs its own.
type Forest struct {
	h     *Histogram
	walks []walk
	step  int
	least func(parent *Node) uint64

	// Scratch for grouping, by node id; zero between uses.
	sums []Weight
	seen []int32
}

// A walk is a position in one cell's stack.
type walk struct {
	frames []stack.LocationID
	at     int32
	node   int32 // of the frame at that position; -1 past the end
	weight Weight
}

// Forest returns a builder of trees. It leaves out, and spends no time on, children
// whose period is below what least returns for their parent.
func (h *Histogram) Forest(least func(parent *Node) uint64) *Forest {
	return &Forest{h: h, least: least, step: int(h.end(1, -1)), sums: make([]Weight, len(h.names))}
}

// Tree returns the call tree of a row. The histogram needs Options.Trees.
func (f *Forest) Tree(row *Row) *Node {
	p := f.h.profile
	root := &Node{Total: row.Weights()[0]}
	if root.Total.Period < f.least(root) {
		return root
	}
	f.walks = f.walks[:0]
	for _, c := range row.chains {
		cell := &p.Cells[c.cell]
		frames := p.Stacks(cell.Stack)
		f.walks = append(f.walks, walk{frames, c.from, f.h.nodes[frames[c.from]], cell.Weight})
	}
	f.branch(root, f.walks)
	return root
}

// branch gives parent a child for each frame that enough of the walks stand on.
func (f *Forest) branch(parent *Node, walks []walk) {
	f.seen = f.seen[:0]
	for i := range walks {
		w := &walks[i]
		if w.node < 0 {
			parent.Self.add(w.weight)
			continue
		}
		if f.sums[w.node].Samples == 0 {
			f.seen = append(f.seen, w.node)
		}
		f.sums[w.node].add(w.weight)
	}
	least := f.least(parent)
	kept := walks[:0]
	for _, w := range walks {
		if w.node >= 0 && f.sums[w.node].Period >= least {
			kept = append(kept, w)
		}
	}
	for _, node := range f.seen {
		f.sums[node] = Weight{}
	}
	if len(f.seen) > 1 {
		slices.SortFunc(kept, func(a, b walk) int { return cmp.Compare(a.node, b.node) })
	}
	for len(kept) > 0 {
		n := 1
		for n < len(kept) && kept[n].node == kept[0].node {
			n++
		}
		parent.Children, kept = append(parent.Children, f.grow(kept[:n])), kept[n:]
	}
	slices.SortStableFunc(parent.Children, func(a, b *Node) int { return HeavierFirst(a.Total, b.Total) })
}

// grow makes a node of walks that stand on the same frame, as long as they agree.
func (f *Forest) grow(walks []walk) *Node {
	n := new(Node)
	for i := range walks {
		n.Total.add(walks[i].weight)
	}
	for together := true; together; {
		n.Frames = append(n.Frames, &f.h.profile.Frames[f.h.names[walks[0].node]])
		for i := range walks {
			w := &walks[i]
			w.at += int32(f.step)
			w.node = -1
			if w.at >= 0 && int(w.at) < len(w.frames) {
				w.node = f.h.nodes[w.frames[w.at]]
			}
			together = together && w.node >= 0 && w.node == walks[0].node
		}
	}
	f.branch(n, walks)
	return n
}
