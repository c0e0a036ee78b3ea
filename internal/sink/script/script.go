// Package script is the sink that prints a recording sample by sample. It names each
// address once, on one goroutine, and hands pages of entries to the others to format.
package script

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// Options say what to print.
type Options struct {
	Request load.Request
	View    lines.Options
	// InlineAll gives stacks of frame pointers their inlined functions too, unlike in perf.
	InlineAll bool
	Times     Times
	Dump      Dumping
	Records   func(record.Type) bool // which other records to print
	// Stream says that the recording is still arriving, so lines must not wait for later ones.
	Stream bool
	// Widen returns the filter after [filter.Filter.Widen], which takes a pass over the recording.
	// It is called once at most, for the first function that a name in the filter fits only in part.
	Widen func() (filter.Filter, error)
}

// Times says what the printed times count from.
type Times uint8

// The origins of times.
const (
	Absolute Times = iota
	SinceFirst
	SincePrevious
)

// Printer is one pass over a recording.
type Printer struct {
	Options
	source  load.Source
	order   binary.ByteOrder
	session *session.Session
	sites   *sites
	events  []*event // nil until an event is first needed
	formats tracefmt.Formats
	tracer  *tracefmt.Printer

	page    *page
	waiting []*page
	steady  bool // how far it reads ahead of naming shows in the output, so that must not depend on timing
	spare   sync.Pool
	send    func(*page) bool
	stopped bool
	err     error // what ended the reading early

	origin        uint64 // of relative times
	sourceWidth   int
	addresses     []uint64
	read, printed int // samples
	endings       endings.Counts
}

// An event is what it takes to print the samples of one of the recording's events.
type event struct {
	*lines.Event
	texts *texts
	ends  map[end]string
}

// New checks the options against a recording. The caller closes the printer.
func New(source load.Source, o Options) (*Printer, error) {
	if err := o.Request.Filter.Check(source.Layout()); err != nil {
		return nil, err
	}
	o.View.Arch, o.View.Clock = source.Header().Arch, source.Header().Clock
	// What is named as it is read gives its warnings among those of the pages.
	chained, namesEarly := false, o.Request.Filter.ByFrame()
	for i := range source.Events() {
		e, err := o.View.Event(&source.Events()[i], 0)
		if err != nil {
			return nil, err
		}
		chained = chained || e.Chained
		namesEarly = namesEarly || e.Named || e.Branching()
	}
	p := &Printer{Options: o, source: source, page: newPage(), tracer: tracefmt.NewPrinter(nil)}
	p.order = source.Layout().ByteOrder()
	p.session = session.New(source, p.sessionOptions(chained))
	p.steady = namesEarly || !p.session.Names.Settled()
	p.sites = newSites(p.session.Names, &p.Options)
	return p, nil
}

func (p *Printer) sessionOptions(chained bool) session.Options {
	o := p.Request.Session()
	o.OwnPace, o.Bounded = true, true
	o.Labels.Names = append(o.Labels.Names, label.State, label.Waker)
	o.Records, o.Rounds = p.Records, p.Stream
	if p.Dump != NoDump {
		o.Raw = true
		o.Records = func(record.Type) bool { return true }
	}
	if p.View.Choice.Asks(lines.Cgroup) {
		o.Labels.Names = append(o.Labels.Names, label.Cgroup)
	}
	switch {
	case !chained:
		o.Depth = 1
	case o.Depth == 1:
		o.Depth = 2 // A session of depth 1 makes no chains.
	}
	if f := &p.Request.Filter; f.ByMoment() || f.ByContext() {
		o.Keep = f.KeepsSample
	}
	return o
}

// Close closes the files that names came from.
func (p *Printer) Close() error { return p.session.Close() }

// Print prints the recording, and then gives notice of what the output lacks.
func (p *Printer) Print(w io.Writer) error {
	if err := p.write(w); err != nil {
		return err
	}
	return p.conclude()
}

func (p *Printer) conclude() error {
	p.err = cmp.Or(p.err, p.sites.err)
	p.warn()
	if p.err != nil {
		return fmt.Errorf("%s: %w", p.Request.Name, p.err)
	}
	return nil
}

func (p *Printer) noticef(format string, args ...any) {
	if p.Request.Notice != nil {
		p.Request.Notice(fmt.Sprintf(format, args...))
	}
}

func (p *Printer) warn() {
	p.Request.WarnOfDamage(p.source)
	p.Request.WarnOfGaps(p.source, p.session)
	if text := p.endings.Describe(p.source.Layout().Attrs()); text != "" {
		p.noticef("%s", text)
	}
	for i, e := range p.events {
		if e != nil && e.Fellback.Load() {
			p.noticef("the format of %s could not be evaluated, so its raw fields were printed", p.source.Events()[i].Name)
		}
	}
	switch {
	case p.err != nil, p.printed > 0:
	case p.read > 0:
		p.noticef("none of the %d samples of %s was selected", p.read, p.Request.Name)
	default:
		p.noticef("%s has no samples", p.Request.Name)
	}
}

// event prepares an event when it is first needed: a stream describes it piece by piece.
func (p *Printer) event(b *replay.Batch, i int32) *event {
	if int(i) < len(p.events) && p.events[i] != nil {
		return p.events[i]
	}
	all := b.Recording.Events
	if int(i) >= len(all) {
		return nil
	}
	width := 0
	for i := range all {
		width = max(width, len(all[i].Name))
	}
	view, err := p.View.Event(&all[i], width)
	if err != nil {
		p.err = err
		return nil
	}
	if view.Fields.Has(lines.Trace) {
		view.Format, err = p.formats.Of(b.Recording.Header.TracingData, all[i].Attr.Config)
	}
	if err != nil {
		p.noticef("cannot print the fields of %s: %v", all[i].Name, err)
	}
	p.events = append(p.events, make([]*event, len(all)-len(p.events))...)
	p.events[i] = &event{Event: view, texts: p.sites.textsOf(view.Style), ends: map[end]string{}}
	return p.events[i]
}

// start adds an entry to the page. It is valid until finish.
func (p *Printer) start(view *lines.Event, e *replay.Event) *lines.Entry {
	shown := int64(e.Time)
	if p.Times != Absolute && e.Time != 0 {
		shown -= int64(cmp.Or(p.origin, e.Time))
		if p.Times == SincePrevious || p.origin == 0 {
			p.origin = e.Time
		}
	}
	p.page.entries = append(p.page.entries, lines.Entry{Event: view, CPU: e.CPU, Time: e.Time, Shown: shown})
	return &p.page.entries[len(p.page.entries)-1]
}
