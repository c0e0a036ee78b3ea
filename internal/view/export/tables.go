package export

import (
	"slices"
	"strconv"
	"sync"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// threadTables is a track with its tables of frames and stacks, which are most of the output.
type threadTables struct {
	track
	functions      []int32          // by row of the frame table
	frames, stacks []byte           // the rows, as JSON
	later          []aggregate.Step // the stacks beyond mostMadeRows
}

// mostMadeRows bounds the text of a stack table that waits to be written.
const mostMadeRows = 1 << 19

// writeThreads makes the tables on all cores, and writes the threads in order.
func (g *gecko) writeThreads(tracks []track) error {
	spare := sync.Pool{New: func() any { return new(threadTables) }}
	jobs := func(yield func(*threadTables) bool) {
		for _, track := range tracks {
			t := spare.Get().(*threadTables)
			*t = threadTables{track, t.functions[:0], t.frames[:0], t.stacks[:0], nil}
			if !yield(t) {
				return
			}
		}
	}
	newWorker := func() func(*threadTables) {
		maker := &tableMaker{gecko: g, rows: make([]int32, len(g.functions))}
		return maker.makeTables
	}
	written := 0
	for t, err := range parallel.Map(jobs, newWorker) {
		if err != nil {
			return err
		}
		g.separate(written)
		g.thread(t)
		written++
		t.later = nil
		spare.Put(t)
	}
	return nil
}

// A tableMaker is one core's scratch. A cell belongs to one thread, so no two write the same of gecko.stacks.
type tableMaker struct {
	*gecko
	trie   aggregate.Trie // its functions are rows of the frame table
	rows   []int32        // by function: that row, plus one
	frames []stack.LocationID
}

func (m *tableMaker) makeTables(t *threadTables) {
	m.trie.Reset()
	for sample := range m.samples.All(t.list) {
		if cell := sample.Cell; m.stacks[cell] == 0 {
			m.stacks[cell] = 1 + m.addStack(t, m.profile.Cells[cell])
		}
	}
	for i, function := range t.functions {
		t.frames = appendFrame(openRow(t.frames, i), i, m.functions[function])
		m.rows[function] = 0
	}
	steps := m.trie.Steps
	if len(steps) > mostMadeRows {
		steps, t.later = steps[:mostMadeRows], steps[mostMadeRows:]
		m.trie = aggregate.Trie{}
	}
	const usualRow = 14 // bytes
	t.stacks = grow.Room(t.stacks, usualRow*len(steps))
	for i, step := range steps {
		t.stacks = appendStack(openRow(t.stacks, i), step)
	}
}

// addStack returns the row of a cell's stack, which follows those of its callers.
func (m *tableMaker) addStack(t *threadTables, cell aggregate.Cell) int32 {
	at := int32(-1)
	m.frames = m.profile.AppendStack(m.frames[:0], cell.Stack)
	for _, location := range slices.Backward(m.frames) {
		function := m.byFrame[location]
		if m.rows[function] == 0 {
			t.functions = append(t.functions, function)
			m.rows[function] = int32(len(t.functions))
		}
		at = m.trie.Step(aggregate.Step{Caller: at, Function: m.rows[function] - 1})
	}
	return at
}

// appendFrame relies on the strings being in the order of the frames.
func appendFrame(row []byte, index int, f aggregate.Function) []byte {
	row = append(strconv.AppendInt(row, int64(index), 10), ",false,0,null,null,null,null,"...)
	return append(strconv.AppendInt(row, int64(f.Kind), 10), ",0]"...)
}

func appendStack(row []byte, step aggregate.Step) []byte {
	if step.Caller < 0 {
		row = append(row, "null"...)
	} else {
		row = strconv.AppendInt(row, int64(step.Caller), 10)
	}
	return append(strconv.AppendInt(append(row, ','), int64(step.Function), 10), ']')
}
