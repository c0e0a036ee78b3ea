package replay

import (
	"iter"

	"github.com/sideband-perf/sideband/record"
)

const (
	// sampleHead is how much of a sample holds its id and its time, whatever its fields.
	sampleHead = 48
	// minBorrowed is the size below which a sample is as cheap to copy as to borrow.
	minBorrowed = 128
	// minCopied is the size from which a sample is worth a buffer of its own.
	minCopied = 2048
)

// ordered yields the source's records in time order.
func (r *reader) ordered() iter.Seq2[record.Raw, error] {
	if !r.options.Borrow && !AnyHas(r.layout.Attrs(), record.SampleStackUser) {
		return record.Order(r.source.Records(), r.layout)
	}
	r.shelf = &shelf{borrows: r.options.Borrow}
	return r.shelf.order(r.source.Records(), r.layout)
}

// A shelf holds long samples while they wait for their turn, so that they are not copied
// again on their way into a batch. Its places are numbered, and used again.
type shelf struct {
	borrows bool // the source's records stay valid, so not even one copy is needed
	waiting []record.Raw
	free    []int
	spare   [][]byte // copies that no batch refers to any more
}

// order is [record.Order], which gets only the head of a long sample. That one's offset then
// says where the whole is kept.
func (s *shelf) order(records iter.Seq2[record.Raw, error], layout *record.Layout) iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		heads := func(yield func(record.Raw, error) bool) {
			for raw, err := range records {
				if s.holds(raw) {
					raw.Offset = ^int64(s.put(raw))
					raw.Body = raw.Body[:sampleHead]
				}
				if !yield(raw, err) {
					return
				}
			}
		}
		for raw, err := range record.Order(heads, layout) {
			if raw.Offset < 0 {
				raw = s.take(int(^raw.Offset))
			}
			if !yield(raw, err) {
				return
			}
		}
	}
}

// holds reports whether a record goes by way of the shelf, which may be nil.
func (s *shelf) holds(raw record.Raw) bool {
	if s == nil || raw.Type != record.TypeSample {
		return false
	}
	return len(raw.Body) >= minCopied || s.borrows && len(raw.Body) >= minBorrowed
}

func (s *shelf) put(raw record.Raw) (place int) {
	if !s.borrows {
		buffer, _ := pop(&s.spare)
		raw.Body = append(buffer[:0], raw.Body...)
	}
	place, ok := pop(&s.free)
	if !ok {
		s.waiting = append(s.waiting, raw)
		return len(s.waiting) - 1
	}
	s.waiting[place] = raw
	return place
}

func (s *shelf) take(place int) record.Raw {
	raw := s.waiting[place]
	s.waiting[place] = record.Raw{}
	s.free = append(s.free, place)
	return raw
}

// lend has a batch keep a sample's copy, until reclaim.
func (s *shelf) lend(b *Batch, body []byte) {
	if !s.borrows {
		b.lent = append(b.lent, body)
		b.lentBytes += len(body)
	}
}

// reclaim takes back what a batch that is done with was lent.
func (s *shelf) reclaim(b *Batch) {
	if s != nil {
		s.spare = append(s.spare, b.lent...)
	}
	b.lent = b.lent[:0]
}

func pop[T any](stack *[]T) (item T, ok bool) {
	last := len(*stack) - 1
	if last < 0 {
		return item, false
	}
	item = (*stack)[last]
	*stack = (*stack)[:last]
	return item, true
}
