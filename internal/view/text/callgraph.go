package text

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Style is a way to print call trees.
type Style uint8

// The styles of --call-graph.
const (
	Graph   Style = iota // a tree, with shares of the whole profile
	Fractal              // a tree, with shares of the branch above
	Flat                 // each stack, a frame a line
	Folded               // each stack on one line
	None
)

// Value is what is printed beside a branch.
type Value uint8

// The values of --call-graph.
const (
	Percent Value = iota
	Period
	Count
)

// Order is the direction in which call trees grow.
type Order uint8

// The orders of --call-graph. The default follows --children.
const (
	DefaultOrder Order = iota
	Caller
	Callee
)

// CallGraph holds the settings of --call-graph.
type CallGraph struct {
	Style     Style
	Threshold float64 // in percent: lighter branches are left out
	Limit     int     // of the lines or stacks under one row; 0 for none
	Order     Order
	ByAddress bool
	ByLine    bool
	Value     Value
}

// FrameName returns what a tree calls a frame.
func (g *CallGraph) FrameName(f *stack.Frame) string {
	switch {
	case g.ByLine && f.File != "":
		return fmt.Sprintf("%s %s:%d", f.Name(), path.Base(f.File), f.Line)
	case (g.ByAddress || g.ByLine) && f.Symbol != "":
		return fmt.Sprintf("%s +%#x", f.Name(), f.Address-f.Start)
	}
	return f.Name()
}

// Set applies a comma-separated list of settings, as --call-graph takes them.
func (g *CallGraph) Set(list string) error {
	numbers := 0
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		word = strings.TrimSpace(word)
		if word == "" || g.setWord(word) {
			continue
		}
		if word == "branch" {
			return fmt.Errorf("%q is a call graph setting of perf that sideband does not have", word)
		}
		var err error
		if numbers++; numbers == 1 {
			g.Threshold, err = strconv.ParseFloat(word, 64)
		} else {
			g.Limit, err = strconv.Atoi(word)
		}
		if err != nil || numbers > 2 || !(g.Threshold >= 0 && g.Threshold <= 100) || g.Limit < 0 {
			return fmt.Errorf("%q is not a style (graph, fractal, flat, folded, none), a threshold in percent, a limit, "+
				"an order (caller, callee), a key (function, address, srcline) or a value (percent, period, count)", word)
		}
	}
	return nil
}

func (g *CallGraph) setWord(word string) bool {
	if i := slices.Index([]string{"graph", "fractal", "flat", "folded", "none"}, word); i >= 0 {
		g.Style = Style(i)
	} else if i := slices.Index([]string{"percent", "period", "count"}, word); i >= 0 {
		g.Value = Value(i)
	} else if i := slices.Index([]string{"caller", "callee"}, word); i >= 0 {
		g.Order = Caller + Order(i)
	} else if word == "function" || word == "address" || word == "srcline" {
		g.ByAddress, g.ByLine = word == "address", word == "srcline"
	} else {
		return false
	}
	return true
}
