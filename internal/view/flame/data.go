package flame

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// data is what web/profile.js reads.
type data struct {
	Title    string   `json:"title"`
	Facts    []string `json:"facts"`
	Account  Account  `json:"account"`
	Events   []Event  `json:"events"`
	Threads  []string `json:"threads"`
	Compared []string `json:"compared"` // the old and the new file, or null

	// By function.
	Names   []string         `json:"names"`
	Objects []string         `json:"objects"`
	Classes varints          `json:"classes"`
	Code    map[int]*listing `json:"code"`

	// Their number, and then each but the root, which is step 0: twice its function, plus one
	// if the distance back to its caller follows. Most callers are the step before.
	Steps varints `json:"steps"`
	Cells varints `json:"cells"` // step, event and thread
	// For each slice of time, and then for the baseline: a count, and so many of cell, samples and period.
	Hits       varints `json:"hits"`
	Slices     int     `json:"slices"`
	SliceWidth uint64  `json:"sliceWidth"` // nanoseconds; 0 if the samples have no times

	paths   aggregate.Paths
	threads map[string]int
	cells   map[[3]int32]int32
}

// varints are unsigned LEB128 numbers, which JSON holds as base64.
type varints []byte

func (v *varints) add(values ...uint64) {
	for _, value := range values {
		*v = binary.AppendUvarint(*v, value)
	}
}

func (p *Page) data() *data {
	d := &data{
		Title: p.Title, Facts: p.Facts, Account: p.Account, Events: p.Events,
		threads: map[string]int{}, cells: make(map[[3]int32]int32, len(p.Profile.Cells)),
	}
	code := make(chan []Code, 1)
	go func() { code <- p.Code() }()
	comparing := p.Baseline != nil
	d.addMoments(p.Moments, d.addCells(&p.Profile, comparing))
	if comparing {
		d.Compared = []string{safe.Text(p.Baseline.Name), safe.Text(p.Profile.Name)}
		d.Hits.add(uint64(len(p.Baseline.Cells)))
		for i, cell := range d.addCells(p.Baseline, true) {
			d.Hits.add(uint64(cell), p.Baseline.Cells[i].Samples, p.Baseline.Cells[i].Period)
		}
	}
	d.addSteps()
	for _, f := range d.paths.Functions {
		d.Names, d.Objects = append(d.Names, safe.Text(f.Name)), append(d.Objects, safe.Text(f.Object))
		d.Classes.add(uint64(f.Kind))
	}
	d.Code = p.listings(<-code, d.paths.Functions)
	return d
}

func (d *data) addSteps() {
	d.Steps = slices.Grow(d.Steps, 3*len(d.paths.Steps))
	d.Steps.add(uint64(len(d.paths.Steps) + 1))
	for i, step := range d.paths.Steps {
		if distance := uint64(i - int(step.Caller)); distance == 1 {
			d.Steps.add(2 * uint64(step.Function))
		} else {
			d.Steps.add(2*uint64(step.Function)+1, distance)
		}
	}
}

// addCells returns the page's cell for each of a profile's. Those that differ only in
// their addresses share one. Two runs have no thread in common, so a comparison goes
// by command, and keeps commands out of the paths so that a renamed program matches.
func (d *data) addCells(side *Side, comparing bool) []int32 {
	threads := make([]int32, len(side.Contexts)) // plus one
	cells := d.paths.Add(side.Profile, !comparing)
	for i, cell := range side.Cells {
		context := &side.Contexts[cell.Context]
		if threads[cell.Context] == 0 {
			threads[cell.Context] = 1 + d.thread(context, comparing)
		}
		key := [3]int32{cells[i] + 1, int32(slices.Index(side.Events, context.Event)), threads[cell.Context] - 1}
		id, ok := d.cells[key]
		if !ok {
			id = int32(len(d.cells))
			d.cells[key] = id
			d.Cells.add(uint64(key[0]), uint64(key[1]), uint64(key[2]))
		}
		cells[i] = id
	}
	return cells
}

func (d *data) thread(c *aggregate.Context, byCommand bool) int32 {
	name := safe.Text(c.Comm)
	if !byCommand {
		name = fmt.Sprintf("%s %d", safe.Text(c.Thread.Comm), c.Thread.TID)
	}
	if _, ok := d.threads[name]; !ok {
		d.threads[name], d.Threads = len(d.Threads), append(d.Threads, name)
	}
	return int32(d.threads[name])
}

// sliceWidth returns the least of 1, 2, 5, 10, 20 and so on that gives at most 1,000 slices.
func sliceWidth(duration uint64) uint64 {
	for power := uint64(1); ; power *= 10 {
		for _, digit := range []uint64{1, 2, 5} {
			if duration/(digit*power) < 1000 {
				return digit * power
			}
		}
	}
}

// addMoments sums the samples of each slice of time by cell.
func (d *data) addMoments(moments []aggregate.Moment, cells []int32) {
	first, last := aggregate.Span(moments)
	width := sliceWidth(last - first)
	d.Slices = int((last-first)/width) + 1
	if last > first {
		d.SliceWidth = width
	}
	d.Hits = slices.Grow(d.Hits, 6*min(len(moments), d.Slices*len(d.cells)))
	bySlice := make([][]int32, d.Slices)
	for i, m := range moments {
		slice := (m.Time - first) / width
		bySlice[slice] = append(bySlice[slice], int32(i))
	}
	sums := make([]aggregate.Weight, len(d.cells))
	var hit []int32
	for _, members := range bySlice {
		hit = hit[:0]
		for _, i := range members {
			cell := cells[moments[i].Cell]
			if sums[cell].Samples == 0 {
				hit = append(hit, cell)
			}
			sums[cell].Samples++
			sums[cell].Period += moments[i].Period
		}
		d.Hits.add(uint64(len(hit)))
		for _, cell := range hit {
			d.Hits.add(uint64(cell), sums[cell].Samples, sums[cell].Period)
			sums[cell] = aggregate.Weight{}
		}
	}
}
