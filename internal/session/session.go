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
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Source is a recording. Its events and header may grow as its records pass.
type Source interface {
	Records() iter.Seq2[record.Raw, error]
	Layout() *record.Layout
	Events() []perfdata.Event
	Header() *perfdata.Header
}

// Options say how much of each sample a session keeps, and where names come from.
type Options struct {
	Objects object.Options
	Depth   int  // the frames to keep of each stack; 0 for all
	Symbols bool // names will be wanted, so start to load each file when it is first hit
}

// Session is one pass over a recording. It is not safe for concurrent use.
type Session struct {
	Machine *machine.Machine
	Stacks  *stack.Table
	Loss    loss.Tally
	Strays  int // records skipped because they belong to no event of the recording

	source   Source
	depth    int
	previous map[uint64]uint64 // by id: the count in the last sample that carried one
	*namer
}

// Sample is a sample with the thread that it hit.
type Sample struct {
	record.Sample
	Thread *machine.Thread
}

// New returns a session at the start of source. The caller closes it.
func New(source Source, options Options) *Session {
	m := machine.New()
	s := &Session{Machine: m, Stacks: stack.NewTable(m), source: source, depth: options.Depth, previous: map[uint64]uint64{}}
	if s.depth <= 0 {
		s.depth = math.MaxInt
	}
	s.namer = newNamer(source, m, options)
	return s
}

// Samples yields the samples in time order. Each is borrowed until the loop advances.
func (s *Session) Samples() iter.Seq2[*Sample, error] {
	return func(yield func(*Sample, error) bool) {
		layout := s.source.Layout()
		var sample Sample
		for raw, err := range record.Order(s.source.Records(), layout) {
			switch {
			case err != nil:
			case raw.Type == record.TypeSample:
				if err = layout.Sample(raw, &sample.Sample); err == nil && !s.deliver(&sample, yield) {
					return
				}
			case raw.Type < record.TypeAttr:
				err = s.apply(layout, raw)
			}
			if err == nil {
				continue
			}
			if !errors.Is(err, record.ErrUnknownEvent) {
				yield(nil, err)
				return
			}
			s.Strays++
		}
	}
}

func (s *Session) apply(layout *record.Layout, raw record.Raw) error {
	r, err := layout.Decode(raw)
	if err != nil {
		return err
	}
	s.Machine.Apply(r)
	s.Loss.Add(r)
	return nil
}

// deliver yields a sample. One that carries counts, as a group leader's does with
// :S, stands for a sample of each counted event, worth what that counted meanwhile.
func (s *Session) deliver(sample *Sample, yield func(*Sample, error) bool) bool {
	sample.Thread = s.Machine.Thread(sample.PID, sample.TID)
	values := sample.Readout.Values
	if len(values) == 0 || values[0].ID == 0 {
		return yield(sample, nil)
	}
	for _, v := range values {
		event, known := s.source.Layout().Event(v.ID)
		previous := s.previous[v.ID]
		if !known || v.Count <= previous {
			continue
		}
		s.previous[v.ID] = v.Count
		sample.Event, sample.ID, sample.Period = event, v.ID, v.Count-previous
		if !yield(sample, nil) {
			return false
		}
	}
	return true
}

// Stack interns the stack of the sample that the loop is at.
func (s *Session) Stack(sample *Sample) stack.ID {
	known := len(s.Stacks.Locations())
	id := s.Stacks.Intern(sample.Thread.Space, &sample.Sample, s.depth)
	for _, location := range s.Stacks.Locations()[known:] {
		s.preload(location.Object)
	}
	return id
}

// Profile names a tally of this session's stacks. It leaves out symbols unless
// Options.Symbols is set, and source lines unless lines is.
func (s *Session) Profile(t *aggregate.Tally, lines bool) *aggregate.Profile {
	locations := s.Stacks.Locations()
	frames := make([]stack.Frame, len(locations))
	for i, location := range locations {
		frames[i] = s.Frame(location, lines)
	}
	return &aggregate.Profile{Contexts: t.Contexts, Cells: t.Cells, Stacks: s.Stacks.Stack, Frames: frames}
}
