// Package trace is the sink that prints a recording's system calls, and sums them.
package trace

import (
	"cmp"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/view/calls"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Options say what to print.
type Options struct {
	Filter syscalls.Filter
	Format calls.Format
	Lines  bool // print each call
	Sums   bool // keep a summary
	Stacks bool // print each call's stack
	Live   bool // the source is this machine now, and may never end
}

// Prepare returns the options of a session that the sink can read.
func (o Options) Prepare(s session.Options) session.Options {
	s.Bounded = true
	s.Records = func(t record.Type) bool {
		return t == record.TypeFork || t == record.TypeExit || t == record.TypeLost
	}
	if !o.Stacks {
		s.Depth, s.Detail = 1, names.Detail{}
	}
	s.Detail.Inline = false
	return s
}

// HasCalls reports whether some of a recording's events are system calls.
func HasCalls(events []perfdata.Event) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(events, func(e perfdata.Event) bool { return e.Name == name })
	}
	return has(syscalls.EventName) || has(EnterEvent) && has(ExitEvent)
}

// MayMisname reports whether a recording's calls do not say which are those of 32-bit programs.
func MayMisname(events []perfdata.Event) bool {
	return slices.ContainsFunc(events, func(e perfdata.Event) bool {
		return e.Name == EnterEvent && e.Attr.SampleType&record.SampleRegsUser == 0
	})
}

// NewTable returns the calls of the machine that a recording is from.
func NewTable(header *perfdata.Header) (*syscalls.Table, error) {
	return syscalls.NewTable(cmp.Or(header.Arch, runtime.GOARCH))
}

// Printer is the sink.
type Printer struct {
	Options
	Summary syscalls.Summary

	out     io.Writer
	text    []byte
	table   *syscalls.Table
	session *session.Session
	files   syscalls.Files
	halves  halves
	entry   calls.Entry
	whole   bool   // each sample is a call, and not half of one
	lost    uint64 // as printed so far
}

// New returns a printer of a session whose options came from [Options.Prepare].
func New(out io.Writer, s *session.Session, table *syscalls.Table, options Options) *Printer {
	return &Printer{Options: options, Summary: syscalls.Summary{}, out: out, table: table, session: s}
}

// Run prints the calls in the order in which they returned.
func (p *Printer) Run() error {
	for b, err := range p.session.Batches() {
		if err == nil {
			err = p.addBatch(b)
		}
		if err != nil {
			return errors.Join(err, p.flush())
		}
	}
	for _, e := range p.halves.unfinished() {
		p.show(e)
	}
	p.appendLost(p.unannounced())
	return p.flush()
}

// unannounced returns what was lost after the last sample, of which no ring could tell.
func (p *Printer) unannounced() uint64 {
	account := p.session.Loss.Account()
	total := account.Sum().Lost.N
	return total - min(total, p.lost)
}

func (p *Printer) addBatch(b *replay.Batch) error {
	events := b.Recording.Events
	whole := slices.IndexFunc(events, func(e perfdata.Event) bool { return e.Name == syscalls.EventName })
	p.whole = whole >= 0
	p.halves.learn(&b.Recording)
	for i := range b.Events {
		e := &b.Events[i]
		switch {
		case e.Other != nil:
			p.addRecord(e.Other.Record, events)
		case int(e.Index) == whole:
			if err := p.addCall(b, e); err != nil {
				return err
			}
		default:
			p.addHalf(b, e)
		}
	}
	const worthWriting = 256 << 10
	if len(p.text) < worthWriting && !b.EndsRound {
		return nil
	}
	if p.Live && b.EndsRound && p.session.Names.Crowded(0) {
		if err := p.session.Names.Trim(nil); err != nil {
			return err
		}
	}
	return p.flush()
}

func (p *Printer) addRecord(r record.Record, events []perfdata.Event) {
	switch r := r.(type) {
	case *record.Fork:
		if r.PID != r.ParentPID {
			p.files.Fork(r.ParentPID, r.PID)
		}
		p.halves.fork(r.TID)
	case *record.Exit:
		if r.PID == r.TID {
			p.files.Exit(r.PID)
		}
	case *record.Lost:
		attr := &events[r.Event].Attr
		if attr.Type == record.PMUSoftware && attr.Config == record.SoftwareDummy {
			p.files = syscalls.Files{} // A process may have been born unseen, with the id of another.
			return
		}
		p.halves.forget()
		p.appendLost(r.Count)
	}
}

func (p *Printer) addCall(b *replay.Batch, e *replay.Event) error {
	entry := &p.entry
	if err := p.table.Decode(&entry.Call, e.Fields.Raw, e.Time); err != nil {
		return err
	}
	if p.Lines {
		p.files.Follow(e.Task.PID, &entry.Call)
	}
	if entry.State != syscalls.Inherited && p.Filter.Keeps(&entry.Call) {
		p.describe(entry, b, e)
		p.show(entry)
	}
	return nil
}

// describe says who made a call.
func (p *Printer) describe(entry *calls.Entry, b *replay.Batch, e *replay.Event) {
	entry.PID, entry.TID = e.Task.PID, e.Task.TID
	entry.Comm = e.Task.Comm
	entry.Frames = entry.Frames[:0]
	if !p.Stacks {
		return
	}
	for _, id := range e.Chain {
		if l := b.Locations[id]; l.Mode != record.ModeKernel {
			entry.Frames = append(entry.Frames, p.session.Names.Frame(l, names.Detail{Symbols: true}))
		}
	}
}

func (p *Printer) show(e *calls.Entry) {
	if !p.Filter.Keeps(&e.Call) {
		return
	}
	if p.Lines {
		p.text = p.Format.AppendCall(p.text, e)
	}
	if p.Sums && e.State == syscalls.Finished {
		p.Summary.Sum(e.TID, e.Comm, e.Spec).Add(e.Duration, e.Errno() != 0)
	}
}

func (p *Printer) appendLost(count uint64) {
	if count > 0 {
		p.lost += count
		p.text = p.Format.AppendLost(p.text, count, p.whole)
	}
}

func (p *Printer) flush() error {
	if len(p.text) == 0 {
		return nil
	}
	_, err := p.out.Write(p.text)
	p.text = p.text[:0]
	return err
}
