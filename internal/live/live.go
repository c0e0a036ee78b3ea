// Package live keeps a profile of the latest samples of a recording that has no end,
// in bounded memory.
package live

import (
	"iter"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/annotate"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Stream is records in rounds, and the BPF programs that come beside them.
type Stream interface {
	Records() iter.Seq2[record.Raw, error]
	TakeBPF() ([]record.BPFProgram, []record.BTF)
}

// Options describe a stream, and say what to keep of it.
type Options struct {
	Layout  *record.Layout
	Events  []perfdata.Event
	Header  perfdata.Header
	Session session.Options

	Stacks      int                    // how many pairs of thread and stack to keep apart
	Lines, CPUs bool                   // tell source lines, and CPUs, apart
	Keep        func(record.Mode) bool // which samples count
	Exists      func(tid int32) bool   // whether a thread is still there
}

// Profiler follows a stream. Its methods may be called while Run runs.
type Profiler struct {
	options Options
	stream  Stream

	mu      sync.Mutex // held through each round
	session *session.Session
	window  window
	endings session.Endings
	shown   *aggregate.Profile // by the last refresh, without the evicted cells
	stacks  *stack.Table       // of shown

	rounds, changes int // since the last sweep; changes are records other than samples
	gone            []*machine.Thread
	sweepAt         int // the rounds until the last samples of gone have passed
}

// New returns a profiler. The caller runs it, and then closes it.
func New(stream Stream, options Options) *Profiler {
	p := &Profiler{options: options, stream: stream, window: newWindow(options.Stacks), shown: new(aggregate.Profile)}
	p.session = session.New(source{p}, options.Session)
	p.stacks, _ = p.session.Stacks.Subset(nil)
	return p
}

// Close closes the files that names came from.
func (p *Profiler) Close() error { return p.session.Close() }

// Run reads the stream to its end, or to an error.
func (p *Profiler) Run() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for sample, err := range p.session.Samples() {
		if err != nil {
			return err
		}
		if !p.options.Keep(sample.Mode) {
			continue
		}
		t := sample.Thread
		c := cell{origin{event: sample.Event, pid: t.PID, tid: t.TID, comm: t.Comm, processComm: t.Process.Comm}, p.session.Stack(sample)}
		if p.options.CPUs {
			c.cpu = sample.CPU
		}
		if p.window.add(c, len(p.session.Stacks.Stack(c.stack)), sample.Period); p.window.overfull() {
			p.compact()
		}
	}
	return nil
}

// compact renumbers the stacks, so it first judges those that have been sampled.
func (p *Profiler) compact() {
	for ending, n := range p.session.TakeEndings() {
		p.endings[ending] += n
	}
	p.session.Stacks = p.window.compact(p.session.Stacks)
}

// Endings tells of all the stacks up to the last refresh.
func (p *Profiler) Endings() session.Endings {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.endings
}

// Refresh returns the profile, and then lets its samples decay, or with zero forgets
// them. Periods are in proportion to the events' counts, and sample counts are rounded up.
func (p *Profiler) Refresh(zero bool) *aggregate.Profile {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.compact()
	tally, stacks := p.window.tally(p.session.Stacks)
	p.shown, p.stacks = p.session.Over(stacks).Profile(tally, p.options.Lines), stacks
	profile := p.window.withEvicted(*p.shown)
	if zero {
		p.window.age(0)
	} else {
		p.window.age(decay)
	}
	return profile
}

// Annotate is [annotate.OfFrame] for the last refresh.
func (p *Profiler) Annotate(f *stack.Frame, keep func(*aggregate.Context) bool, sources *annotate.Sources) (*annotate.Listing, annotate.Weights, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, total, err := annotate.OfFrame(p.session.Over(p.stacks), p.shown, f, keep, sources)
	for event, w := range p.window.evicted {
		evicted := make(annotate.Weights, event+1)
		evicted[event] = w.whole()
		total.Add(evicted)
	}
	return l, total, err
}

const (
	// A sweep comes after this many rounds, or sooner after this many changes.
	sweepRounds, sweepChanges = 300, 1 << 14
	// The header keeps this many of the latest BPF programs, and this much of the latest BTF.
	recentPrograms, recentBTFBytes = 1024, 16 << 20
)

// delayRounds is the most that a record takes through a recorder's backlog, and then through ordering.
const delayRounds = 256 + 4

// endRound takes in the new BPF programs, and now and then forgets what is of no more use.
func (p *Profiler) endRound() error {
	h := &p.options.Header
	programs, btf := p.stream.TakeBPF()
	h.BPFPrograms, h.BTF = append(h.BPFPrograms, programs...), append(h.BTF, btf...)
	if p.rounds++; p.rounds < sweepRounds && p.changes < sweepChanges && len(h.BPFPrograms) < 2*recentPrograms {
		return nil
	}
	// A thread that is missing now may still have samples on their way.
	var gone []*machine.Thread
	if p.sweepAt -= p.rounds; p.sweepAt <= 0 {
		gone, p.gone = p.gone, nil
	}
	p.rounds, p.changes = 0, 0
	p.compact()
	err := p.session.Forget(gone, p.stacks, p.options.Session)
	if p.gone == nil {
		p.sweepAt = delayRounds
		for t := range p.session.Machine.Threads() {
			if t.TID > 0 && !p.options.Exists(t.TID) {
				p.gone = append(p.gone, t)
			}
		}
	}
	h.BPFPrograms = slices.Clone(h.BPFPrograms[max(0, len(h.BPFPrograms)-recentPrograms):])
	first := len(h.BTF)
	for size := 0; first > 0 && size < recentBTFBytes; first-- {
		size += len(h.BTF[first-1].Data)
	}
	h.BTF = slices.Clone(h.BTF[first:])
	return err
}

// source presents the stream as a recording, and frees the profiler between its rounds.
type source struct{ *Profiler }

func (s source) Layout() *record.Layout   { return s.options.Layout }
func (s source) Events() []perfdata.Event { return s.options.Events }
func (s source) Header() *perfdata.Header { return &s.options.Header }

// AllSymbols returns none: names come from the machine itself.
func (s source) AllSymbols() ([]perfdata.Symbols, bool) { return nil, true }

func (s source) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		free := false
		take := func() {
			if free {
				s.mu.Lock()
				free = false
			}
		}
		defer take()
		for raw, err := range s.stream.Records() {
			if take(); raw.Type != record.TypeSample {
				s.changes++
			}
			if !yield(raw, err) {
				return
			}
			if raw.Type != record.TypeFinishedRound {
				continue
			}
			if err := s.endRound(); err != nil {
				yield(record.Raw{}, err)
				return
			}
			free = true
			s.mu.Unlock()
		}
	}
}
