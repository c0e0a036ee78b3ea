package recorder

import (
	"debug/elf"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync"

	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// A Previewer is a sink that wants to hear at once of generated code whose record is held
// back. The process may have ended by that record's turn, and taken its /tmp with it.
type Previewer interface{ Preview(*record.Mmap) }

// unwinding is a sink that takes records through the engine, which replaces stack dumps by
// call chains on all cores, and passes them on to another sink in time order.
type unwinding struct {
	*backlog
	sampled, stored *record.Layout
	tables          *unwindTables
	loans           loans
	waits           joined
	pages           *stackPages
	languages       *languages

	reached chan struct{} // a barrier
	stopped chan struct{} // closed once the engine has
	closing sync.Once

	mu   sync.Mutex // guards what follows
	sink Sink
	err  error

	// These are storage for the engine's sink.
	sample        record.Sample
	chain         []uint64
	body, samples []byte
}

func startUnwinding(
	sink Sink, sampled, stored *record.Layout, probes machine.Probes, j *offcpu.Joiner, l *languages,
) *unwinding {
	u := &unwinding{
		backlog: newBacklog(&trimmer{sampled: sampled, stored: stored}),
		sampled: sampled,
		stored:  stored,
		tables:  newUnwindTables(),
		pages:   newStackPages(sampled.Attrs()),
		reached: make(chan struct{}),
		stopped: make(chan struct{}),
		sink:    sink,

		languages: l,
	}
	l.host.Files = &u.tables.holder
	if j != nil {
		u.waits.joiner = j
		j.Write = u.writeJoined
	}
	go u.run(probes)
	return u
}

func (u *unwinding) AddBPFProgram(p record.BPFProgram) error {
	return u.withSink(func() error { return u.sink.AddBPFProgram(p) })
}

func (u *unwinding) AddBTF(b record.BTF) error {
	return u.withSink(func() error { return u.sink.AddBTF(b) })
}

// EndRound also reports what has gone wrong with earlier rounds.
func (u *unwinding) EndRound() error {
	u.send(record.TypeFinishedRound)
	return u.withSink(func() error { return nil })
}

// withSink calls use, which alone may use the sink meanwhile, unless that has failed.
func (u *unwinding) withSink(use func() error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil {
		u.err = use()
	}
	return u.err
}

// wait returns once the sink has all that the rounds so far have settled.
func (u *unwinding) wait() {
	u.send(replay.TypeBarrier)
	select {
	case <-u.reached:
	case <-u.stopped:
	}
}

// finish waits until the sink has everything. Nothing may be written after it.
func (u *unwinding) finish() (err error) {
	if u == nil {
		return nil
	}
	u.closing.Do(func() {
		u.backlog.close()
		<-u.stopped
		err = u.withSink(u.sink.EndRound)
	})
	return err
}

// close also lets go of the files. Until then the sink can share those that are gone.
func (u *unwinding) close() error {
	if u == nil {
		return nil
	}
	defer u.tables.close()
	err := u.finish()
	return errors.Join(err, u.languages.close())
}

func (u *unwinding) run(probes machine.Probes) {
	newStage := stage.Unwind(stage.Unwinding{
		Machine:   func(*replay.Batch) elf.Machine { return object.MachineOf(runtime.GOARCH) },
		Table:     u.tables.table,
		Generated: u.tables.generated,
		Recording: true,
		Runtimes:  append(u.languages.stages(), func() stage.Runtime { return u.trimmer }),
	})
	options := replay.Options{
		Records: func(t record.Type) bool { return t != record.TypeFinishedRound },
		Whole:   true,
		Borrow:  true,
		Live:    &probes,
		OneCore: u.fitsOneCore(),
	}
	if options.OneCore {
		options.Ordered = []replay.Stage{newStage()}
	} else {
		options.Parallel = []func() replay.Stage{newStage}
	}
	for batch, err := range replay.New(u, options).Batches() {
		// After a failure, which the next round reports, this only empties the backlog.
		_ = u.withSink(func() error {
			if err != nil {
				return fmt.Errorf("cannot unwind: %w", err)
			}
			return u.write(batch)
		})
		if err != nil {
			break
		}
		u.tables.holder.Forget(batch.Gone)
		for _, reader := range u.languages.readers {
			reader.Forget(batch.Gone)
		}
		if batch.EndsRound {
			u.loans.endRound(u.recycle)
		}
		if n := len(batch.Events); n > 0 && isBarrier(&batch.Events[n-1]) {
			u.reached <- struct{}{}
		}
	}
	u.pages.close()
	close(u.stopped)
	u.discard()
}

// oneCoreRate is the most samples a second that are unwound on one core.
const oneCoreRate = 16_000

// fitsOneCore reports whether samples cannot come fast enough to be worth passing between cores.
func (u *unwinding) fitsOneCore() bool {
	var rate uint64
	for _, attr := range u.sampled.Attrs() {
		if attr.SampleType&record.SampleStackUser != 0 {
			rate += sampleRate(attr)
		}
	}
	return u.waits.joiner == nil && rate*uint64(runtime.NumCPU()) <= oneCoreRate
}

func isBarrier(e *replay.Event) bool { return e.Other != nil && e.Other.Raw.Type == replay.TypeBarrier }

// Layout makes the backlog a source for the engine.
func (u *unwinding) Layout() *record.Layout { return u.sampled }

// Records shows the holder each record as it arrives, since a process may end before its turn.
func (u *unwinding) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		var ended, round int
		for raw, err := range u.records(func(batch []byte) { u.loans.lend(batch, round) }) {
			round = ended
			if raw.Type == record.TypeFinishedRound {
				ended++
			}
			if mapped.Follows(raw.Type) {
				u.hold(raw)
			}
			if !yield(raw, err) {
				return
			}
		}
	}
}

func (u *unwinding) hold(raw record.Raw) {
	rec, err := u.sampled.Decode(raw)
	if err != nil {
		return // The engine reports it.
	}
	m, ok := rec.(*record.Mmap)
	generated := ok && machine.IsJITMemory(m)
	if !generated {
		u.tables.holder.Note(rec) // A sink's holder shares the file when its turn comes.
	}
	for _, reader := range u.languages.readers {
		reader.Note(rec)
	}
	if sink, ok := u.sink.(Previewer); ok && generated && !m.Data && m.Time != 0 {
		u.mu.Lock()
		defer u.mu.Unlock()
		sink.Preview(m)
	}
}

// write passes a batch on. Samples that follow each other go in one piece, as from a ring.
func (u *unwinding) write(b *replay.Batch) error {
	if err := u.writeFunctions(); err != nil {
		return err
	}
	for i := range b.Events {
		if err := u.writeEvent(&b.Events[i]); err != nil {
			return err
		}
	}
	if err := u.flushSamples(); err != nil || !b.EndsRound {
		return err
	}
	return u.sink.EndRound()
}

func (u *unwinding) writeEvent(e *replay.Event) error {
	if e.Ending == unwind.NoDump {
		u.pages.request(e.Fields, &u.sampled.Attrs()[e.Fields.Event])
	}
	if u.waits.joiner != nil && u.waits.joiner.Add(e) || u.waits.err != nil {
		return u.waits.err
	}
	if e.Other == nil {
		return u.addSample(e)
	}
	if err := u.flushSamples(); err != nil || isBarrier(e) {
		return err
	}
	return u.sink.WriteRaw(e.Other.Raw)
}

func (u *unwinding) addSample(e *replay.Event) error {
	u.sample = *e.Fields
	s := &u.sample
	// An event that stores its dumps is left as it is.
	if u.stored.Attrs()[s.Event].SampleType != u.sampled.Attrs()[s.Event].SampleType {
		u.chain = unwind.Mark(append(u.chain[:0], e.Callchain...), e.Ending)
		s.Callchain = u.chain
	}
	raw, err := u.stored.Encode(s, u.body)
	if err != nil {
		return fmt.Errorf("cannot unwind: %w", err)
	}
	u.body = raw.Body
	u.samples = raw.Append(u.samples)
	return nil
}

func (u *unwinding) flushSamples() error {
	if len(u.samples) == 0 {
		return nil
	}
	_, err := u.sink.Write(u.samples)
	u.samples = u.samples[:0]
	return err
}
