package recorder

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// lookingRingBytes is enough for rings of switches that are drained every few milliseconds.
const lookingRingBytes = 256 << 10

// waiting is the part of a recorder that records waits. The recorder's mutex guards its tracer.
type waiting struct {
	tracer    *offcpu.Tracer
	joiner    *offcpu.Joiner
	event     int // the index of offcpu-time
	ringBytes int
	enabled   bool
	err       error // of a look
	done      chan struct{}
}

// waitStacks returns how waits get their stacks, given the first of the sampled events. Dumps
// are always unwound at once: a wait's sample is made from several records, and holds no dump.
func (o *Options) waitStacks(like record.Spec, method string) record.Attr {
	const sides = record.FlagExcludeCallchainKernel | record.FlagExcludeCallchainUser
	spec := record.Spec{Attr: record.Attr{
		SampleType: like.Attr.SampleType & record.SampleCgroup, Flags: like.Attr.Flags & sides,
		SampleStackUser: like.Attr.SampleStackUser, SampleMaxStack: like.Attr.SampleMaxStack, ClockID: like.Attr.ClockID,
	}}
	if like.CallGraph == Dumps {
		spec.Attr.Flags &^= record.FlagExcludeCallchainUser
	}
	if o.FitDumps && like.CallGraph == Unwound && like.Attr.SampleStackUser == DefaultUnwoundSize {
		spec.Attr.SampleStackUser = 0 // Switches come at no modest rate.
	}
	Sampling{CallGraph: true, StackMethod: method, DumpSize: DefaultDumpSize}.chooseStacks(&spec)
	return spec.Attr
}

func (r *Recorder) openWaits(specs []record.Spec) error {
	if r.options.Waits == nil {
		return nil
	}
	setup := offcpu.Setup{
		Options: *r.options.Waits,
		Target:  r.target,
		Open:    perf.Options{NoInherit: r.options.NoInherit, OnExec: r.options.Held && !r.options.Paused},
		Held:    r.options.Held,
		Dump:    r.options.waitStacks(specs[0], Unwound),
		Notice:  func(text string) { r.notice("%s", text) },
	}
	setup.Stacks = setup.Dump
	if specs[0].CallGraph == FramePointers {
		setup.Stacks = r.options.waitStacks(specs[0], FramePointers)
	}
	setup.Target.Cgroup = cmp.Or(specs[0].Cgroup, r.target.Cgroup)
	tracer, err := offcpu.Open(setup)
	if err != nil {
		return fmt.Errorf("cannot record waits: %w", err)
	}
	r.waits = &waiting{tracer: tracer, done: make(chan struct{})}
	pages := ringPages([]record.Spec{{Attr: waitRate(setup)}}, len(r.metadata.Rings()))
	if tracer.Looks() {
		pages = lookingRingBytes / os.Getpagesize()
	}
	pages, err = mapAtMost(tracer.List(), cmp.Or(r.options.RingPages, pages))
	r.waits.ringBytes = pages * os.Getpagesize()
	return err
}

// waitRate returns an event that fills a ring as fast as waits may.
func waitRate(setup offcpu.Setup) record.Attr {
	attr := setup.Stacks
	attr.Type, attr.SamplePeriod = record.PMUTracepoint, 1
	attr.SampleType |= record.SampleRaw
	return attr
}

// listWaits adds offcpu-time to the events, after those that are sampled.
func (r *Recorder) listWaits() error {
	if r.waits == nil {
		return nil
	}
	main := r.waits.tracer.List().Events()[0]
	event := Event{Spec: r.waits.tracer.Stored(), Descriptors: main.Descriptors()}
	r.waits.event = len(r.events)
	r.events = append(r.events, event)
	if err := r.layout.Add(main.Spec().Attr, event.IDs()); err != nil {
		return err
	}
	return r.stored.Add(event.Spec.Attr, event.IDs())
}

// describeWaits gives the layout of the rings the tracer's other events, after all that are stored.
func (r *Recorder) describeWaits() (err error) {
	if r.waits != nil {
		r.waits.joiner, err = r.waits.tracer.Describe(r.layout, r.waits.event)
	}
	return err
}

func (r *Recorder) joiner() *offcpu.Joiner {
	if r.waits == nil {
		return nil
	}
	return r.waits.joiner
}

func (r *Recorder) startWaits() error {
	if r.waits == nil {
		return nil
	}
	r.waits.tracer.Start(r.sink, r.waits.ringBytes)
	for _, symbol := range waits.Symbols() {
		if err := r.write(symbol); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recorder) enableWaits() error {
	if r.waits == nil || r.waits.enabled {
		return nil
	}
	r.waits.enabled = true
	return r.locked(r.waits.tracer.Enable)
}

// watchWaits has the tracer's rings start rounds, or else has it look at blocked threads until Run returns.
func (r *Recorder) watchWaits() (stop func()) {
	w := r.waits
	if w == nil {
		return func() {}
	}
	r.pollers.Go(func() { r.relayWakeUps(w.tracer.List()) })
	if !w.tracer.Looks() {
		return func() {}
	}
	ticks := time.NewTicker(offcpu.LookInterval)
	r.pollers.Go(func() {
		defer ticks.Stop()
		for {
			select {
			case <-w.done:
				return
			case <-ticks.C:
				_ = r.locked(w.look) // The next round reports a failure.
			}
		}
	})
	return func() { close(w.done) }
}

func (w *waiting) look() error {
	if w.err == nil {
		w.err = w.tracer.Look()
	}
	return w.err
}

func (w *waiting) round() error {
	if w == nil {
		return nil
	}
	if w.err != nil {
		return w.err
	}
	return w.tracer.Round()
}

func (w *waiting) finish() error {
	if w == nil {
		return nil
	}
	return w.tracer.Finish()
}

func (w *waiting) close() error {
	if w == nil {
		return nil
	}
	return w.tracer.Close()
}

// appendWaitLoss appends the account of offcpu-time, if that is recorded.
func (r *Recorder) appendWaitLoss(losses []record.Loss) []record.Loss {
	if r.waits == nil {
		return losses
	}
	none := record.Figure{Exact: true}
	return append(losses, record.Loss{
		Samples: r.unwinding.waits.samples.Load(), Lost: r.waits.tracer.Lost(),
		Dropped: none, ProbeMissed: none, RecursionMissed: none, Throttled: none,
	})
}

// withWaits returns an account with the waits that have reached the sink, which no ring has held.
func (r *Recorder) withWaits(a Account) Account {
	if r.waits == nil || len(a.Losses) <= r.waits.event {
		return a
	}
	written := &r.unwinding.waits
	a.Losses = slices.Clone(a.Losses)
	a.Losses[r.waits.event].Samples = written.samples.Load()
	if a.Losses[r.waits.event].Lost.N > 0 { // The advice is then about the rings of waits.
		a.RingFilled = true
		a.RingPages = r.waits.ringBytes / os.Getpagesize()
	}
	a.Samples += written.samples.Load()
	if written.samples.Load() > 0 {
		a.sampledAt(written.first.Load())
		a.sampledAt(written.last.Load())
	}
	return a
}

// joined is the account of the waits that an engine's sink has written.
type joined struct {
	joiner               *offcpu.Joiner // nil if no waits are recorded
	samples, first, last atomic.Uint64
	err                  error
}

// writeJoined passes on what the joiner has made. The engine's sink finds a failure in u.waits.
func (u *unwinding) writeJoined(rec record.Record) {
	raw, err := u.stored.Encode(rec, u.body)
	if err != nil {
		u.waits.err = fmt.Errorf("cannot record a wait: %w", err)
		return
	}
	u.body = raw.Body
	s, isSample := rec.(*record.Sample)
	if !isSample {
		if err = u.flushSamples(); err == nil {
			err = u.sink.WriteRaw(raw)
		}
		u.waits.err = cmp.Or(u.waits.err, err)
		return
	}
	u.samples = raw.Append(u.samples)
	u.waits.first.CompareAndSwap(0, s.Time)
	u.waits.last.Store(s.Time)
	u.waits.samples.Add(1)
}
