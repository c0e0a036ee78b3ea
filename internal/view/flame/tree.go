package flame

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// The frames that are no code. The page shows the object as their explanation.
var (
	cutMark    = aggregate.Function{Name: "[cut stacks]", Object: "Callers are missing from these", Kind: stack.Command}
	mergedMark = aggregate.Function{Name: "[merged]", Object: "Frames that are too small to see", Kind: stack.Command}
)

// none stands where there is no step, as for the caller of a root.
const none = -1

// tree is the call tree of a page's profile and its baseline.
type tree struct {
	functions []aggregate.Function
	steps     []aggregate.Step
	sides     []*Side   // the profile, and then any baseline
	ends      [][]int32 // by side: the step at which each cell's stack ends
}

func (p *Page) allSides() []*Side {
	if p.Baseline == nil {
		return []*Side{&p.Profile}
	}
	return []*Side{&p.Profile, p.Baseline}
}

// tree returns the whole tree, or nil as soon as that is found too large. It keeps commands
// out of the paths of a comparison, so that a renamed program matches.
func (p *Page) tree(most limits) *tree {
	t := &tree{sides: p.allSides()}
	t.ends = make([][]int32, len(t.sides))
	var paths aggregate.Paths
	const usualSteps = 6 // that a cell adds; room for them spares copies
	paths.Steps = make([]aggregate.Step, 0, min(usualSteps*len(p.Profile.Cells), most.steps))
	for s, side := range t.sides {
		adder := paths.Adder(side.Profile, p.Baseline == nil)
		t.ends[s] = make([]int32, 0, len(side.Cells))
		for done := 0; done < len(side.Cells); done = len(t.ends[s]) {
			for _, cell := range side.Cells[done:min(len(side.Cells), 2*done+most.stacks/2)] {
				t.ends[s] = append(t.ends[s], adder.Add(cell, side.mark(cell.Stack)))
			}
			t.functions = paths.Functions
			t.steps = paths.Steps
			if most.exceededBy(t) {
				return nil
			}
		}
	}
	return t
}

func (s *Side) isCut(id stack.ID) bool { return int(id) < len(s.Cut) && s.Cut[id] }

// mark returns the frame that stands for the missing callers of a stack, or nil if it is whole.
func (s *Side) mark(id stack.ID) *aggregate.Function {
	if s.isCut(id) {
		return &cutMark
	}
	return nil
}

// Samples returns the number of samples.
func (s *Side) Samples() (n uint64) {
	for _, cell := range s.Cells {
		n += cell.Samples
	}
	return n
}

// event returns which of the page's events a cell is of.
func (s *Side) event(cell aggregate.Cell) int {
	return slices.Index(s.Events, s.Contexts[cell.Context].Event)
}

func (t *tree) kind(step int32) stack.Kind { return t.functions[t.steps[step].Function].Kind }
