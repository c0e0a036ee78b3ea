// Package session sets the engine up for reading: it chooses the stages that complete a
// sample's stack, and has a namer follow the recording.
package session

import (
	"cmp"
	"debug/elf"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// Source is a recording: a file, a pipe, or one that is being made. Its events and header
// may grow as its records pass.
type Source interface {
	replay.Source
	replay.Describer
	names.Source
}

// Options say how much of each sample a session keeps, and where names come from.
type Options struct {
	Objects object.Options
	Depth   int // the frames to keep of each stack; 0 for all
	// Detail is what will be asked of the locations. Each file starts to load when it is first hit.
	Detail names.Detail
	// OwnPace leaves it to the sink to say what should load, with [names.Namer.Prepare].
	OwnPace bool
	// Unfolded keeps the native frames that the frames of a language stand for.
	Unfolded bool
	// NoInline leaves out the functions that a language's compiler has inlined.
	NoInline bool

	Keep    func(*replay.Event) bool // if set, which samples to keep; all cores call it
	Switch  stage.Switching          // which to keep, by the samples before them
	Slices  stage.Slicing            // for [label.Time]
	Labels  label.Wanted             // by the sink
	Weight  string                   // a field, or [stage.Latency]; if empty, the period
	Records func(record.Type) bool   // as in [replay.Options]
	Raw     bool                     // with Records, each record has its bytes, and each sample comes as a record too
	Subject hardware.Subject         // what the events that reach the sink stand for
	Wall    bool                     // add the stage [waits.Wall]
	Rounds  bool                     // as in [replay.Options]
	Live    *machine.Probes          // as in [replay.Options]
	Bounded bool                     // the sink keeps no ids of locations, and its memory must not grow
}

// A location keeps its object alive, and a live machine makes new objects without end.
const maxLocations, maxLiveLocations = 1 << 18, 1 << 15

// Session is one pass over a recording.
type Session struct {
	Names *names.Namer
	Loss  *loss.Tally // may be read once the batches have ended

	engine    *replay.Engine
	pairs     stage.Pairs
	unweighed atomic.Int64
}

// New returns a session at the start of source. The caller closes it.
func New(source Source, options Options) *Session {
	m := machine.New()
	s := &Session{Names: names.New(source, m, options.Objects), Loss: loss.NewTally(source)}
	ordered := []replay.Stage{s.Names.Follow, stage.Deltas(source.Layout()), stage.Deferred()}
	paired := options.Weight == stage.Latency
	if paired {
		ordered = append(ordered, s.pairs.Process)
	}
	ordered = append(ordered, waits.Read(waits.Reading{
		Machine: m, Order: source.Layout().ByteOrder(),
		State: options.Labels.Has(label.State), Waker: options.Labels.Has(label.Waker),
	}))
	if options.Wall {
		ordered = append(ordered, waits.Wall())
	}
	if options.Switch.Any() {
		ordered = append(ordered, stage.Switch(options.Switch))
	}
	if live, ok := source.(*liveSource); ok {
		ordered = append(ordered, func(*replay.Batch) { s.Names.AddBPF(live.TakeBPF()) })
	}
	s.engine = replay.New(source, replay.Options{
		Machine:  m,
		Ordered:  ordered,
		Parallel: s.parallelStages(options),
		Records: func(t record.Type) bool {
			if paired && t == record.TypeLost {
				return true
			}
			return t == record.TypeDeferredCallchain || options.Records != nil && options.Records(t)
		},
		Whole:      options.Raw,
		RawSamples: options.Raw,
		NoStacks:   options.Depth == 1,
		Cgroups:    options.Labels.Has(label.Cgroup),
		Rounds:     options.Rounds,
		Live:       options.Live,
		Loss:       s.Loss,
	})
	return s
}

func (s *Session) parallelStages(options Options) (stages []func() replay.Stage) {
	stages = append(stages, stage.Fold(stage.Folding{
		Keep: options.Unfolded, NoStacks: options.Depth == 1, NoInline: options.NoInline,
	}))
	if options.Keep != nil {
		stages = append(stages, stage.Filter(options.Keep))
	}
	stages = append(stages, s.fieldStages(options)...)
	if slices.Contains(options.Labels.Names, label.Time) {
		stages = append(stages, stage.Slices(options.Slices))
	}
	stages = append(stages, s.hardwareStages(options)...)
	if options.Depth != 1 && options.Subject != hardware.Paths {
		stages = append(stages, stage.Unwind(stage.Unwinding{
			Machine: architecture, Table: s.Names.Table, Generated: s.Names.GeneratedTable, Depth: options.Depth,
		}))
	}
	locating := stage.Locating{Depth: options.Depth}
	switch {
	case options.Live != nil:
		locating.Limit = maxLiveLocations
	case options.Bounded:
		locating.Limit = maxLocations
	}
	if options.Detail.Symbols {
		locating.CodeTime = s.Names.CodeTime
		locating.Functions = s.Names
	}
	if options.Detail.Symbols && !options.OwnPace {
		locating.Found = func(l stack.Location) { s.Names.Prepare(l, options.Detail) }
	}
	return append(stages, stage.Locate(locating))
}

func architecture(b *replay.Batch) elf.Machine {
	return object.MachineOf(cmp.Or(b.Recording.Header.Arch, runtime.GOARCH))
}

// Batches is [replay.Engine.Batches]. Every sample has its frames, unwound if need be.
// One whose user stack the kernel deferred comes late, at the time of that stack.
//
// Inlined, each sink would get its own copy of the engine's loops.
//
//go:noinline
func (s *Session) Batches() iter.Seq2[*replay.Batch, error] {
	return func(yield func(*replay.Batch, error) bool) {
		for b, err := range s.engine.Batches() {
			if err == nil {
				s.Names.Reach(b)
			}
			if !yield(b, err) {
				return
			}
		}
	}
}

// Strays returns, once the batches have ended, how many records belonged to no event.
func (s *Session) Strays() int { return s.engine.Strays }

// Close closes the files that names came from.
func (s *Session) Close() error { return s.Names.Close() }
