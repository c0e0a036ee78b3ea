package live

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
)

const (
	// decay is what a refresh leaves of each weight, as in perf.
	decay = 7.0 / 8
	// unit is the parts in which a snapshot counts one event. What has decayed below a part of a sample is gone.
	unit = 256
	// framesPerCell bounds the average depth of a full window's stacks.
	framesPerCell = 32
)

// A window is the recent samples, weighted by their age.
type window struct {
	room    int // for cells
	cells   map[cell]weight
	frames  int
	evicted map[int]weight // by event: the cells that there was no room for
}

// A cell names its thread by value, so that it keeps no address space alive.
type cell struct {
	origin
	stack stack.ID
}

type origin struct {
	event             int
	pid, tid, cpu     int32
	comm, processComm string
}

type weight struct{ samples, period float64 }

func (w weight) plus(other weight) weight {
	return weight{w.samples + other.samples, w.period + other.period}
}
func (w weight) whole() aggregate.Weight {
	return aggregate.Weight{Samples: uint64(math.Ceil(w.samples)), Period: uint64(math.Round(w.period * unit))}
}

func newWindow(room int) window {
	return window{room: room, cells: map[cell]weight{}, evicted: map[int]weight{}}
}

func (w *window) add(c cell, depth int, period uint64) {
	was, known := w.cells[c]
	if w.cells[c] = was.plus(weight{1, float64(period)}); !known {
		w.frames += depth
	}
}

func (w *window) overfull() bool { return len(w.cells) > 2*w.room || w.frames > 2*w.room*framesPerCell }

// age multiplies all weights.
func (w *window) age(factor float64) {
	age(w.cells, factor)
	age(w.evicted, factor)
}

func age[K comparable](weights map[K]weight, factor float64) {
	for key, w := range weights {
		if w = (weight{w.samples * factor, w.period * factor}); w.samples*unit < 1 {
			delete(weights, key)
		} else {
			weights[key] = w
		}
	}
}

// compact evicts the lightest cells that there is no room for, and returns a table of
// only the others' stacks.
func (w *window) compact(stacks *stack.Table) *stack.Table {
	type entry struct {
		cell
		weight
	}
	entries := make([]entry, 0, len(w.cells))
	for c, weight := range w.cells {
		entries = append(entries, entry{c, weight})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.samples, a.samples) })
	var ids []stack.ID
	w.frames = 0
	for _, e := range entries {
		if len(ids) < w.room && w.frames < w.room*framesPerCell {
			ids, w.frames = append(ids, e.stack), w.frames+len(stacks.Stack(e.stack))
		} else {
			w.evicted[e.event] = w.evicted[e.event].plus(e.weight)
		}
	}
	stacks, ids = stacks.Subset(ids)
	w.cells = make(map[cell]weight, len(ids))
	for i, id := range ids {
		w.cells[cell{entries[i].origin, id}] = entries[i].weight
	}
	return stacks
}

// tally returns the cells, with a table of their own.
func (w *window) tally(stacks *stack.Table) (*aggregate.Tally, *stack.Table) {
	t, contexts, threads := new(aggregate.Tally), map[origin]int32{}, map[origin]*machine.Thread{}
	var ids []stack.ID
	for c, weight := range w.cells {
		context, known := contexts[c.origin]
		if !known {
			task := c.origin
			if task.event, task.cpu = 0, 0; threads[task] == nil {
				threads[task] = &machine.Thread{PID: c.pid, TID: c.tid, Comm: c.comm, Process: &machine.Thread{PID: c.pid, TID: c.pid, Comm: c.processComm}}
			}
			context = int32(len(t.Contexts))
			contexts[c.origin], t.Contexts = context, append(t.Contexts, aggregate.Context{Event: c.event, Comm: c.comm, Thread: threads[task], CPU: c.cpu})
		}
		t.Cells, ids = append(t.Cells, aggregate.Cell{Context: context, Weight: weight.whole()}), append(ids, c.stack)
	}
	stacks, ids = stacks.Subset(ids)
	for i, id := range ids {
		t.Cells[i].Stack = id
	}
	return t, stacks
}

// Other names the row of the samples whose stacks there was no room for.
const Other = "[other]"

// withEvicted returns p with a row for the evicted cells, so that the others' shares stay true.
func (w *window) withEvicted(p aggregate.Profile) *aggregate.Profile {
	const id = math.MaxUint32
	thread, stacks, other := &machine.Thread{PID: -1, TID: -1, Comm: Other}, p.Stacks, []stack.LocationID{stack.LocationID(len(p.Frames))}
	thread.Process = thread
	p.Frames = append(p.Frames, stack.Frame{Object: Other, Symbol: Other, Mode: unknownMode})
	p.Stacks = func(of stack.ID) []stack.LocationID {
		if of == id {
			return other
		}
		return stacks(of)
	}
	for _, event := range slices.Sorted(maps.Keys(w.evicted)) {
		p.Cells = append(p.Cells, aggregate.Cell{Context: int32(len(p.Contexts)), Stack: id, Weight: w.evicted[event].whole()})
		p.Contexts = append(p.Contexts, aggregate.Context{Event: event, Comm: Other, Thread: thread, CPU: -1})
	}
	return &p
}

// unknownMode is shown as [?].
const unknownMode = 7
