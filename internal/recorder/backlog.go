package recorder

import (
	"encoding/binary"
	"iter"
	"sync"

	"github.com/sideband-perf/sideband/record"
)

// A backlog carries records from the goroutine that drains the rings to a slower one.
// When it is full, draining waits: the kernel then drops samples, and counts them.
type backlog struct {
	filling []byte
	full    chan []byte
	spare   sync.Pool
}

const (
	batchBytes   = 256 << 10
	backlogBytes = 64 << 20
)

func newBacklog() *backlog { return &backlog{full: make(chan []byte, backlogBytes/batchBytes)} }

// cut returns the first of the whole records in batch, and the rest.
func cut(batch []byte) (raw record.Raw, rest []byte, ok bool) {
	if len(batch) < record.HeaderSize {
		return raw, nil, false
	}
	order := binary.NativeEndian
	size := int(order.Uint16(batch[6:]))
	if size < record.HeaderSize || size > len(batch) {
		return raw, nil, false
	}
	raw.Type, raw.Misc, raw.Body = record.Type(order.Uint32(batch)), record.Misc(order.Uint16(batch[4:])), batch[record.HeaderSize:size]
	return raw, batch[size:], true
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
	b.filling = AppendRecord(b.filling, raw)
}

func (b *backlog) flush() {
	if b.filling != nil {
		b.full <- b.filling
		b.filling = nil
	}
}

// records yields what was added, until the backlog is closed.
func (b *backlog) records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for batch := range b.full {
			for raw, rest, ok := cut(batch); ok; raw, rest, ok = cut(rest) {
				if !yield(raw, nil) {
					return
				}
			}
			b.spare.Put((*[batchBytes]byte)(batch[:batchBytes]))
		}
	}
}

func (b *backlog) close() {
	b.flush()
	close(b.full)
}
