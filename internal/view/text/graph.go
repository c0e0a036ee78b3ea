package text

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/shorten"
)

const indent = "            "

// grapher prints the call trees of one goroutine's rows.
type grapher struct {
	CallGraph
	total     uint64 // the period of the whole profile
	screen    int    // the width that names are shortened to, or 0
	skipFirst bool   // the row's own label already names the first frame
	forest    *aggregate.Forest
	names     map[*stack.Frame]string
	out       []byte
	printed   int
}

func newGrapher(h *aggregate.Histogram, settings CallGraph, screen int) *grapher {
	g := &grapher{CallGraph: settings, total: h.Totals[0].Period, skipFirst: h.Keys[0] == aggregate.Symbol, names: map[*stack.Frame]string{}}
	g.screen = screen
	g.forest = h.Forest(g.least)
	return g
}

// whole returns what the shares of a node's children are shares of.
func (g *grapher) whole(parent *aggregate.Node) uint64 {
	if g.Style == Fractal {
		return parent.Beyond().Period
	}
	return g.total
}

func (g *grapher) least(parent *aggregate.Node) uint64 {
	return uint64(math.Ceil(float64(g.whole(parent)) * g.Threshold / 100))
}

// append adds a row's tree. A nil grapher adds nothing.
func (g *grapher) append(out []byte, row *aggregate.Row) []byte {
	if g == nil {
		return out
	}
	root := g.forest.Tree(row)
	g.out, g.printed = out, 0
	switch {
	case g.Style == Flat || g.Style == Folded:
		g.stacks(root)
		return g.out
	case len(root.Children) == 1 && root.Children[0].Total == root.Total:
		g.trunk(root.Children[0])
	case len(root.Children) > 0:
		g.branches(root, indent)
	default:
		return out
	}
	return append(g.out, '\n')
}

func (g *grapher) name(f *stack.Frame) string {
	name, ok := g.names[f]
	if !ok {
		name = safe.Text(g.FrameName(f))
		g.names[f] = name
	}
	return name
}

// line ends the present line with the name of a frame.
func (g *grapher) line(f *stack.Frame) {
	name := g.name(f)
	if g.screen > 0 {
		used := len(g.out) - bytes.LastIndexByte(g.out, '\n') - 1
		name = shorten.Name(name, max(leastRoom, g.screen-used))
	}
	g.write(name, "\n")
}

func (g *grapher) write(parts ...string) {
	for _, part := range parts {
		g.out = append(g.out, part...)
	}
}

func (g *grapher) value(w aggregate.Weight, whole uint64) {
	switch g.Value {
	case Percent:
		g.out = appendPercent(g.out, w.Period, whole)
	case Period:
		g.out = strconv.AppendUint(g.out, w.Period, 10)
	case Count:
		g.out = strconv.AppendUint(g.out, w.Samples, 10)
	}
}

func (g *grapher) full() bool { return g.Limit > 0 && g.printed >= g.Limit }

// trunk prints a tree's only branch, which needs no share: it has the row's.
func (g *grapher) trunk(n *aggregate.Node) {
	frames := n.Frames
	if g.skipFirst && len(frames) > 0 {
		frames = frames[1:]
	}
	margin := indent
	for i, f := range frames {
		if i == 0 {
			g.write(indent, "|\n", indent, "---")
			margin += "   "
		} else {
			g.write(margin)
		}
		g.line(f)
		g.printed++
		if g.full() {
			break
		}
	}
	g.printed = 0
	g.branches(n, margin)
}

func (g *grapher) branches(parent *aggregate.Node, margin string) {
	if len(parent.Children) == 0 {
		return
	}
	var rest aggregate.Weight // of the branches that are too light to show
	if g.Style == Fractal {
		rest = parent.Beyond()
		for _, n := range parent.Children {
			rest.Samples, rest.Period = rest.Samples-n.Total.Samples, rest.Period-n.Total.Period
		}
	}
	inner := margin + "|          "
	for i, n := range parent.Children {
		g.write(margin, "|          \n")
		if i == len(parent.Children)-1 && rest.Period == 0 {
			inner = margin + "           "
		}
		g.write(inner[:len(margin)+1], "--")
		g.value(n.Total, g.whole(parent))
		g.write("--")
		g.line(n.Frames[0])
		for _, f := range n.Frames[1:] {
			g.write(inner)
			g.line(f)
		}
		g.branches(n, inner)
		if g.Limit > 0 && i+1 == g.Limit {
			return
		}
	}
	if rest.Period != 0 {
		g.write(margin, " --")
		g.value(rest, g.whole(parent))
		g.write("--[...]\n")
	}
}

type wholeStack struct {
	frames []*stack.Frame
	weight aggregate.Weight
}

func (g *grapher) collect(n *aggregate.Node, above []*stack.Frame, into []wholeStack) []wholeStack {
	above = append(above, n.Frames...)
	if n.Self.Samples > 0 && n.Self.Period >= g.least(n) {
		into = append(into, wholeStack{slices.Clone(above), n.Self})
	}
	for _, child := range n.Children {
		into = g.collect(child, above, into)
	}
	return into
}

// stacks prints each distinct stack in full, the heaviest first.
func (g *grapher) stacks(root *aggregate.Node) {
	all := g.collect(root, nil, nil)
	slices.SortStableFunc(all, func(a, b wholeStack) int { return aggregate.HeavierFirst(a.weight, b.weight) })
	for _, s := range all {
		if g.Style == Flat {
			g.write(indent[1:])
			g.value(s.weight, g.total)
			g.write("\n")
			for _, f := range s.frames {
				g.write(indent, "    ")
				g.line(f)
			}
			g.write("\n")
		} else {
			g.value(s.weight, g.total)
			separator := " "
			for _, f := range s.frames {
				g.write(separator, strings.ReplaceAll(g.name(f), ";", ":"))
				separator = ";"
			}
			g.write("\n")
		}
		g.printed++
		if g.full() {
			return
		}
	}
}
