// Package rolling spreads a recording over several files, or keeps only its latest
// part, so that each file stands alone.
//
// It keeps a machine up to date with the records, and opens each file with that machine's
// description of itself. Reading /proc again would miss a task that was born in one file
// and whose last samples are in the next.
package rolling

import (
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Options says what to keep, and how to look at the system.
type Options struct {
	// Window, if it is not 0, holds records back until Dump, and keeps only the
	// latest rounds that have this many bytes of samples.
	Window int

	machine.Probes
	HasBTF func(id uint32) bool // whether the kernel still has that BTF
}

// Sink is a [recorder.Sink] whose file can change between rounds.
type Sink struct {
	layout *record.Layout
	now    func() time.Time
	past   *past
	window *window // nil if records go straight to the file
	file   recorder.Sink
	share  Share
	begun  bool // what was there at the start has been described
}

// New returns a sink that writes to file.
func New(file recorder.Sink, layout *record.Layout, options Options) *Sink {
	s := &Sink{layout: layout, now: options.Now, file: file, share: newShare(layout)}
	var waiting func() int
	if options.Window > 0 {
		s.window = &window{size: options.Window}
		waiting = func() int { return len(s.window.rounds) }
	}
	s.past = newPast(layout, options, waiting)
	return s
}

// Switch goes on in another file. With a window, call Dump first.
func (s *Sink) Switch(file recorder.Sink) error {
	s.file = file
	s.share = newShare(s.layout)
	if s.window != nil {
		return nil
	}
	return s.beginFile()
}

func (s *Sink) beginFile() error {
	err := s.past.describe(s.file)
	s.share.Programs = len(s.past.programs.byID)
	return err
}

// Share returns the present file's share of the samples.
func (s *Sink) Share() Share { return s.share }

func (s *Sink) write(records []byte) (int, error) {
	for raw := range record.Split(records) { // The file refuses records that are not whole.
		if raw.Type == record.TypeSample {
			s.share.keep(s.layout, raw)
		}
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
	w := s.window
	switch {
	case w == nil && raw.Type == record.TypeSample:
		s.share.keep(s.layout, raw)
		return s.file.WriteRaw(raw)
	case w == nil:
		s.past.add(raw)
		return s.file.WriteRaw(raw)
	case !s.begun:
		s.begun = raw.Type == record.TypeFinishedInit
		s.past.add(raw)
	case raw.Type == record.TypeSample:
		w.open.samples = raw.Append(w.open.samples)
	default:
		w.open.others = append(w.open.others, raw.Clone())
		w.open.weight += recordWeight + len(raw.Body)
	}
	return nil
}

// Preview makes the sink a [recorder.Previewer], if its file is one and is being written.
func (s *Sink) Preview(m *record.Mmap) {
	if file, ok := s.file.(recorder.Previewer); ok && s.window == nil {
		file.Preview(m)
	}
}

// AddBPFProgram takes a program, which every file gets in which it can have run.
func (s *Sink) AddBPFProgram(p record.BPFProgram) error {
	s.past.programs.add(p)
	if s.window == nil {
		s.share.Programs++
		return s.past.programs.write(s.file, p)
	}
	for _, f := range p.Functions {
		s.window.open.weight += len(f.Code)
	}
	return nil
}

// AddBTF takes type information, which a file gets with the first program that uses it.
func (s *Sink) AddBTF(b record.BTF) error {
	s.past.programs.addBTF(b)
	if s.window != nil {
		s.window.open.weight += len(b.Data)
	}
	return nil
}

// EndRound follows each pass over all rings.
func (s *Sink) EndRound() error {
	if s.window == nil {
		s.past.endRound(s.now())
		return s.file.EndRound()
	}
	s.window.endRound(s.now())
	for s.window.overflows() {
		oldest := s.window.pop()
		for raw := range record.Split(oldest.samples) {
			if raw.Type == record.TypeSample {
				s.share.Overwritten[eventOf(s.layout, raw)]++
			}
		}
		s.addToPast(oldest)
	}
	return nil
}

func (s *Sink) addToPast(r round) {
	for _, raw := range r.others {
		s.past.add(raw)
	}
	s.past.endRound(r.drained)
}
