package flame

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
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

// totals returns, for each event of each side, the weight of the stacks that have each function.
func (t *tree) totals() (all [][]aggregate.Weight) {
	for s, side := range t.sides {
		first := len(all)
		for range side.Events {
			all = append(all, make([]aggregate.Weight, len(t.functions)))
		}
		counted := make([]int, len(t.functions)) // for how many cells, so that recursion counts once
		for i, cell := range side.Cells {
			totals := all[first+side.event(cell)]
			for step := t.ends[s][i]; step != none; step = t.steps[step].Caller {
				if f := t.steps[step].Function; counted[f] <= i {
					counted[f] = i + 1
					totals[f].Samples += cell.Samples
					totals[f].Period += cell.Period
				}
			}
		}
	}
	return all
}

// shares returns each step's share of an event's period, summed over the events and sides.
func (t *tree) shares() []float32 {
	shares := make([]float32, len(t.steps))
	for s, side := range t.sides {
		wholes := make([]uint64, len(side.Events))
		for _, cell := range side.Cells {
			wholes[side.event(cell)] += cell.Period
		}
		for i, cell := range side.Cells {
			shares[t.ends[s][i]] += float32(cell.Period) / float32(max(1, wholes[side.event(cell)]))
		}
	}
	for step := len(t.steps) - 1; step >= 0; step-- {
		if caller := t.steps[step].Caller; caller != none {
			shares[caller] += shares[step]
		}
	}
	return shares
}

// merge replaces the smallest frames of each stack with a mark, and returns a note that says so.
// The sampled function stays above the mark, so that it keeps its own weight.
func (t *tree) merge(most limits) string {
	t.functions = append(t.functions, mergedMark)
	shares := t.shares()
	const smallest = 1e-5
	for least := smallest; ; least *= 10 {
		m := merger{from: t, shares: shares, least: float32(least), index: map[aggregate.Step]int32{}}
		if least < 1 {
			m.room = most.stacks
		}
		if m.run() {
			t.steps = m.steps
			t.ends = m.ends
			return fmt.Sprintf("To keep this page small, callers below %.3g%% of the recording are shown as %s. "+
				"Self and the recording's totals are exact. Within a zoom, a range or a thread, a total with ≥ "+
				"lacks the merged frames, as do the lists of calls.", 100*least, mergedMark.Name)
		}
	}
}

// A merger makes a tree without the frames below some share.
type merger struct {
	from   *tree
	shares []float32
	least  float32
	room   int // for steps; 0 for any number

	steps []aggregate.Step
	ends  [][]int32
	index map[aggregate.Step]int32
}

// run reports whether the new tree has room.
func (m *merger) run() bool {
	for _, ends := range m.from.ends {
		moved := make([]int32, len(ends))
		kept := map[int32]int32{none: none}
		for i, end := range ends {
			moved[i] = m.move(end, kept)
			if m.room > 0 && len(m.steps) > m.room {
				return false
			}
		}
		m.ends = append(m.ends, moved)
	}
	return true
}

// move returns the new step for the end of a stack.
func (m *merger) move(end int32, kept map[int32]int32) int32 {
	t := m.from
	holder := end
	for t.kind(holder) == stack.Inlined {
		holder = t.steps[holder].Caller
	}
	if m.shares[holder] >= m.least {
		return m.keep(end, kept)
	}
	large := t.steps[holder].Caller
	for large != none && m.shares[large] < m.least && t.kind(large) != stack.Command {
		large = t.steps[large].Caller
	}
	at := m.keep(large, kept)
	if large != t.steps[holder].Caller {
		at = m.add(at, int32(len(t.functions)-1))
	}
	at = m.add(at, t.steps[holder].Function)
	if end != holder {
		at = m.add(at, t.steps[end].Function)
	}
	return at
}

// keep copies a step with all its callers.
func (m *merger) keep(step int32, kept map[int32]int32) int32 {
	moved, ok := kept[step]
	if !ok {
		old := m.from.steps[step]
		moved = m.add(m.keep(old.Caller, kept), old.Function)
		kept[step] = moved
	}
	return moved
}

func (m *merger) add(caller, function int32) int32 {
	step := aggregate.Step{Caller: caller, Function: function}
	id, ok := m.index[step]
	if !ok {
		id = int32(len(m.steps))
		m.index[step] = id
		m.steps = append(m.steps, step)
	}
	return id
}
