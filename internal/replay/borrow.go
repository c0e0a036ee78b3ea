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
)

// ordered yields the source's records in time order.
func (e *Engine) ordered() iter.Seq2[record.Raw, error] {
	if e.options.Borrow {
		return orderBorrowed(e.source.Records(), e.source.Layout())
	}
	return record.Order(e.source.Records(), e.source.Layout())
}

// orderBorrowed is [record.Order] for records that stay valid while they wait. Order gets
// only the head of a long sample, whose offset then says where the whole is kept.
func orderBorrowed(records iter.Seq2[record.Raw, error], layout *record.Layout) iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		var waiting shelf
		heads := func(yield func(record.Raw, error) bool) {
			for raw, err := range records {
				if isBorrowed(raw.Type, len(raw.Body)) {
					raw.Offset = ^int64(waiting.put(raw.Body))
					raw.Body = raw.Body[:sampleHead]
				}
				if !yield(raw, err) {
					return
				}
			}
		}
		for raw, err := range record.Order(heads, layout) {
			if raw.Offset < 0 {
				raw.Body = waiting.take(int(^raw.Offset))
				raw.Offset = 0
			}
			if !yield(raw, err) {
				return
			}
		}
	}
}

func isBorrowed(t record.Type, size int) bool { return t == record.TypeSample && size >= minBorrowed }

// A shelf keeps bodies in numbered places, which it uses again.
type shelf struct {
	bodies [][]byte
	free   []int
}

func (s *shelf) put(body []byte) (place int) {
	last := len(s.free) - 1
	if last < 0 {
		s.bodies = append(s.bodies, body)
		return len(s.bodies) - 1
	}
	place = s.free[last]
	s.free = s.free[:last]
	s.bodies[place] = body
	return place
}

func (s *shelf) take(place int) []byte {
	body := s.bodies[place]
	s.bodies[place] = nil
	s.free = append(s.free, place)
	return body
}
