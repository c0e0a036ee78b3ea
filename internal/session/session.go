// Package session replays a recording: it puts the records in time order, keeps the
// machine up to date, and hands out samples whose addresses it can later name.
package session

import (
	"errors"
	"iter"
	"math"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/loss"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Source is a recording. Its events and header may grow as its records pass.
type Source interface {
	Records() iter.Seq2[record.Raw, error]
	Layout() *record.Layout
	Events() []perfdata.Event
	Header() *perfdata.Header
	AllSymbols() ([]perfdata.Symbols, bool)
}

// Options say how much of each sample a session keeps, and where names come from.
type Options struct {
	Objects object.Options
	Depth   int  // the frames to keep of each stack; 0 for all
	Symbols bool // names will be wanted, so start to load each file when it is first hit
	Inline  bool // functions that were inlined are frames too, in Profile and AppendFrames

	// Observe is given each of the kernel's records that is no sample, once the machine
	// has followed it, and the end of each round. It is called from Samples.
	Observe func(record.Record)
}

// Session is one pass over a recording. It is not safe for concurrent use.
type Session struct {
	Machine *machine.Machine
	Stacks  *stack.Table
	Loss    *loss.Tally
	Strays  int // records skipped because they belong to no event of the recording

	source   Source
	depth    int
	observe  func(record.Record)
	previous map[uint64]uint64 // by id: the count in the last sample that carried one
	chains
	*namer
}

// Sample is a sample with the thread that it hit. Unless Options.Depth is 1, its
// Callchain includes what its stack dump unwinds to.
type Sample struct {
	record.Sample
	Thread  *machine.Thread
	Ending  unwind.Ending // why the user part of Callchain ends, if that is known already
	Unwound bool          // that part comes from a stack dump
}

// New returns a session at the start of source. The caller closes it.
func New(source Source, options Options) *Session {
	m := machine.New()
	s := &Session{Machine: m, Stacks: stack.NewTable(m), Loss: loss.NewTally(source), source: source, depth: options.Depth, observe: options.Observe, previous: map[uint64]uint64{}}
	if s.depth <= 0 {
		s.depth = math.MaxInt
	}
	s.namer = newNamer(source, m, options)
	s.Stacks.CodeTime = s.codeTime
	return s
}

// Samples yields the samples in time order. Each is borrowed until the loop advances.
// One whose user stack the kernel deferred comes late, at the time of that stack.
func (s *Session) Samples() iter.Seq2[*Sample, error] {
	return func(yield func(*Sample, error) bool) {
		layout := s.source.Layout()
		var sample Sample
		for raw, err := range record.Order(s.source.Records(), layout) {
			switch {
			case err != nil:
			case raw.Type == record.TypeSample:
				if err = layout.Sample(raw, &sample.Sample); err == nil && !s.deliver(raw, &sample, yield) {
					return
				}
			case raw.Type == record.TypeDeferredCallchain:
				var r record.Record
				r, err = layout.Decode(raw)
				if deferred, ok := r.(*record.DeferredCallchain); ok && err == nil && !s.stitch(deferred, yield) {
					return
				}
			case raw.Type < record.TypeAttr:
				err = s.apply(layout, raw)
			case raw.Type == record.TypeFinishedRound && s.observe != nil:
				s.observe(new(record.FinishedRound))
			}
			if err == nil {
				continue
			}
			if !errors.Is(err, record.ErrUnknownEvent) {
				if s.releaseAll(yield) {
					yield(nil, err)
				}
				return
			}
			s.Strays++
		}
		s.releaseAll(yield)
	}
}

func (s *Session) apply(layout *record.Layout, raw record.Raw) error {
	r, err := layout.Decode(raw)
	if err != nil {
		return err
	}
	s.Machine.Apply(r)
	s.Loss.Add(r)
	if s.observe != nil {
		s.observe(r)
	}
	return nil
}

// deliver yields a sample. One that carries counts, as a group leader's does with
// :S, stands for a sample of each counted event, worth what that counted meanwhile.
func (s *Session) deliver(raw record.Raw, sample *Sample, yield func(*Sample, error) bool) bool {
	s.Loss.Add(&sample.Sample)
	sample.Thread = s.Machine.Thread(sample.PID, sample.TID)
	s.complete(sample)
	values := sample.Readout.Values
	if len(values) == 0 || values[0].ID == 0 {
		return s.postpone(raw, sample) || yield(sample, nil)
	}
	for _, v := range values {
		event, known := s.source.Layout().Event(v.ID)
		previous := s.previous[v.ID]
		if !known || v.Count <= previous {
			continue
		}
		s.previous[v.ID] = v.Count
		sample.Event, sample.ID, sample.Period = event, v.ID, v.Count-previous
		if !s.postpone(raw, sample) && !yield(sample, nil) {
			return false
		}
	}
	return true
}

// Stack interns the stack of the sample that the loop is at.
func (s *Session) Stack(sample *Sample) stack.ID {
	s.setTime(&sample.Sample)
	known := len(s.Stacks.Locations())
	id := s.Stacks.Intern(sample.Thread.Space, &sample.Sample, s.depth)
	for _, location := range s.Stacks.Locations()[known:] {
		s.preload(location.Object)
		s.warm(location)
	}
	if s.depth > 1 {
		s.noteEnding(id, sample)
	}
	return id
}

// Profile names a tally of this session's stacks. It leaves out symbols unless
// Options.Symbols is set, and source lines unless lines is.
func (s *Session) Profile(t *aggregate.Tally, lines bool) *aggregate.Profile {
	locations := s.Stacks.Locations()
	p := &aggregate.Profile{Contexts: t.Contexts, Cells: t.Cells, Stacks: s.Stacks.Stack, Frames: make([]stack.Frame, len(locations))}
	if s.inline {
		s.addInlined(p, lines)
		return p
	}
	for i, location := range locations {
		p.Frames[i] = s.Frame(location, lines)
	}
	return p
}
