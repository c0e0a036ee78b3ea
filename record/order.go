package record

import (
	"iter"
	"math"
)

// Order yields records in time order; those with equal times keep their order.
// Records that carry no time pass through at once.
//
// It holds two rounds' worth of records (see [FinishedRound]), or all of them if
// the source marks no rounds. On an error it yields what it holds, then the error.
func Order(records iter.Seq2[Raw, error], layout *Layout) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		if records == nil {
			return
		}
		var q sorter
		var newest, settled uint64
		for raw, err := range records {
			if err != nil {
				if q.release(math.MaxUint64, yield) {
					yield(Raw{}, err)
				}
				return
			}
			if raw.Type == TypeFinishedRound {
				// Every ring has been drained since the last marker, so nothing
				// older than what that marker had seen can still arrive.
				if !q.release(settled, yield) {
					return
				}
				settled = newest
			} else if time, ok := layout.time(&raw); ok && time != 0 && time != math.MaxUint64 {
				newest = max(newest, time)
				q.add(time, &raw)
				continue
			}
			if !yield(raw, nil) {
				return
			}
		}
		q.release(math.MaxUint64, yield)
	}
}

// runBytes caps a run, so that its storage is reused and not grown.
const runBytes = 256 << 10

// A run is a copy of consecutive records whose times do not decrease. Each ring's
// batch is one, so sorting is a merge of a few runs.
type run struct {
	head    uint64 // the time of the next entry
	serial  uint64 // breaks ties in order of arrival
	entries []entry
	bodies  []byte
	next    int // the first entry not yet released
}

type entry struct {
	time       uint64
	offset     int64
	start, end uint32 // in bodies
	kind       Type
	misc       Misc
}

func (r *run) before(other *run) bool {
	return r.head < other.head || r.head == other.head && r.serial < other.serial
}

// sorter is a heap of runs, each with at least one entry left, by their next time.
type sorter struct {
	runs   []*run
	open   *run // the run that add extends
	free   []*run
	serial uint64
}

func (q *sorter) siftUp() {
	for i := len(q.runs) - 1; i > 0 && q.runs[i].before(q.runs[(i-1)/2]); i = (i - 1) / 2 {
		q.runs[i], q.runs[(i-1)/2] = q.runs[(i-1)/2], q.runs[i]
	}
}

func (q *sorter) siftDown() {
	for i, child := 0, 1; child < len(q.runs); i, child = child, 2*child+1 {
		if child+1 < len(q.runs) && q.runs[child+1].before(q.runs[child]) {
			child++
		}
		if !q.runs[child].before(q.runs[i]) {
			return
		}
		q.runs[i], q.runs[child] = q.runs[child], q.runs[i]
	}
}

func (q *sorter) add(time uint64, raw *Raw) {
	r := q.open
	fresh := r == nil || time < r.entries[len(r.entries)-1].time || len(r.bodies)+len(raw.Body) > runBytes
	if fresh {
		if n := len(q.free); n > 0 {
			r, q.free = q.free[n-1], q.free[:n-1]
		} else {
			r = new(run)
		}
		q.serial++
		*r = run{head: time, serial: q.serial, entries: r.entries[:0], bodies: r.bodies[:0]}
	}
	start := len(r.bodies)
	if start > runBytes/16 && cap(r.bodies) < runBytes {
		r.bodies = append(make([]byte, 0, runBytes), r.bodies...) // append's steps would touch five times the memory
	}
	r.bodies = append(r.bodies, raw.Body...)
	r.entries = append(r.entries, entry{})
	e := &r.entries[len(r.entries)-1] // a literal would be built aside, and copying it waits for the body's copy
	e.time, e.offset, e.start, e.end, e.kind, e.misc = time, raw.Offset, uint32(start), uint32(len(r.bodies)), raw.Type, raw.Misc
	if fresh {
		q.open, q.runs = r, append(q.runs, r)
		q.siftUp()
	}
}

// release yields the records up to limit, and reports whether to go on.
func (q *sorter) release(limit uint64, yield func(Raw, error) bool) bool {
	q.open = nil
	for len(q.runs) > 0 {
		r := q.runs[0]
		e := &r.entries[r.next]
		if e.time > limit {
			break
		}
		if !yield(Raw{Type: e.kind, Misc: e.misc, Body: r.bodies[e.start:e.end:e.end], Offset: e.offset}, nil) {
			return false
		}
		if r.next++; r.next == len(r.entries) {
			last := len(q.runs) - 1
			q.runs[0], q.runs, q.free = q.runs[last], q.runs[:last], append(q.free, r)
		} else {
			r.head = r.entries[r.next].time
		}
		q.siftDown()
	}
	return true
}
