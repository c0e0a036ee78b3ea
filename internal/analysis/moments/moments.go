// Package moments keeps single samples, for the views that show each one. They are packed,
// and beyond a few megabytes they go to a temporary file, so memory does not follow their number.
package moments

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/grow"
)

// Moment is one sample.
type Moment struct {
	Time, Period uint64
	Cell         int32
}

// bufferSize is the most bytes that a Store keeps in memory: some 500,000 samples.
const bufferSize = 3 << 20

// Store is numbered lists of moments. The zero value is empty. Once [Store.Finish] has
// returned, several goroutines may read it.
type Store struct {
	// ByTime puts each list in the order of time. Otherwise, and among equal times, it is in the order of adding.
	ByTime bool
	// Notice, if set, is told when the file cannot be written, and so the moments stay in memory.
	Notice func(string)

	lists    []list
	buffered int // bytes, of all the lists
	limit    int // replaces bufferSize in tests
	file     spill
	scratch  []Moment
}

type list struct {
	spilled  []extent
	buffer   []byte // what follows those
	first    uint64 // the time of the buffer's first moment
	last     Moment // of the buffer
	unsorted bool   // the buffer's times go back somewhere
}

// An extent is a list's buffer, in the file.
type extent struct {
	offset, size int64
	first        uint64 // the time of its first moment
}

// mostBytes is the largest size of a packed moment.
const mostBytes = 2*binary.MaxVarintLen64 + binary.MaxVarintLen32

// add packs a moment as its cell, and the changes of time and period from the one before.
func (l *list) add(m Moment) {
	if len(l.buffer) == 0 {
		l.first, l.last, l.unsorted = m.Time, Moment{}, false
	}
	l.unsorted = l.unsorted || m.Time < l.last.Time
	b := grow.Room(l.buffer, mostBytes)
	b = binary.AppendVarint(b, int64(m.Time-l.last.Time))
	b = binary.AppendVarint(b, int64(m.Period-l.last.Period))
	l.buffer = binary.AppendUvarint(b, uint64(m.Cell))
	l.last = m
}

// Add adds a moment to a list.
func (s *Store) Add(index int, m Moment) {
	s.lists = grow.To(s.lists, index)
	l := &s.lists[index]
	before := len(l.buffer)
	l.add(m)
	s.buffered += len(l.buffer) - before
	if s.buffered >= cmp.Or(s.limit, bufferSize) {
		s.flush()
	}
}

func (s *Store) flush() {
	for i := range s.lists {
		l := &s.lists[i]
		s.sort(l)
		if len(l.buffer) > 0 {
			l.spilled = append(l.spilled, extent{s.file.add(l.buffer), int64(len(l.buffer)), l.first})
		}
		if len(l.buffer) < cap(l.buffer)/4 { // A list that has gone quiet gives its memory back.
			l.buffer = nil
		}
		l.buffer = l.buffer[:0]
	}
	if err := s.file.flush(); err != nil && s.Notice != nil {
		s.Notice("cannot keep the samples in a temporary file: " + err.Error() + ". Keeping them in memory.\n" +
			"To use less of it, set TMPDIR to a folder that is writable and has room")
	}
	s.buffered = 0
}

// sort orders a list's buffer. Reading merges the buffers.
func (s *Store) sort(l *list) {
	if !s.ByTime || !l.unsorted {
		return
	}
	s.scratch = s.scratch[:0]
	for c := (cursor{data: l.buffer}); c.next(); {
		s.scratch = grow.Append(s.scratch, c.Moment)
	}
	slices.SortStableFunc(s.scratch, func(a, b Moment) int { return cmp.Compare(a.Time, b.Time) })
	l.buffer = l.buffer[:0]
	for _, m := range s.scratch {
		l.add(m)
	}
}

// Finish ends the adding.
func (s *Store) Finish() {
	for i := range s.lists {
		s.sort(&s.lists[i])
	}
	s.scratch = nil
}

// All yields a list. It stops early if the file fails, which [Store.Err] tells.
func (s *Store) All(index int) iter.Seq[Moment] {
	return func(yield func(Moment) bool) {
		if index >= len(s.lists) {
			return
		}
		r := s.reader(&s.lists[index])
		for c := r.next(); c != nil && yield(c.Moment); {
			c = r.next()
		}
	}
}

// Err returns the first failure to read the temporary file.
func (s *Store) Err() error { return s.file.failure() }

// Close frees the temporary file.
func (s *Store) Close() error { return s.file.close() }

// Log is a recording's samples, in the order in which they were read. The zero value is empty.
type Log struct {
	store Store
	moved []int32 // by the cell that was added; nil until the cells are renumbered
}

// NewLog returns a log with a [Store.Notice], which it shares with the stores that are made from it. That is called once at most.
func NewLog(notice func(string)) *Log {
	var once sync.Once
	return &Log{store: Store{Notice: func(text string) { once.Do(func() { notice(text) }) }}}
}

// Notice returns the [Store.Notice] for a store that is made from the log.
func (l *Log) Notice() func(string) { return l.store.Notice }

// Add adds a moment.
func (l *Log) Add(m Moment) { l.store.Add(0, m) }

// Renumber gives each cell the number that moved has for it, or drops its moments if that is negative.
func (l *Log) Renumber(moved []int32) {
	if l.moved == nil {
		l.moved = slices.Clone(moved)
		return
	}
	for i, cell := range l.moved {
		if cell >= 0 {
			l.moved[i] = moved[cell]
		}
	}
}

// All yields the moments. It stops early if the file fails, which [Log.Err] tells.
func (l *Log) All() iter.Seq[Moment] {
	return func(yield func(Moment) bool) {
		for m := range l.store.All(0) {
			if l.moved != nil {
				m.Cell = l.moved[m.Cell]
			}
			if m.Cell >= 0 && !yield(m) {
				return
			}
		}
	}
}

// Err returns the first failure to read the temporary file.
func (l *Log) Err() error { return l.store.Err() }

// Close frees the temporary file.
func (l *Log) Close() error { return l.store.Close() }
