package flame

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/pairs"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// data is what web/profile.js reads.
type data struct {
	Title    string   `json:"title"`
	Facts    []string `json:"facts"`
	Account  Account  `json:"account"`
	Caveat   string   `json:"caveat"`
	Note     string   `json:"note"` // says what was merged
	Events   []Event  `json:"events"`
	Compared []string `json:"compared"` // the old and the new file, or null

	Threads   []string `json:"threads"`
	ProcessOf []int    `json:"processOf"` // by thread
	Processes []string `json:"processes"`
	Commands  []string `json:"commands"` // by process

	// By function.
	Names   []string `json:"names"`
	Objects []string `json:"objects"`
	Classes varints  `json:"classes"`
	// Only if frames were merged: for each event, and then again for the baseline, the samples
	// and the period of each part of a total.
	Totals []varints `json:"totals"`

	// The functions that stand for missing callers and for merged frames, or null.
	Cut    *int `json:"cut"`
	Merged *int `json:"merged"`

	// Their number, and then each but the root, which is step 0: twice its function, plus one
	// if the distance back to its caller follows. Most callers are the step before.
	Steps  varints `json:"-"`
	Cells  varints `json:"-"`      // step, event and thread
	States varints `json:"states"` // by cell; only for wall-clock time
	Wall   bool    `json:"wall"`
	// For each slice of time, and then for the baseline: a count, and so many of cell, samples and period.
	Hits       varints `json:"-"`
	Slices     int     `json:"slices"`
	SliceWidth uint64  `json:"sliceWidth"` // nanoseconds; 0 if the samples have no times

	threads, processes map[string]int
	functions          []aggregate.Function
	kinds              map[cellKind]int32
	cells              pairs.Table // by step and kind
	cellCount          int32
}

// A cellKind is what tells a page's cells apart, other than their steps.
type cellKind struct{ event, thread, state int32 }

// varints are unsigned LEB128 numbers, which JSON holds as base64.
type varints []byte

func (v *varints) add(values ...uint64) {
	for _, value := range values {
		*v = binary.AppendUvarint(*v, value)
	}
}

func (p *Page) data(most limits) *data {
	d := &data{
		Title: p.Title, Facts: p.Facts, Account: p.Account, Caveat: p.Caveat, Events: p.Events, Wall: p.Wall,
		threads: map[string]int{}, processes: map[string]int{}, kinds: map[cellKind]int32{},
	}
	t := p.tree(most)
	if t == nil {
		var totals [][]total
		t, totals, d.Note = p.stacks().merged(most)
		d.addTotals(totals)
	}
	d.addSteps(t.steps)
	d.addFunctions(t.functions)
	ends := t.ends // The rest of the tree can now be collected.
	comparing := p.Baseline != nil
	d.addTimeline(p.Timeline, d.addCells(&p.Profile, ends[0], comparing))
	if comparing {
		d.Compared = []string{safe.Text(p.Baseline.Name), safe.Text(p.Profile.Name)}
		var whole aggregate.Timeline
		for i, cell := range d.addCells(p.Baseline, ends[1], true) {
			whole.Add(cell, 0, p.Baseline.Cells[i].Weight)
		}
		d.addSlice(whole.Hits)
	}
	return d
}

func (d *data) addTotals(all [][]total) {
	for _, totals := range all {
		var v varints
		for _, t := range totals {
			for _, w := range []aggregate.Weight{t.anywhere, t.held, t.innermost} {
				v.add(w.Samples, w.Period)
			}
		}
		d.Totals = append(d.Totals, v)
	}
}

func (d *data) addFunctions(functions []aggregate.Function) {
	d.functions = functions
	for i, f := range functions {
		d.Names = append(d.Names, safe.Text(f.Name))
		d.Objects = append(d.Objects, safe.Text(f.Object))
		d.Classes.add(uint64(f.Kind))
		switch f {
		case cutMark:
			d.Cut = new(i)
		case mergedMark:
			d.Merged = new(i)
		}
	}
}

func (d *data) addSteps(steps []aggregate.Step) {
	d.Steps = slices.Grow(d.Steps, 3*len(steps))
	d.Steps.add(uint64(len(steps) + 1))
	for i, step := range steps {
		if distance := uint64(i - int(step.Caller)); distance == 1 {
			d.Steps.add(2 * uint64(step.Function))
		} else {
			d.Steps.add(2*uint64(step.Function)+1, distance)
		}
	}
}

// addCells returns the page's cell for each of a profile's, given the steps at which those
// end. Cells that differ only in their addresses share one.
func (d *data) addCells(side *Side, ends []int32, comparing bool) []int32 {
	kinds := make([]cellKind, len(side.Contexts))
	numbers := slices.Repeat([]int32{none}, len(side.Contexts)) // of those kinds
	cells := make([]int32, len(side.Cells))
	for i, cell := range side.Cells {
		kind := &kinds[cell.Context]
		if numbers[cell.Context] == none {
			*kind, numbers[cell.Context] = d.kind(side, cell, comparing)
		}
		cells[i] = d.cells.Number(ends[i], numbers[cell.Context], d.cellCount)
		if cells[i] != d.cellCount {
			continue
		}
		d.cellCount++
		d.Cells.add(uint64(ends[i]+1), uint64(kind.event), uint64(kind.thread))
		if d.Wall {
			d.States.add(uint64(kind.state))
		}
	}
	return cells
}

// kind returns the kind of a cell, which follows from its context, and the number of that kind.
func (d *data) kind(side *Side, cell aggregate.Cell, comparing bool) (cellKind, int32) {
	context := &side.Contexts[cell.Context]
	kind := cellKind{event: int32(side.event(cell)), thread: d.thread(context, comparing)}
	if d.Wall {
		kind.state = int32(stateOf(context))
	}
	if _, ok := d.kinds[kind]; !ok {
		d.kinds[kind] = int32(len(d.kinds))
	}
	return kind, d.kinds[kind]
}

// thread numbers a context's thread. Two runs have no thread in common, so a comparison goes by command.
func (d *data) thread(c *aggregate.Context, byCommand bool) int32 {
	name := safe.Text(c.Comm)
	var process, command string
	if !byCommand {
		name = fmt.Sprintf("%s %d", safe.Text(c.Thread.Comm), c.Thread.TID)
		command = safe.Text(cmp.Or(c.Thread.Process, c.Thread).Comm)
		process = fmt.Sprintf("%s %d", command, c.Thread.PID)
	}
	if _, ok := d.processes[process]; !ok {
		d.processes[process] = len(d.Processes)
		d.Processes = append(d.Processes, process)
		d.Commands = append(d.Commands, command)
	}
	if _, ok := d.threads[name]; !ok {
		d.threads[name] = len(d.Threads)
		d.Threads = append(d.Threads, name)
		d.ProcessOf = append(d.ProcessOf, d.processes[process])
	}
	return int32(d.threads[name])
}

func (d *data) addTimeline(t *aggregate.Timeline, cells []int32) {
	t.Renumber(cells)
	d.Slices = t.Slices()
	if t.Timed {
		d.SliceWidth = t.Width
	}
	hits := t.Hits
	slices.SortFunc(hits, func(a, b aggregate.Hit) int { return cmp.Compare(a.Slice, b.Slice) })
	d.Hits = slices.Grow(d.Hits, 7*len(hits))
	for slice := range int32(d.Slices) {
		n := 0
		for n < len(hits) && hits[n].Slice == slice {
			n++
		}
		d.addSlice(hits[:n])
		hits = hits[n:]
	}
}

func (d *data) addSlice(hits []aggregate.Hit) {
	d.Hits.add(uint64(len(hits)))
	for _, h := range hits {
		d.Hits.add(uint64(h.Cell), h.Samples, h.Period)
	}
}
