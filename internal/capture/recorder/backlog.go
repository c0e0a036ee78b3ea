package recorder

import (
	"iter"
	"sync"

	"github.com/sideband-perf/sideband/record"
)

// A backlog carries records from the goroutine that drains the rings to a slower one.
// When it is full, draining waits: the kernel then drops samples, and counts them.
type backlog struct {
	trimmer *trimmer // nil to keep dumps as they are
	filling []byte
	added   int // bytes, since the last marker
	full    chan []byte
	spare   sync.Pool
}

const (
	batchBytes   = 256 << 10
	backlogBytes = 64 << 20
)

func newBacklog(t *trimmer) *backlog {
	return &backlog{trimmer: t, full: make(chan []byte, backlogBytes/batchBytes)}
}

// Write implements [Sink].
func (b *backlog) Write(batch []byte) (int, error) {
	for raw, err := range record.Split(batch) {
		if err != nil {
			return 0, err
		}
		b.add(raw)
	}
	return len(batch), nil
}

// WriteRaw implements [Sink].
func (b *backlog) WriteRaw(raw record.Raw) error {
	b.add(raw)
	return nil
}

func (b *backlog) add(raw record.Raw) {
	size := record.HeaderSize + len(raw.Body)
	if len(b.filling)+size > cap(b.filling) {
		b.flush()
		batch, _ := b.spare.Get().(*[batchBytes]byte)
		if batch == nil {
			batch = new([batchBytes]byte)
		}
		b.filling = batch[:0]
	}
	before := len(b.filling)
	b.filling = b.trimmer.appendTrimmed(b.filling, raw)
	b.added += len(b.filling) - before
}

// send adds a record that has no body, and passes all on at once.
func (b *backlog) send(marker record.Type) {
	b.add(record.Raw{Type: marker})
	b.added = 0
	b.flush()
}

func (b *backlog) flush() {
	if b.filling != nil {
		b.full <- b.filling
		b.filling = nil
	}
}

// records yields what was added, until the backlog is closed. It calls done with each
// batch that it has yielded, which must go to recycle once nothing refers to it.
func (b *backlog) records(done func(batch []byte)) iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for batch := range b.full {
			for raw, err := range record.Split(batch) {
				if !yield(raw, err) {
					return
				}
			}
			done(batch)
		}
	}
}

func (b *backlog) recycle(batch []byte) { b.spare.Put((*[batchBytes]byte)(batch[:batchBytes])) }

// discard empties the backlog until it is closed, for a reader that has stopped.
func (b *backlog) discard() {
	for range b.full {
	}
}

func (b *backlog) close() {
	b.flush()
	close(b.full)
}

// loans keeps the batches of a backlog while an engine borrows their records, which is
// until its sink has had the end of the round after theirs.
type loans struct {
	mu      sync.Mutex
	batches []loan
	sunk    int // the rounds that the engine's sink has ended
}

type loan struct {
	batch []byte
	round int // that of its last record, counted from 0
}

func (l *loans) lend(batch []byte, round int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = append(l.batches, loan{batch, round})
}

// endRound follows the sink's end of a round, and recycles the batches that are then free.
func (l *loans) endRound(recycle func([]byte)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sunk++
	for len(l.batches) > 0 && l.batches[0].round+2 <= l.sunk {
		recycle(l.batches[0].batch)
		l.batches[0] = loan{}
		l.batches = l.batches[1:]
	}
}
