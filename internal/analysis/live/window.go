package live

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

const (
	// decay is what a refresh leaves of each weight, as in perf.
	decay = 7.0 / 8
	// A snapshot counts each event in this many parts. What has decayed below a part of a sample is gone.
	parts = 256
	// framesPerCell bounds the average depth of a full window's stacks.
	framesPerCell = 32
)

// A window is the recent samples, weighted by their age.
type window struct {
	room   int // for cells
	cells  map[cell]weight
	frames int

	stacks    *stack.Table
	locations *stack.Locations // the window's own numbering, which outlasts the engine's
	evicted   map[int]weight   // by event: the cells that there was no room for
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
	unit              unit.Unit
	wait              bool
	labels            label.Set
}

type weight struct{ samples, period float64 }

func (w weight) plus(other weight) weight {
	return weight{w.samples + other.samples, w.period + other.period}
}
func (w weight) whole() aggregate.Weight {
	return aggregate.Weight{Samples: uint64(math.Ceil(w.samples)), Period: uint64(math.Round(w.period * parts))}
}

func newWindow(room int) window {
	return window{
		room: room, cells: map[cell]weight{}, evicted: map[int]weight{},
		stacks: new(stack.Table), locations: new(stack.Locations),
	}
}

func (w *window) add(c cell, depth int, period uint64) {
	was, known := w.cells[c]
	w.cells[c] = was.plus(weight{1, float64(period)})
	if !known {
		w.frames += depth
	}
}

func (w *window) overfull() bool {
	return len(w.cells) > 2*w.room || w.frames > 2*w.room*framesPerCell
}

// age multiplies all weights.
func (w *window) age(factor float64) {
	age(w.cells, factor)
	age(w.evicted, factor)
}

func age[K comparable](weights map[K]weight, factor float64) {
	for key, w := range weights {
		if w = (weight{w.samples * factor, w.period * factor}); w.samples*parts < 1 {
			delete(weights, key)
		} else {
			weights[key] = w
		}
	}
}

// compact evicts the lightest cells that there is no room for, and keeps only the others' stacks.
// It numbers stacks and locations anew.
func (w *window) compact() {
	type entry struct {
		cell
		weight
	}
	entries := make([]entry, 0, len(w.cells))
	for c, weight := range w.cells {
		entries = append(entries, entry{c, weight})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.samples, a.samples) })

	oldStacks, oldLocations := w.stacks, w.locations.All()
	w.stacks, w.locations = new(stack.Table), new(stack.Locations)
	w.cells, w.frames = make(map[cell]weight, min(len(entries), w.room)), 0
	move := translator{to: w.locations}
	for _, e := range entries {
		if len(w.cells) >= w.room || w.frames >= w.room*framesPerCell {
			w.evicted[e.event] = w.evicted[e.event].plus(e.weight)
			continue
		}
		frames := move.stack(oldStacks.Stack(e.stack), oldLocations)
		w.cells[cell{e.origin, w.stacks.Intern(frames)}] = e.weight
		w.frames += len(frames)
	}
}

// A translator takes stacks from one numbering of locations to another.
type translator struct {
	to      *stack.Locations
	known   []bool // by the old id
	ids     []stack.LocationID
	scratch []stack.LocationID
}

// stack returns frames that are valid until the next call.
func (t *translator) stack(frames []stack.LocationID, from []stack.Location) []stack.LocationID {
	if more := len(from) - len(t.ids); more > 0 {
		t.known = append(t.known, make([]bool, more)...)
		t.ids = append(t.ids, make([]stack.LocationID, more)...)
	}
	t.scratch = t.scratch[:0]
	for _, id := range frames {
		if !t.known[id] {
			t.ids[id], _ = t.to.Intern(from[id])
			t.known[id] = true
		}
		t.scratch = append(t.scratch, t.ids[id])
	}
	return t.scratch
}

// snapshot returns the cells, with stacks and locations that later samples leave alone.
func (w *window) snapshot() (*aggregate.Tally, *stack.Table, []stack.Location) {
	tally, stacks := new(aggregate.Tally), new(stack.Table)
	contexts, threads := map[origin]int32{}, map[origin]*machine.Thread{}
	for c, weight := range w.cells {
		context, known := contexts[c.origin]
		if !known {
			context = int32(len(tally.Contexts))
			contexts[c.origin] = context
			tally.Contexts = append(tally.Contexts, c.context(threads))
		}
		id := stacks.Intern(w.stacks.Stack(c.stack))
		tally.Cells = append(tally.Cells, aggregate.Cell{Context: context, Stack: id, Weight: weight.whole()})
	}
	return tally, stacks, w.locations.All()
}

// context makes up a thread for an origin, unless threads has one.
func (o origin) context(threads map[origin]*machine.Thread) aggregate.Context {
	key := origin{pid: o.pid, tid: o.tid, comm: o.comm, processComm: o.processComm}
	if threads[key] == nil {
		process := &machine.Thread{PID: o.pid, TID: o.pid, Comm: o.processComm}
		threads[key] = &machine.Thread{PID: o.pid, TID: o.tid, Comm: o.comm, Process: process}
	}
	return aggregate.Context{Event: o.event, Unit: o.unit, Wait: o.wait, Comm: o.comm, Thread: threads[key], CPU: o.cpu, Labels: o.labels}
}

// Other names the row of the samples whose stacks there was no room for.
const Other = "[other]"

// withEvicted returns p with a row for the evicted cells, so that the others' shares stay true.
func (w *window) withEvicted(p aggregate.Profile) *aggregate.Profile {
	const id = math.MaxUint32
	thread := &machine.Thread{PID: -1, TID: -1, Comm: Other}
	thread.Process = thread
	stacks := p.Stacks
	other := []stack.LocationID{stack.LocationID(len(p.Frames))}
	p.Frames = append(p.Frames, stack.Frame{Object: Other, Symbol: Other, Mode: unknownMode})
	p.ReplaceStacks(func(of stack.ID) []stack.LocationID {
		if of == id {
			return other
		}
		return stacks(of)
	})
	for _, event := range slices.Sorted(maps.Keys(w.evicted)) {
		p.Cells = append(p.Cells, aggregate.Cell{Context: int32(len(p.Contexts)), Stack: id, Weight: w.evicted[event].whole()})
		p.Contexts = append(p.Contexts, aggregate.Context{Event: event, Comm: Other, Thread: thread, CPU: -1})
	}
	return &p
}

// unknownMode is shown as [?].
const unknownMode = 7
