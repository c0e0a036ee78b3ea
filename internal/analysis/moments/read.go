package moments

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sideband-perf/sideband/internal/sorting"
)

// A cursor unpacks one buffer, from memory or from the file.
type cursor struct {
	Moment
	data  []byte
	order int // of its buffer in the list

	file   *spill
	rest   extent // what is yet to be read from the file
	window []byte // holds data, if that is from the file
}

func (c *cursor) next() bool {
	if len(c.data) < mostBytes && c.rest.size > 0 {
		c.refill()
	}
	if len(c.data) == 0 {
		return false
	}
	c.Time += uint64(c.change())
	c.Period += uint64(c.change())
	c.Cell = int32(c.number())
	return true
}

func (c *cursor) number() uint64 {
	n, size := binary.Uvarint(c.data)
	c.data = c.data[size:]
	return n
}

// change reads what [binary.AppendVarint] wrote.
func (c *cursor) change() int64 {
	n := c.number()
	return int64(n>>1) ^ -int64(n&1)
}

func (c *cursor) refill() {
	const windowSize = 32 << 10
	if size := min(windowSize, int(c.rest.size)+len(c.data)); len(c.window) < size {
		c.window = make([]byte, size)
	}
	kept := copy(c.window, c.data)
	size := min(c.rest.size, int64(len(c.window)-kept))
	c.data = c.window[:kept+int(size)]
	if !c.file.read(c.data[kept:], c.rest.offset) {
		c.data, c.rest = nil, extent{}
		return
	}
	c.rest.offset += size
	c.rest.size -= size
}

// A reader merges the buffers of a list. It opens one only when its turn has come, and
// their times seldom overlap, so that mostly one is open.
type reader struct {
	byTime  bool
	waiting []*cursor // in the order of their turns
	open    []*cursor // each is at a moment that has not been passed on, except current
	current *cursor
	spare   []byte // the window of a cursor that has ended
}

func (s *Store) reader(l *list) *reader {
	r := &reader{byTime: s.ByTime}
	for i, e := range l.spilled {
		r.waiting = append(r.waiting, &cursor{order: i, file: &s.file, rest: e})
	}
	r.waiting = append(r.waiting, &cursor{order: len(l.spilled), data: l.buffer, rest: extent{first: l.first}})
	if s.ByTime {
		sorting.Stable(r.waiting, func(a, b *cursor) int { return cmp.Compare(a.rest.first, b.rest.first) })
	}
	return r
}

// next returns a cursor that is at the next moment, or nil at the end.
func (r *reader) next() *cursor {
	if c := r.current; c != nil && !c.next() {
		r.spare, c.window = c.window, nil
		i := slices.Index(r.open, c)
		r.open = slices.Delete(r.open, i, i+1)
	}
	r.current = r.earliest()
	for len(r.waiting) > 0 && (r.current == nil || r.byTime && r.waiting[0].rest.first <= r.current.Time) {
		c := r.waiting[0]
		r.waiting = r.waiting[1:]
		c.window, r.spare = r.spare, nil
		if c.next() {
			r.open = append(r.open, c)
			r.current = r.earliest()
		}
	}
	return r.current
}

func (r *reader) earliest() (first *cursor) {
	for _, c := range r.open {
		if first == nil || c.Time < first.Time || c.Time == first.Time && c.order < first.order {
			first = c
		}
	}
	return first
}
