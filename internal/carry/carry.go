// Package carry makes a recording carry the symbols that its samples hit. It stands
// between a recorder and a writer, and passes every record on at once. A copy of each
// round goes through two goroutines: one takes hold of the files that were mapped,
// while their processes live, and the other picks symbols and writes them.
package carry

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Writer takes a recording, as a [perfdata.Writer] does.
type Writer interface {
	Write(records []byte) (int, error)
	WriteRaw(record.Raw) error
	AddBPFProgram(record.BPFProgram) error
	AddBTF(record.BTF) error
	AddSymbols(perfdata.Symbols) error
	EndRound() error
	Flush() error
}

const (
	maxQueued = 32 << 20 // bytes of records that wait to be looked at
	maxRounds = 1024
	// maxUnmarked bounds what readers must buffer if naming has stalled.
	maxUnmarked = 64
	changeBytes = 256 // roughly what a decoded record takes
)

// A round is a copy of one pass over the rings.
type round struct {
	number  int
	samples []byte   // whole records
	changes []change // to the machine

	foreseen bool // the changes will come again in their turn, and are only for the holder
}

type change struct {
	time uint64
	record.Record
}

func (r *round) size() int64 { return int64(len(r.samples) + changeBytes*len(r.changes)) }

// Sink is a recorder's sink for one recording. Until Close, nothing else may use its writer.
type Sink struct {
	layout  *record.Layout
	open    round
	skipped uint64 // bytes of records that there was no room to copy
	queued  atomic.Int64
	rounds  chan round
	spare   chan []byte
	namer   *namer
	done    chan struct{}
	closed  bool

	mu                   sync.Mutex // guards the writer and what follows
	writer               Writer
	ended, named, marked int  // the last round of which each is true
	midRound             bool // records have been written since the last round ended
	err                  error
}

// New returns a sink for records of the layout, which come in this machine's byte order.
func New(writer Writer, layout *record.Layout) *Sink {
	s := &Sink{
		writer: writer, layout: layout, namer: newNamer(layout),
		rounds: make(chan round, maxRounds), spare: make(chan []byte, 2), done: make(chan struct{}),
	}
	if slices.ContainsFunc(layout.Attrs(), func(a record.Attr) bool { return a.Flags&record.FlagExcludeKernel == 0 }) {
		go s.namer.kernel.ReadKallsyms() // it takes longer than a short command runs, so it cannot wait for a hit
	}
	held := make(chan round, maxRounds)
	go func() {
		defer close(held)
		for r := range s.rounds {
			if s.namer.holder.follow(r.changes); !r.foreseen {
				held <- r
			}
		}
	}()
	go s.name(held)
	return s
}

func (s *Sink) name(rounds <-chan round) {
	defer close(s.done)
	for r := range rounds {
		size := r.size()
		s.add(s.namer.round(r), r.number)
		s.queued.Add(-size)
		select {
		case s.spare <- r.samples[:0]:
		default:
		}
	}
	s.add(s.namer.finish(), -1)
}

// add writes the symbols that a round was the first to hit.
func (s *Sink) add(notes []perfdata.Symbols, round int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range notes {
		s.err = cmp.Or(s.err, s.writer.AddSymbols(note))
	}
	if s.named = max(s.named, round); s.named == s.ended && !s.midRound {
		s.err = cmp.Or(s.err, s.mark())
	} else if len(notes) > 0 {
		s.err = cmp.Or(s.err, s.writer.Flush())
	}
}

func (s *Sink) mark() error {
	s.marked = s.ended
	return s.writer.EndRound()
}

func (s *Sink) room(size int) bool {
	if s.queued.Load()+s.open.size()+int64(size) <= maxQueued {
		return true
	}
	s.skipped += uint64(size)
	return false
}

// Write takes whole records of a ring of samples.
func (s *Sink) Write(records []byte) (int, error) {
	// The other half is kept for mappings, which later samples need too.
	if s.queued.Load()+s.open.size() < maxQueued/2 {
		s.open.samples = append(s.open.samples, records...)
	} else {
		s.skipped += uint64(len(records))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.midRound = true
	return s.writer.Write(records)
}

// WriteRaw takes one record.
func (s *Sink) WriteRaw(raw record.Raw) error {
	switch raw.Type {
	case record.TypeMmap, record.TypeMmap2, record.TypeFork, record.TypeExit:
		// What was there at the start has no time, and no limit but the machine's.
		time, _ := s.layout.Time(raw)
		rec, err := s.layout.Decode(raw)
		if m, ok := rec.(*record.Mmap); ok && m.Data {
			break
		}
		if err == nil && (time == 0 || s.room(changeBytes)) {
			s.open.changes = append(s.open.changes, change{time, rec})
		}
	case record.TypeSample:
		if s.room(len(raw.Body)) {
			s.open.samples = appendRecord(s.open.samples, raw)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.midRound = true
	return s.writer.WriteRaw(raw)
}

// Foresee takes hold of what a record maps, although the record itself will come later.
func (s *Sink) Foresee(rec record.Record) {
	if m, ok := rec.(*record.Mmap); ok && m.Data {
		return
	}
	if !s.closed && len(s.rounds) < cap(s.rounds)/2 { // or else it waits for its turn
		s.rounds <- round{changes: []change{{Record: rec}}, foreseen: true}
	}
}

// AddBPFProgram passes a program on.
func (s *Sink) AddBPFProgram(p record.BPFProgram) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.AddBPFProgram(p)
}

// AddBTF passes type information on.
func (s *Sink) AddBTF(b record.BTF) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.AddBTF(b)
}

// EndRound flushes a round, and queues it to be named.
//
// A marker lets readers use the samples up to the previous marker's time, which lie at
// most one round after that. So it is written only once that round is named, and even a
// reader of a pipe meets each symbol before it needs it.
func (s *Sink) EndRound() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended, s.midRound = s.ended+1, false
	s.open.number = s.ended
	if len(s.rounds) < cap(s.rounds) { // or else it goes with the next
		s.queue()
	}
	if s.named > s.marked || s.ended-s.marked > maxUnmarked {
		return cmp.Or(s.err, s.mark())
	}
	return cmp.Or(s.err, s.writer.Flush())
}

func (s *Sink) queue() {
	s.queued.Add(s.open.size())
	s.rounds <- s.open
	s.open = round{}
	select {
	case s.open.samples = <-s.spare:
	default:
	}
}

// Close writes the last symbols and lets go of every file. It leaves the writer open.
func (s *Sink) Close() error {
	if s == nil {
		return nil
	}
	if !s.closed {
		s.closed, s.open.number = true, s.ended
		s.queue()
		close(s.rounds)
		<-s.done
	}
	return s.err
}

// Gaps says, after Close, which symbols the recording lacks and why.
func (s *Sink) Gaps() []string {
	if s == nil {
		return nil
	}
	return s.namer.gaps.describe(s.skipped)
}
