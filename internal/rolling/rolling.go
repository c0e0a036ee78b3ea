// Package rolling spreads a recording over several files, or keeps only its latest
// part, so that each file stands alone.
//
// It follows the records that describe tasks, mappings and kernel code, and opens each
// file with what is true at that point. Reading /proc again would miss a task that was
// born in one file and whose last samples are in the next.
package rolling

import (
	"time"

	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/record"
)

// Options says what to keep, and how to look at the system.
type Options struct {
	// Window, if it is not 0, holds records back until Dump, and keeps only the
	// latest rounds that have this many bytes of samples.
	Window int

	Now    func() time.Time
	Runs   func(pid, tid int32) bool // whether a thread still exists
	HasBTF func(id uint32) bool      // whether the kernel still has that BTF
}

// Sink is a [recorder.Sink] whose file can change between rounds.
type Sink struct {
	memory *memory
	window *window // nil if records go straight to the file
	file   recorder.Sink
	share  Share
	begun  bool // what was there at the start has been described
}

// New returns a sink that writes to file.
func New(file recorder.Sink, layout *record.Layout, options Options) *Sink {
	s := &Sink{memory: newMemory(layout, options), file: file, share: newShare(layout)}
	if options.Window > 0 {
		s.window = &window{size: options.Window}
	}
	return s
}

// Switch goes on in another file. With a window, call Dump first.
func (s *Sink) Switch(file recorder.Sink) error {
	if s.file, s.share = file, newShare(s.memory.layout); s.window != nil {
		return nil
	}
	return s.replay()
}

func (s *Sink) replay() error {
	err := s.memory.replay(s.file)
	s.share.Programs = len(s.memory.programs)
	return err
}

// Share returns the present file's share of the samples.
func (s *Sink) Share() Share { return s.share }

func (s *Sink) write(records []byte) (int, error) {
	for raw := range recorder.Samples(records) {
		s.share.keep(s.memory.layout, raw)
	}
	return s.file.Write(records)
}

// Write takes records from a ring of samples.
func (s *Sink) Write(records []byte) (int, error) {
	if s.window == nil {
		return s.write(records)
	}
	s.window.open.samples = append(s.window.open.samples, records...)
	return len(records), nil
}

// WriteRaw takes any record.
func (s *Sink) WriteRaw(raw record.Raw) error {
	switch w := s.window; {
	case w == nil && raw.Type == record.TypeSample:
		s.share.keep(s.memory.layout, raw)
		return s.file.WriteRaw(raw)
	case w == nil:
		s.memory.add(raw)
		return s.file.WriteRaw(raw)
	case !s.begun:
		s.begun = raw.Type == record.TypeFinishedInit
		s.memory.add(raw)
	case raw.Type == record.TypeSample:
		w.open.samples = recorder.AppendRecord(w.open.samples, raw)
	default:
		w.open.others = append(w.open.others, raw.Clone())
		w.open.weight += recordWeight + len(raw.Body)
	}
	return nil
}

// Foresee makes the sink a [recorder.Foreseer], if its file is one and is being written.
func (s *Sink) Foresee(rec record.Record) {
	if file, ok := s.file.(recorder.Foreseer); ok && s.window == nil {
		file.Foresee(rec)
	}
}

// AddBPFProgram takes a program, which every file gets in which it can have run.
func (s *Sink) AddBPFProgram(p record.BPFProgram) error {
	if s.memory.addProgram(p); s.window == nil {
		s.share.Programs++
		return s.memory.writeProgram(s.file, p)
	}
	for _, f := range p.Functions {
		s.window.open.weight += len(f.Code)
	}
	return nil
}

// AddBTF takes type information, which a file gets with the first program that uses it.
func (s *Sink) AddBTF(b record.BTF) error {
	if s.memory.types[b.ID] = new(types{BTF: b}); s.window != nil {
		s.window.open.weight += len(b.Data)
	}
	return nil
}

// EndRound follows each pass over all rings.
func (s *Sink) EndRound() error {
	now := s.memory.options.Now()
	if s.window == nil {
		s.memory.endRound(now)
		return s.file.EndRound()
	}
	for s.window.endRound(now); s.window.overflows(); {
		oldest := s.window.pop()
		for raw := range recorder.Samples(oldest.samples) {
			s.share.Overwritten[eventOf(s.memory.layout, raw)]++
		}
		s.forget(oldest)
	}
	return nil
}

func (s *Sink) forget(r round) {
	for _, raw := range r.others {
		s.memory.add(raw)
	}
	s.memory.endRound(r.drained)
}
