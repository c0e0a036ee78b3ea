package replay

import (
	"iter"
	"slices"

	"github.com/sideband-perf/sideband/record"
)

const (
	// sampleHead is how much of a sample holds its id and its time, whatever its fields.
	sampleHead = 48
	// minShelved is the size from which a sample is worth a place of its own.
	minShelved = 2048
)

// ordered yields the source's records in time order. A long sample comes as a ticket for the shelf.
func (r *reader) ordered() iter.Seq2[record.Raw, error] {
	if !AnyHas(r.layout.Attrs(), record.SampleStackUser) || r.options.RawSamples {
		return record.Order(r.source.Records(), r.layout)
	}
	tickets := func(yield func(record.Raw, error) bool) {
		for raw, err := range r.source.Records() {
			if raw.Type == record.TypeSample && len(raw.Body) >= minShelved {
				raw = r.shelve(raw)
			}
			if !yield(raw, err) {
				return
			}
		}
	}
	return record.Order(tickets, r.layout)
}

// A shelf holds long samples, decoded, while they wait for their turn. So only the part of
// a stack dump that the kernel filled is copied, and only once.
type shelf struct {
	waiting []*shelved // by place
	free    []int      // places
	spare   []*shelved // that no batch refers to any more
}

type shelved struct {
	record.Sample
	bytes []byte // what the sample borrowed of its record
}

// shelve returns the head of a sample, whose offset says where the whole is kept.
func (r *reader) shelve(raw record.Raw) (ticket record.Raw) {
	s := &r.shelf
	item, ok := pop(&s.spare)
	if !ok {
		item = new(shelved)
	}
	if r.layout.Sample(raw, &item.Sample) != nil {
		return raw // It fails again in its turn.
	}
	if r.options.NoStacks {
		item.UserStack = nil
	}
	if !r.options.Borrow {
		item.bytes = slices.Grow(item.bytes[:0], len(item.Raw)+len(item.UserStack)+len(item.Aux))
		keepBorrowed(&item.bytes, &item.Sample)
	}
	place, ok := pop(&s.free)
	if !ok {
		place = len(s.waiting)
		s.waiting = append(s.waiting, nil)
	}
	s.waiting[place] = item
	raw.Offset, raw.Body = ^int64(place), raw.Body[:sampleHead]
	return raw
}

func isTicket(raw *record.Raw) bool { return raw.Offset < 0 }

// lend takes a ticket's sample off the shelf, for as long as a batch lasts.
func (s *shelf) lend(ticket *record.Raw, b *Batch) *record.Sample {
	place := int(^ticket.Offset)
	item := s.waiting[place]
	s.free = append(s.free, place)
	b.lent = append(b.lent, item)
	b.lentBytes += len(item.bytes)
	return &item.Sample
}

// reclaim takes back what was lent to a batch that is done with.
func (s *shelf) reclaim(b *Batch) {
	s.spare = append(s.spare, b.lent...)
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
