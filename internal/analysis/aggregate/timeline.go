package aggregate

import "github.com/sideband-perf/sideband/internal/grow"

// Hit is the sum of one cell's samples in one slice of time.
type Hit struct {
	Cell, Slice int32
	Weight
}

// Timeline sums samples by cell in slices of time, which widen as the samples come. So its
// size follows the cells, and not the samples. The zero value is empty.
type Timeline struct {
	Start uint64 // the time of the first sample; any that is earlier counts in the first slice
	Width uint64 // of a slice, in nanoseconds
	Hits  []Hit  // in no order, and a pair of cell and slice may come more than once
	Timed bool   // the samples do not all have the same time

	slices int32
	latest []int32 // by cell: the index of its latest hit, which may be out of date
}

const (
	narrowestSlice = 15625 // Doubling it leads to a millisecond.
	mostSlices     = 1000
	fewestSlices   = 32      // that are kept when there are too many hits
	spareHits      = 400_000 // beyond one for each cell
)

// Add counts a weight of a cell.
func (t *Timeline) Add(cell int32, time uint64, w Weight) {
	if t.Width == 0 {
		t.Start = time
		t.Width = narrowestSlice
	}
	t.Timed = t.Timed || time != t.Start
	elapsed := max(time, t.Start) - t.Start
	for elapsed/t.Width >= mostSlices || t.crowded() {
		t.widen()
	}
	t.add(Hit{cell, int32(elapsed / t.Width), w})
}

// AddSpan spreads the time between two moments over the slices that it covers. It counts as a sample in each.
func (t *Timeline) AddSpan(cell int32, from, until uint64) {
	if t.Width == 0 {
		t.Start = from
		t.Width = narrowestSlice
	}
	t.Timed = true
	t.reachBack(from)
	for (max(until, t.Start)-t.Start)/t.Width >= mostSlices || t.crowded() {
		t.widen()
	}
	for from < until {
		slice := (max(from, t.Start) - t.Start) / t.Width
		end := from + min(until-from, t.Width-(max(from, t.Start)-t.Start)%t.Width)
		t.add(Hit{cell, int32(slice), Weight{Samples: 1, Period: end - from}})
		from = end
	}
}

// reachBack moves the start back by whole slices, to a time or as near as they allow.
func (t *Timeline) reachBack(time uint64) {
	if time >= t.Start {
		return
	}
	for (t.Start-time)/t.Width+uint64(t.slices) >= mostSlices {
		t.widen()
	}
	added := min((t.Start-time-1)/t.Width+1, t.Start/t.Width)
	t.Start -= added * t.Width
	t.rewrite(func(h *Hit) { h.Slice += int32(added) })
}

func (t *Timeline) crowded() bool {
	return len(t.Hits) > spareHits+len(t.latest) && t.slices >= 2*fewestSlices
}

func (t *Timeline) add(h Hit) {
	t.latest = grow.To(t.latest, int(h.Cell))
	if i := int(t.latest[h.Cell]); i < len(t.Hits) && t.Hits[i].Cell == h.Cell && t.Hits[i].Slice == h.Slice {
		t.Hits[i].add(h.Weight)
		return
	}
	t.latest[h.Cell] = int32(len(t.Hits))
	t.Hits = grow.Append(t.Hits, h)
	t.slices = max(t.slices, h.Slice+1)
}

func (t *Timeline) widen() {
	t.Width *= 2
	t.rewrite(func(h *Hit) { h.Slice /= 2 })
}

// rewrite changes the hits in place, and sums those that become alike. A negative cell drops a hit.
func (t *Timeline) rewrite(change func(*Hit)) {
	old := t.Hits
	t.Hits = t.Hits[:0]
	t.slices = 0
	for i := range old {
		change(&old[i])
		if old[i].Cell >= 0 {
			t.add(old[i])
		}
	}
}

// Renumber gives each cell the number that moved has for it, or drops it if that is negative.
// It also drops the empty slices at both ends.
func (t *Timeline) Renumber(moved []int32) {
	first := t.slices
	for _, h := range t.Hits {
		if moved[h.Cell] >= 0 {
			first = min(first, h.Slice)
		}
	}
	t.Start += uint64(first) * t.Width
	t.latest = t.latest[:0]
	t.rewrite(func(h *Hit) {
		h.Cell = moved[h.Cell]
		h.Slice -= first
	})
	for t.crowded() {
		t.widen()
	}
}

// Slices returns the number of slices.
func (t *Timeline) Slices() int { return int(t.slices) }
