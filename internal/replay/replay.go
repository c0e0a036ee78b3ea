// Package replay is the engine that every recording passes through, whether it is being
// made or read:
//
//	source -> order -> machine -> batches of events -> stages -> sink
//
// Ordering, the machine and the ordered stages run on one goroutine. The parallel stages
// run on all cores, each on a whole batch. The sink is a loop over [Engine.Batches], which
// gets them in time order, so nothing depends on the number of cores.
package replay

import (
	"iter"

	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Source is a recording: a file, a pipe or rings. Its layout may grow as its records pass.
// While the engine runs, only its reader and its ordered stages may use the source.
type Source interface {
	Records() iter.Seq2[record.Raw, error]
	Layout() *record.Layout
}

// Describer is a source that says what it is, for [Batch.Recording]. It may add to the
// slices that it has returned, but must not change their items.
type Describer interface {
	Events() []perfdata.Event
	Header() *perfdata.Header
}

// TypeBarrier is no record of a recording. From a source, it ends the batch at once, so
// that a sink which asks for it learns when it has all that the rounds so far have settled.
const TypeBarrier record.Type = 1<<16 - 1

// Stage changes, adds or drops the events of a batch.
type Stage func(*Batch)

// Options say what an engine does between its source and its sink.
type Options struct {
	// Machine, if set, is the one to keep up to date, for stages that need it as they are made.
	Machine *machine.Machine
	// Ordered stages see every batch, in order. They hold up the reader, so they must be cheap.
	Ordered []Stage
	// Parallel stages follow them. Each core makes its own, which sees some of the batches.
	// What it does with one must not depend on the others.
	Parallel []func() Stage

	// Records says which records other than samples become events. If nil, none does.
	Records func(record.Type) bool
	// Whole keeps what it takes to write each event again: the Fields of every sample,
	// and the Raw of every other record.
	Whole bool
	// RawSamples, with Whole and Records, puts before each sample an event that has it as its Other.
	RawSamples bool
	// NoStacks may leave out call chains and stack dumps, which saves keeping them.
	NoStacks bool
	// Cgroups gives each sample that names its cgroup a label.
	Cgroups bool
	// Rounds ends a batch with each round, for a sink that must not wait for later records.
	Rounds bool
	// Borrow saves copying stack dumps. The source must leave each record as it is until the
	// sink is done with the batch that ends the round after the record's own. It needs Rounds.
	Borrow bool
	// OneCore runs the whole engine in the sink's loop, with no Parallel stages. That takes
	// less CPU time in all, which matters more than speed beside a program that is measured.
	OneCore bool

	// Loss, if set, is given every record. It may be read once the batches have ended.
	Loss *loss.Tally
	// Live, if set, says that the source is this machine now, and may never end. The engine
	// then forgets what is gone, as [machine.Reaper] describes. It implies Rounds.
	Live *machine.Probes
}

// Engine is one pass over a recording.
type Engine struct {
	// Machine changes while the engine runs. Until the batches have ended, only the ordered
	// stages may use it, and find it as it was after the last event of their batch.
	Machine *machine.Machine
	// Strays counts the records that belong to no event of the recording, which are skipped.
	// It may be read once the batches have ended.
	Strays int

	source  Source
	options Options
	// spare has a place for each batch that can be under way, so memory is the same in every run.
	spare chan *Batch
}

// New returns an engine at the start of a source.
func New(source Source, options Options) *Engine {
	options.Rounds = options.Rounds || options.Live != nil
	if options.Machine == nil {
		options.Machine = machine.New()
	}
	e := &Engine{Machine: options.Machine, source: source, options: options, spare: make(chan *Batch, parallel.Window()+2)}
	if options.Live != nil {
		return e // Few batches are under way, and turning over more would only cost page faults.
	}
	for range cap(e.spare) {
		e.spare <- new(Batch)
	}
	return e
}

// Batches reads the source to its end, and yields its events. Each batch is borrowed until
// the loop advances. After damage it yields all that came before, and then the error.
//
// When the loop ends the engine has stopped. To leave it early it waits for the source's next records.
func (e *Engine) Batches() iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		for b, err := range e.batches() {
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(b, nil) {
				return
			}
			if b.err != nil {
				yield(nil, b.err)
				return
			}
			b.reset()
			select {
			case e.spare <- b:
			default:
			}
		}
	}
}

func (e *Engine) batches() iter.Seq2[*Batch, error] {
	if !e.options.OneCore {
		return parallel.Map(e.read, e.workers())
	}
	return func(yield func(*Batch, error) bool) {
		e.read(func(b *Batch) bool { return yield(b, nil) })
	}
}

func (e *Engine) newBatch() *Batch {
	select {
	case b := <-e.spare:
		return b
	default:
		return new(Batch)
	}
}

func (e *Engine) workers() func() func(*Batch) {
	if len(e.options.Parallel) == 0 {
		return nil
	}
	return func() func(*Batch) {
		var stages []Stage
		for _, newStage := range e.options.Parallel {
			stages = append(stages, newStage())
		}
		return func(b *Batch) {
			for _, stage := range stages {
				stage(b)
			}
		}
	}
}
