package flame

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// limits bound the size of a page, and the time that it takes to open.
type limits struct {
	steps  int // of a tree that is kept whole
	stacks int // likewise; also the steps of one that is merged
}

var pageLimits = limits{steps: 1_000_000, stacks: 200_000}

func (l limits) exceededBy(t *tree) bool {
	if len(t.steps) > l.steps {
		return true
	}
	stacks := 0
	seen := make([]bool, len(t.steps))
	for _, ends := range t.ends {
		for _, end := range ends {
			if !seen[end] {
				seen[end] = true
				stacks++
			}
		}
	}
	return stacks > l.stacks
}

// merged returns a tree in which a mark replaces the smallest frames of each stack, and a note that
// says so. The sampled function stays above the mark, so that it keeps its own weight.
func (s *stacks) merged(most limits) (*tree, string) {
	const smallest = 1e-4 // a tenth of a pixel
	mark := s.number(mergedMark)
	large := s.trunk(smallest)
	for least := smallest; ; least *= 10 {
		m := merger{stacks: s, trunk: large, least: float32(least), mark: mark}
		if least < 1 {
			m.room = most.stacks
		}
		if m.run() {
			return &m.made, fmt.Sprintf("To keep this page small, callers below %.3g%% of the recording are shown as %s. "+
				"Self and the recording's totals are exact. Within a zoom, a range or a thread, a total with ≥ "+
				"lacks the merged frames, as do the lists of calls.", 100*least, mergedMark.Name)
		}
	}
}

// A merger makes a tree without the frames below some share.
type merger struct {
	stacks *stacks
	trunk  *trunk
	least  float32
	mark   int32
	room   int // for steps; 0 for any number

	made  tree
	index pairs.Table
	kept  []int32 // by step of the trunk: the new step for it, or else for its nearest caller that is kept
	depth []int32 // likewise: how many frames lead to that, itself included
}

// run reports whether the new tree has room.
func (m *merger) run() bool {
	m.made = tree{functions: m.stacks.functions, sides: m.stacks.sides}
	for i, step := range m.trunk.steps {
		at, depth := m.base(step.Caller)
		if m.trunk.shares[i] >= m.least || m.trunk.kind(int32(i)) == stack.Command {
			at = m.add(at, step.Function)
			depth++
		}
		m.kept = append(m.kept, at)
		m.depth = append(m.depth, depth)
	}
	var path []int32
	for s, side := range m.stacks.numbered {
		ends := make([]int32, len(side.Cells))
		for i, cell := range side.Cells {
			at, depth := m.base(m.trunk.ends[s][i])
			path = side.path(path, cell)
			ends[i] = m.finish(at, path[depth:])
			if m.room > 0 && len(m.made.steps) > m.room {
				return false
			}
		}
		m.made.ends = append(m.made.ends, ends)
	}
	return true
}

func (m *merger) base(step int32) (at, depth int32) {
	if step == none {
		return none, 0
	}
	return m.kept[step], m.depth[step]
}

// finish adds what is kept of a stack's small frames: the function that holds the sampled
// code, and the one that was inlined there.
func (m *merger) finish(at int32, small []int32) int32 {
	last := len(small) - 1
	holder := last
	for holder >= 0 && m.stacks.functions[small[holder]].Kind == stack.Inlined {
		holder--
	}
	if holder > 0 {
		at = m.add(at, m.mark)
	}
	if holder >= 0 {
		at = m.add(at, small[holder])
	}
	if holder < last {
		at = m.add(at, small[last])
	}
	return at
}

func (m *merger) add(caller, function int32) int32 {
	id := m.index.Number(caller, function, int32(len(m.made.steps)))
	if int(id) == len(m.made.steps) {
		m.made.steps = append(m.made.steps, aggregate.Step{Caller: caller, Function: function})
	}
	return id
}
