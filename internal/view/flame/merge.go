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

// A cutoff says which frames to merge.
type cutoff struct {
	frame float32 // the least share of a frame that is kept
	self  float32 // the least Self of a sampled function that is kept above the mark
}

// cutoffs are tried in turn. None merges a frame that is over a pixel or two wide.
var cutoffs = [...]cutoff{{1e-4, 0}, {1e-3, 0}, {1e-4, 1e-3}, {1e-3, 1e-3}, {1e-3, 1e-2}}

func (c cutoff) note() string {
	note := fmt.Sprintf("To keep this page small, frames below %.2g%% of the recording are shown as %s",
		100*c.frame, mergedMark.Name)
	if c.self > 0 {
		note += fmt.Sprintf(", as are functions with a Self below %.2g%% in the inverted graph", 100*c.self)
	}
	return note + ". The table is exact for the whole recording. " +
		"For a part of it, a figure with ≥ lacks the merged frames, as do the lists of calls."
}

// merged returns a tree in which a mark replaces the smallest frames of each stack, the totals from
// before that, and a note. If there is room, the sampled function stays above the mark.
func (s *stacks) merged(most limits) (*tree, [][]total, string) {
	mark := s.number(mergedMark)
	large := s.trunk(cutoffs[0].frame)
	totals := s.totals()
	selves := selfShares(totals)
	for i := 0; ; i++ {
		m := merger{stacks: s, trunk: large, selves: selves, cutoff: cutoffs[i], mark: mark}
		if i < len(cutoffs)-1 {
			m.room = most.stacks
		}
		if m.run() {
			return &m.made, totals, m.cutoff.note()
		}
	}
}

// selfShares returns each function's largest Self in any event or side.
func selfShares(all [][]total) []float32 {
	shares := make([]float32, len(all[0]))
	for _, totals := range all {
		var whole uint64
		for _, t := range totals {
			whole += t.held.Period
		}
		for f, t := range totals {
			shares[f] = max(shares[f], float32(t.held.Period)/float32(max(1, whole)))
		}
	}
	return shares
}

// A merger makes a tree without the frames below a cutoff.
type merger struct {
	stacks *stacks
	trunk  *trunk
	selves []float32
	cutoff cutoff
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
		if m.trunk.shares[i] >= m.cutoff.frame || m.trunk.kind(int32(i)) == stack.Command {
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
	holder := m.stacks.holder(small)
	if holder >= 0 && m.selves[small[holder]] < m.cutoff.self {
		return m.add(at, m.mark)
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
