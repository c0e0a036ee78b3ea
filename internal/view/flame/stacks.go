package flame

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// stacks reads a page's stacks as functions, without making the tree of them all.
type stacks struct {
	functions []aggregate.Function
	index     map[aggregate.Function]int32
	sides     []*Side
	numbered  []numberedSide
}

type numberedSide struct {
	*Side
	byFrame  []int32
	commands []int32 // by context; nil if paths do not start at them
	cut      int32
	wholes   []uint64 // by event: its period
}

func (p *Page) stacks() *stacks {
	s := &stacks{index: map[aggregate.Function]int32{}, sides: p.allSides()}
	for _, side := range s.sides {
		functions, classes := side.Functions()
		ids := make([]int32, len(functions))
		for i, f := range functions {
			ids[i] = s.number(f)
		}
		n := numberedSide{Side: side, byFrame: make([]int32, len(classes)), wholes: make([]uint64, len(side.Events))}
		for frame, class := range classes {
			n.byFrame[frame] = ids[class]
		}
		if p.Baseline == nil {
			for _, c := range side.Contexts {
				n.commands = append(n.commands, s.number(aggregate.Function{Name: c.Comm, Kind: stack.Command}))
			}
		}
		if slices.Contains(side.Cut, true) {
			n.cut = s.number(cutMark)
		}
		for _, cell := range side.Cells {
			n.wholes[side.event(cell)] += cell.Period
		}
		s.numbered = append(s.numbered, n)
	}
	return s
}

func (s *stacks) number(f aggregate.Function) int32 {
	id, ok := s.index[f]
	if !ok {
		id = int32(len(s.functions))
		s.index[f] = id
		s.functions = append(s.functions, f)
	}
	return id
}

// path reuses a buffer for a cell's functions, the outermost first.
func (n *numberedSide) path(buffer []int32, cell aggregate.Cell) []int32 {
	path := buffer[:0]
	if n.commands != nil {
		path = append(path, n.commands[cell.Context])
	}
	if n.isCut(cell.Stack) {
		path = append(path, n.cut)
	}
	for _, frame := range slices.Backward(n.Stacks(cell.Stack)) {
		path = append(path, n.byFrame[frame])
	}
	return path
}

// at returns one function of a cell's path, or none beyond its end.
func (n *numberedSide) at(cell aggregate.Cell, depth int) int32 {
	if n.commands != nil {
		if depth == 0 {
			return n.commands[cell.Context]
		}
		depth--
	}
	if n.isCut(cell.Stack) {
		if depth == 0 {
			return n.cut
		}
		depth--
	}
	frames := n.Stacks(cell.Stack)
	if depth >= len(frames) {
		return none
	}
	return n.byFrame[frames[len(frames)-1-depth]]
}

// A total is the weight of one function in a whole recording.
type total struct {
	anywhere  aggregate.Weight // of the stacks that have it
	held      aggregate.Weight // in its code, with what was inlined there
	innermost aggregate.Weight // in its code, without that
}

// totals returns the total of each function, for each event of each side.
func (s *stacks) totals() (all [][]total) {
	var path []int32
	for _, side := range s.numbered {
		first := len(all)
		for range side.Events {
			all = append(all, make([]total, len(s.functions)))
		}
		counted := make([]int, len(s.functions)) // for how many cells, so that recursion counts once
		for i, cell := range side.Cells {
			totals := all[first+side.event(cell)]
			path = side.path(path, cell)
			add(&totals[path[s.holder(path)]].held, cell.Weight)
			add(&totals[path[len(path)-1]].innermost, cell.Weight)
			for _, f := range path {
				if counted[f] <= i {
					counted[f] = i + 1
					add(&totals[f].anywhere, cell.Weight)
				}
			}
		}
	}
	return all
}

// holder returns the index of a path's last function that was not inlined, or -1.
func (s *stacks) holder(path []int32) int {
	i := len(path) - 1
	for i >= 0 && s.functions[path[i]].Kind == stack.Inlined {
		i--
	}
	return i
}

func add(sum *aggregate.Weight, w aggregate.Weight) {
	sum.Samples += w.Samples
	sum.Period += w.Period
}

// A trunk is the large frames of a tree. Each stack ends at the deepest that it has, or at none.
type trunk struct {
	tree
	shares []float32 // by step: of an event's period, summed over the events and sides
}

// A climber is a cell whose frames have all been large so far.
type climber struct {
	side, cell int32
	next       int32 // its candidate in the row that is being made
}

type candidate struct {
	aggregate.Step
	share float32
	id    int32 // in the trunk, or none
}

// trunk returns the frames that have at least some share, and the marks. It goes row by row,
// so that nothing is made above a small frame.
func (s *stacks) trunk(least float32) *trunk {
	t := &trunk{tree: tree{functions: s.functions, sides: s.sides}}
	var climbers []climber
	for i, side := range s.sides {
		t.ends = append(t.ends, slices.Repeat([]int32{none}, len(side.Cells)))
		climbers = slices.Grow(climbers, len(side.Cells))
		for cell := range int32(len(side.Cells)) {
			climbers = append(climbers, climber{side: int32(i), cell: cell})
		}
	}
	var row []candidate
	for depth := 0; len(climbers) > 0; depth++ {
		row = s.candidates(row[:0], climbers, t.ends, depth)
		for i := range row {
			if c := &row[i]; c.share >= least || s.functions[c.Function].Kind == stack.Command {
				c.id = int32(len(t.steps))
				t.steps = append(t.steps, c.Step)
				t.shares = append(t.shares, c.share)
			}
		}
		climbers = slices.DeleteFunc(climbers, func(c climber) bool { return c.next == none || row[c.next].id == none })
		for _, c := range climbers {
			t.ends[c.side][c.cell] = row[c.next].id
		}
	}
	return t
}

// candidates appends the frames of one row, and tells each climber which is its next.
func (s *stacks) candidates(row []candidate, climbers []climber, ends [][]int32, depth int) []candidate {
	var index pairs.Table
	for i := range climbers {
		c := &climbers[i]
		side := &s.numbered[c.side]
		cell := side.Cells[c.cell]
		step := aggregate.Step{Caller: ends[c.side][c.cell], Function: side.at(cell, depth)}
		if step.Function == none {
			c.next = none
			continue
		}
		c.next = index.Number(step.Caller, step.Function, int32(len(row)))
		if int(c.next) == len(row) {
			row = append(row, candidate{Step: step, id: none})
		}
		row[c.next].share += float32(cell.Period) / float32(max(1, side.wholes[side.event(cell)]))
	}
	return row
}
