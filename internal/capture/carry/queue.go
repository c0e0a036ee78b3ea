package carry

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/record"
)

const (
	maxQueued = 32 << 20 // bytes of records that wait to be looked at
	maxRounds = 1024

	smallRound = 64 << 10 // bytes
	restTime   = 50 * time.Millisecond
)

// A round is a copy of one pass over the rings, as whole records.
type round struct {
	samples []byte // with whatever else their rings held
	changes []byte // to the machine
	ended   bool   // only the last of a recording is not

	preview *record.Mmap // if set, it is all that the round has, and is only for the holder
}

func (r *round) size() int64 { return int64(len(r.samples) + len(r.changes)) }

// A queue takes rounds to the engine, by way of the holder. It never makes the recorder
// wait: what does not fit is skipped.
type queue struct {
	layout  *record.Layout
	open    round
	skipped uint64 // bytes

	bytes    atomic.Int64 // of the rounds on their way
	past     atomic.Bool  // see [Sink.ExpectPast]
	toHolder chan round
	toEngine chan round
	spare    chan []byte // storage for samples
	closing  chan struct{}
}

func newQueue(layout *record.Layout, holder *mapped.Holder) *queue {
	q := &queue{
		layout:   layout,
		toHolder: make(chan round, maxRounds),
		toEngine: make(chan round, maxRounds),
		spare:    make(chan []byte, 3),
		closing:  make(chan struct{}),
	}
	go q.hold(holder)
	return q
}

// fits reports whether there is room for some more bytes, and counts them as skipped if not.
func (q *queue) fits(size int, limit int64) bool {
	if q.bytes.Load()+q.open.size() < limit {
		return true
	}
	q.skipped += uint64(size)
	return false
}

func (q *queue) addSamples(records []byte) {
	// The other half is kept for mappings, which later samples need too.
	if q.fits(len(records), maxQueued/2) {
		samples := q.sampleStorage()
		if size := len(samples) + len(records); size > cap(samples) {
			samples = append(make([]byte, 0, 2*size), samples...) // append's steps would touch five times the memory
		}
		q.open.samples = append(samples, records...)
	}
}

// sampleStorage returns the open round's samples, in storage that is used again if there is any.
func (q *queue) sampleStorage() []byte {
	if q.open.samples != nil {
		return q.open.samples
	}
	select {
	case spare := <-q.spare:
		return spare[:0]
	default:
		return nil
	}
}

// miscData marks the record of a mapping that is not executable.
const miscData record.Misc = 1 << 13

func (q *queue) add(raw record.Raw) {
	switch raw.Type {
	case record.TypeSample:
		if q.fits(len(raw.Body), maxQueued/2) {
			q.open.samples = raw.Append(q.sampleStorage())
		}
	case record.TypeMmap, record.TypeMmap2:
		if raw.Misc&miscData == 0 {
			q.addChange(raw)
		}
	case record.TypeFork, record.TypeComm, record.TypeExit:
		q.addChange(raw)
	}
}

func (q *queue) addChange(raw record.Raw) {
	// What was there at the start has no time, and no limit but the machine's.
	if time, _ := q.layout.Time(raw); time == 0 || q.fits(len(raw.Body), maxQueued) {
		q.open.changes = raw.Append(q.open.changes)
	}
}

func (q *queue) preview(m *record.Mmap) {
	if len(q.toHolder) < cap(q.toHolder)/2 { // If not, it waits for its turn.
		q.toHolder <- round{preview: m}
	}
}

// endRound sends the open round on, or reports that it has to go with the next.
func (q *queue) endRound() (sent bool) {
	if len(q.toHolder) == cap(q.toHolder) {
		return false
	}
	q.open.ended = true
	q.send()
	return true
}

func (q *queue) send() {
	q.bytes.Add(q.open.size())
	q.toHolder <- q.open
	q.open = round{}
}

func (q *queue) close() {
	close(q.closing)
	q.send()
	close(q.toHolder)
}

// hold shows the holder each round at once, however far behind the namer is.
func (q *queue) hold(holder *mapped.Holder) {
	defer close(q.toEngine)
	var records []record.Record
	for r := range q.toHolder {
		if r.preview != nil {
			holder.Note(r.preview)
			continue
		}
		records = records[:0]
		for raw := range record.Split(r.changes) {
			if !mapped.Follows(raw.Type) {
				continue
			}
			if rec, err := q.layout.Decode(raw); err == nil { // The engine reports a failure.
				records = append(records, rec)
			}
		}
		holder.Note(records...)
		q.toEngine <- r
	}
}

// Layout makes the queue a source for the engine.
func (q *queue) Layout() *record.Layout { return q.layout }

// Records yields the samples and the changes of each round, until the queue is closed. The
// engine borrows them, and runs on one core: when it asks for more, its sink is done too.
func (q *queue) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		var previous round
		for r := range q.toEngine {
			for raw, err := range record.Split(r.changes) {
				if !yield(raw, err) {
					return
				}
			}
			for raw, err := range record.Split(r.samples) {
				if (err != nil || raw.Type == record.TypeSample) && !yield(raw, err) {
					return
				}
			}
			q.bytes.Add(-r.size())
			if !r.ended || !yield(record.Raw{Type: record.TypeFinishedRound}, nil) {
				return
			}
			q.recycle(previous)
			previous = r
			if len(q.toEngine) == 0 && r.size() < smallRound {
				q.rest()
			}
		}
	}
}

// rest lets small rounds gather. Where programs start all the time, waking the engine for
// each round would cost more than its records do.
func (q *queue) rest() {
	timer := time.NewTimer(restTime)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-q.closing:
	}
}

func (q *queue) recycle(r round) {
	if r.samples == nil {
		return
	}
	select {
	case q.spare <- r.samples:
	default:
	}
}

// discard empties the queue until it is closed, for an engine that has stopped.
func (q *queue) discard() {
	for r := range q.toEngine {
		q.bytes.Add(-r.size())
	}
}

// probes adapts those of the running system to how far the queue is behind it.
func (q *queue) probes(system machine.Probes) machine.Probes {
	probes := system
	probes.Waiting = func() int { return len(q.toHolder) + len(q.toEngine) }
	probes.ThreadExists = func(pid, tid int32) bool { return q.past.Load() || system.ThreadExists(pid, tid) }
	return probes
}
