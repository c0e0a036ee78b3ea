package browser

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/view/text"
)

// A line is a row, or a frame of its call tree.
type line struct {
	id     uint64 // the same in the next histogram
	row    *aggregate.Row
	frame  *stack.Frame
	depth  int             // 0 for the row
	node   *aggregate.Node // nil for a row, and for a frame that only continues a node
	whole  uint64          // what the node's share is of
	level  int             // of a row: the last key that it has a label for
	group  bool            // it sums the rows below it in a hierarchy
	opens  bool
	isOpen bool
}

// holds reports whether closing l would hide a later line. The frames that continue a node are as deep as the node.
func (l line) holds(later line) bool {
	return l.isOpen && (l.depth < later.depth || l.depth == later.depth && later.node == nil)
}

// identify returns the id of a line, from its name and the id of the line that it hangs under.
func (p *profilePage) identify(parent uint64, name string) uint64 {
	return parent*0x9e3779b97f4a7c15 + maphash.String(p.seed, name)
}

// unfold lists the lines. The cursor follows its line, unless it rests on the first.
func (p *profilePage) unfold() {
	var was line
	if p.cursor.at > 0 && p.cursor.at < len(p.lines) {
		was = p.lines[p.cursor.at]
	}
	p.lines = p.lines[:0]
	closed := len(p.Shape.Keys) // the level of the closed group that the rows are in
	for _, row := range p.rows {
		if row.Level > closed {
			continue
		}
		closed = len(p.Shape.Keys)
		l := line{id: p.rowID(row.Row), row: row.Row, frame: row.Frame, level: row.Level, opens: p.Shape.Trees}
		if row.Level < len(p.Shape.Keys)-1 {
			if !p.addGroup(l) {
				closed = row.Level
			}
		} else if p.add(&l, row.Weights()[0]) {
			p.addTree(l)
		}
	}
	if was.row != nil {
		for _, id := range []uint64{p.rowID(was.row), was.id} {
			if i := slices.IndexFunc(p.lines, func(l line) bool { return l.id == id }); i >= 0 {
				p.cursor.at = i
			}
		}
	}
	p.cursor.at = max(0, min(p.cursor.at, len(p.lines)-1))
}

func (p *profilePage) rowID(row *aggregate.Row) uint64 {
	var address uint64 // tells apart functions of the same name
	if p.namesFunctions() && row.Frame.Kind != stack.Inlined {
		address = row.Frame.Start
	}
	return p.identify(address, strings.Join(row.Labels, "\x00"))
}

// add appends a line, and reports whether it is open. Opening all leaves the light ones closed.
func (p *profilePage) add(l *line, weight aggregate.Weight) bool {
	open, chosen := p.open[l.id]
	if !chosen {
		open = p.allOpen && percent(weight.Period, p.histogram.Totals[0].Period) >= p.Layout.CallGraph.Threshold
	}
	l.isOpen = l.opens && open
	p.lines = append(p.lines, *l)
	return l.isOpen
}

// addGroup appends the line of a group, which is open until the user closes it, and reports whether it is.
func (p *profilePage) addGroup(l line) bool {
	l.id = p.identify(0, strings.Join(l.row.Labels, "\x00"))
	open, chosen := p.open[l.id]
	l.group, l.opens = true, true
	l.isOpen = open || !chosen
	p.lines = append(p.lines, l)
	return l.isOpen
}

// pressOnGroup acts on the keys that mean something else on a group than on a row.
func (p *profilePage) pressOnGroup(key string, l line) bool {
	switch key {
	case "Enter", "+", "e":
		p.open[l.id] = !l.isOpen
	case "Right", "Left":
		p.open[l.id] = key == "Right"
	case "a", "t", "d":
		p.window.message = "This line is a sum. Choose one of the rows under it."
	default:
		return false
	}
	p.unfold()
	return true
}

// tree returns a row's call tree. The threshold is a share of the row, so that a light row has one too.
func (p *profilePage) tree(row *aggregate.Row) *aggregate.Node {
	root := p.trees[row]
	if root == nil {
		p.least = uint64(math.Ceil(float64(row.Weights()[0].Period) * p.Layout.CallGraph.Threshold / 100))
		root = p.forest.Tree(row)
		if p.namesFunctions() && len(root.Children) == 1 {
			// The row names the first frame already.
			root = root.Children[0]
			if len(root.Frames) > 1 {
				root.Frames = root.Frames[1:]
				root = &aggregate.Node{Total: root.Total, Children: []*aggregate.Node{root}}
			}
		}
		p.trees[row] = root
	}
	return root
}

func (p *profilePage) addTree(l line) { p.addChildren(l, p.tree(l.row)) }

func (p *profilePage) addChildren(above line, parent *aggregate.Node) {
	graph := p.Layout.CallGraph
	for i, n := range parent.Children {
		if i == graph.Limit && i > 0 {
			break
		}
		l := line{
			id:    p.nodeID(above.id, n),
			row:   above.row,
			frame: n.Frames[0],
			depth: above.depth + 1,
			node:  n,
			whole: p.histogram.Totals[0].Period,
			opens: len(n.Frames) > 1 || len(n.Children) > 0,
		}
		if graph.Style == text.Fractal {
			l.whole = parent.Beyond().Period
		}
		if !p.add(&l, n.Total) {
			continue
		}
		for i, f := range n.Frames[1:] {
			p.lines = append(p.lines, line{id: l.id + uint64(i) + 1, row: l.row, frame: f, depth: l.depth})
		}
		p.addChildren(l, n)
	}
}

func (p *profilePage) nodeID(parent uint64, n *aggregate.Node) uint64 {
	return p.identify(parent+1, n.Frames[0].Object+p.frameName(n.Frames[0]))
}

func (p *profilePage) frameName(f *stack.Frame) string {
	graph := text.CallGraph{ByAddress: p.Shape.ByAddress, ByLine: p.Shape.ByLine}
	return graph.FrameName(f)
}

// fold opens or closes a line, as a key says.
func (p *profilePage) fold(key string, l line) {
	switch {
	case key == "Left" && !l.isOpen && l.depth == 0:
		p.widen()
		return
	case key == "Left" && !l.isOpen:
		p.cursor.at--
		for !p.lines[p.cursor.at].holds(l) {
			p.cursor.at--
		}
		return
	case !p.Shape.Trees && key == "Enter":
		p.annotate(l)
		return
	case !p.Shape.Trees:
		p.window.message = noChains
		return
	case !l.opens:
		return
	}
	node := l.node
	if node == nil {
		node = p.tree(l.row)
		if len(node.Children) == 0 && !l.isOpen {
			p.window.message = "The samples show no callers of it."
			if p.callees {
				p.window.message = "The samples show no calls from it. Press g for its callers."
			}
			return
		}
	}
	open := key == "Right" || !l.isOpen
	p.open[l.id] = open
	if key == "e" {
		p.setBelow(l.id, node, open)
	}
	p.unfold()
}

func (p *profilePage) setBelow(id uint64, parent *aggregate.Node, open bool) {
	for _, n := range parent.Children {
		child := p.nodeID(id, n)
		p.open[child] = open
		p.setBelow(child, n, open)
	}
}

func percent(part, whole uint64) float64 { return 100 * float64(part) / float64(max(1, whole)) }
