// Package live keeps a profile of the latest samples of a recording that has no end,
// in bounded memory.
package live

import (
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// Options say what to keep of a stream.
type Options struct {
	Session session.Options
	Stacks  int  // how many pairs of thread and stack to keep apart
	CPUs    bool // tell CPUs apart

	// Move, if set, may give a sample another event and other labels. It sees only those two.
	Move func(aggregate.Context) aggregate.Context
}

// Profiler is a sink that follows a stream. Its methods may be called while Run runs.
type Profiler struct {
	options Options
	session *session.Session

	mu        sync.Mutex // held for each batch
	window    window
	numbering *stack.Locations // the engine's, which incoming translates from
	incoming  translator
	labels    label.Sieve
	counter   endings.Counter
	endings   endings.Counts
	rounds    uint64
	shown     *aggregate.Profile // by the last refresh, without the evicted cells
	inUse     int                // the objects that the last trim kept
}

// New returns a profiler. The caller runs it, and then closes it.
func New(stream session.Stream, options Options) *Profiler {
	p := &Profiler{options: options, session: session.NewLive(stream, options.Session), window: newWindow(options.Stacks)}
	p.shown = aggregate.NewProfile(new(aggregate.Tally), new(stack.Table), new(stack.Names))
	p.labels.Wanted = options.Session.Labels
	p.counter.Depth = options.Session.Depth
	if options.Session.Detail.Symbols {
		p.counter.Names = p.session.Names
	}
	return p
}

// Close closes the files that names came from.
func (p *Profiler) Close() error { return p.session.Close() }

// Run reads the stream to its end, or to an error.
func (p *Profiler) Run() error {
	for b, err := range p.session.Batches() {
		if err == nil {
			err = p.add(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trimRounds is how often the names are trimmed even if they are few, which reads JITs' files again.
const trimRounds = 300

func (p *Profiler) add(b *replay.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range b.Events {
		p.addSample(b, &b.Events[i])
	}
	if !b.EndsRound {
		return nil
	}
	p.rounds++
	if p.rounds%trimRounds != 0 && !p.session.Names.Crowded(p.inUse) {
		return nil
	}
	return p.trim()
}

func (p *Profiler) addSample(b *replay.Batch, e *replay.Event) {
	if b.Numbering != p.numbering {
		p.numbering, p.incoming = b.Numbering, translator{to: p.window.locations}
	}
	t := e.Task
	c := cell{origin: origin{event: int(e.Index), unit: e.Unit, pid: t.PID, tid: t.TID, comm: t.Comm, processComm: t.ProcessComm}}
	c.wait = e.Wait
	if p.options.CPUs {
		c.cpu = e.CPU
	}
	if p.labels.Any() {
		c.labels = p.labels.Keep(e.Labels)
	}
	if p.options.Move != nil {
		moved := p.options.Move(aggregate.Context{Event: c.event, Labels: c.labels})
		c.event = moved.Event
		c.labels = moved.Labels
	}
	c.stack = p.window.stacks.Intern(p.incoming.stack(e.Frames, b.Locations))
	p.window.add(c, len(e.Frames), e.Weight)
	if p.options.Session.Depth != 1 {
		p.counter.Add(b, e, c.stack)
	}
	if p.window.overfull() {
		p.compact()
	}
}

// compact numbers the stacks anew, so it first examines those that have been sampled.
func (p *Profiler) compact() {
	p.endings.Add(p.counter.Take(p.window.stacks, p.window.locations.All()))
	p.window.compact()
	p.numbering = nil
}

// trim lets go of the names that neither the window nor the last refresh needs.
func (p *Profiler) trim() error {
	p.compact()
	inUse := map[*machine.Object]bool{}
	for _, locations := range [][]stack.Location{p.window.locations.All(), p.shown.Sites.Locations} {
		for _, l := range locations {
			if l.Object != nil {
				inUse[l.Object] = true
			}
		}
	}
	p.inUse = len(inUse)
	return p.session.Names.Trim(inUse)
}

// Rounds returns how many of the stream's rounds have been taken in.
func (p *Profiler) Rounds() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rounds
}

// Endings tells of all the stacks up to the last refresh.
func (p *Profiler) Endings() endings.Counts {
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
	tally, stacks, locations := p.window.snapshot()
	p.shown = aggregate.NewProfile(tally, stacks, p.session.Names.Name(locations, p.options.Session.Detail))
	profile := p.window.withEvicted(*p.shown)
	var waits []int
	for _, c := range profile.Contexts {
		if c.Wait && !slices.Contains(waits, c.Event) {
			waits = append(waits, c.Event)
		}
	}
	for i := range profile.Cells { // Waits are shown as times, and so cannot stay in parts.
		if c := &profile.Cells[i]; slices.Contains(waits, profile.Contexts[c.Context].Event) {
			c.Period /= parts
		}
	}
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
	l, total, err := annotate.OfFrame(p.session.Names, p.shown, f, keep, sources)
	for event, w := range p.window.evicted {
		evicted := make(annotate.Weights, event+1)
		evicted[event] = w.whole()
		total.Add(evicted)
	}
	return l, total, err
}
