package script

import (
	"cmp"
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/tracefmt"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A pass replays a recording on one goroutine, which names each address once, and
// hands batches of entries to the others to format.
type pass struct {
	*options
	cmd       *cobra.Command
	r         *perfdata.Reader
	replay    *session.Session
	selection *reading.Selection
	sites     *sites
	events    []*event // nil until an event is first needed
	formats   func() (*tracefmt.Set, error)
	tracer    *tracefmt.Printer
	live      bool // a stream, whose lines should not wait for later ones

	batch   *batch
	waiting []*batch
	spare   sync.Pool
	send    func(*batch) bool
	stopped bool
	err     error // what ended the reading early

	origin        uint64 // of relative times
	sourceWidth   int
	addresses     []uint64
	read, printed int // samples
}

type event struct {
	*lines.Event
	texts *texts
	ends  map[end]string
}

func newPass(cmd *cobra.Command, o *options, r *perfdata.Reader) (*pass, error) {
	selection, err := o.reading.Select(cmd, r)
	if err != nil {
		return nil, err
	}
	o.view.Arch, o.view.Clock = r.Header().Arch, r.Header().Clock
	chained := false
	for i := range r.Events() {
		e, err := o.view.Event(&r.Events()[i], 0)
		if err != nil {
			return nil, err
		}
		chained = chained || e.Chained
	}
	_, size := r.Progress()
	p := &pass{options: o, cmd: cmd, r: r, selection: selection, live: size == 0, batch: newBatch(0), tracer: tracefmt.NewPrinter(nil)}
	p.formats = sync.OnceValues(func() (*tracefmt.Set, error) {
		if len(r.Header().TracingData) == 0 {
			return nil, errors.New("the recording has no tracepoint formats")
		}
		return tracefmt.Parse(r.Header().TracingData)
	})
	settings := o.reading.Session(cmd)
	depth := settings.Depth
	switch {
	case !chained:
		settings.Depth = 1
	case depth == 1:
		settings.Depth = 2 // a session of depth 1 does not unwind
	}
	settings.Observe = p.observe
	p.replay = session.New(r, settings)
	p.sites = newSites(p.replay, depth, cmd.Flags().Changed("inline"))
	return p, nil
}

// event prepares an event when it is first needed: a stream describes it piece by piece.
func (p *pass) event(i int) *event {
	if i < len(p.events) && p.events[i] != nil {
		return p.events[i]
	}
	all, width := p.r.Events(), 0
	if i >= len(all) {
		return nil
	}
	for i := range all {
		width = max(width, len(all[i].Name))
	}
	view, err := p.view.Event(&all[i], width)
	if err != nil {
		p.err = err
		return nil
	}
	if view.Fields.Has(lines.Trace) {
		formats, err := p.formats()
		if err == nil {
			view.Format, err = formats.Format(all[i].Attr.Config)
		}
		if err != nil {
			cli.Noticef(p.cmd, "cannot print the fields of %s: %v", all[i].Name, err)
		}
	}
	p.events = append(p.events, make([]*event, len(all)-len(p.events))...)
	p.events[i] = &event{Event: view, texts: p.sites.textsOf(view.Style), ends: map[end]string{}}
	return p.events[i]
}

// start adds an entry to the batch. It is valid until finish.
func (p *pass) start(e *lines.Event, stamp *record.Stamp, comm string) *lines.Entry {
	shown := int64(stamp.Time)
	if (p.relative || p.delta) && stamp.Time != 0 {
		shown -= int64(cmp.Or(p.origin, stamp.Time))
		if p.delta || p.origin == 0 {
			p.origin = stamp.Time
		}
	}
	b := p.batch
	b.entries = append(b.entries, lines.Entry{Event: e, Comm: comm, PID: stamp.PID, TID: stamp.TID, CPU: stamp.CPU, Time: stamp.Time, Shown: shown})
	return &b.entries[len(b.entries)-1]
}

func (p *pass) add(s *session.Sample) {
	p.read++
	e := p.event(s.Event)
	if e == nil || e.Fields == 0 || !p.selection.KeepsSample(s) {
		return
	}
	p.sites.trim()
	if p.selection.ByFrame() && !p.sites.keeps(s, p.selection) {
		return
	}
	p.printed++
	entry, b, size := p.start(e.Event, &s.Stamp, s.Thread.Comm), p.batch, 0
	entry.Mode, entry.IP, entry.Period = s.Mode, s.IP, s.Period
	if e.Chained {
		entry.Chain = p.sites.chain(b, e.texts, s)
		p.replay.CountEnding(s)
	}
	if e.Fields.Has(lines.IP) && (!e.Chained || p.view.JSON) {
		entry.Leaf = p.sites.leaf(b, e.texts, s)
	}
	if e.Detailed() {
		entry.Detail = b.detail()
		p.detail(entry.Detail, e, s)
		size = entrySize + 2*len(s.Raw) + linkSize*len(s.Branches)
	}
	p.finish(size + linkSize*len(entry.Chain))
}

// detail copies what is borrowed of a sample, and names its other addresses.
func (p *pass) detail(d *lines.Detail, e *event, s *session.Sample) {
	*d = lines.Detail{
		Raw: append(d.Raw[:0], s.Raw...), Code: d.Code[:0], Branches: d.Branches[:0], Ends: d.Ends[:0],
		IntrRegs: record.Registers{ABI: s.IntrRegs.ABI, Values: append(d.IntrRegs.Values[:0], s.IntrRegs.Values...)},
		UserRegs: record.Registers{ABI: s.UserRegs.ABI, Values: append(d.UserRegs.Values[:0], s.UserRegs.Values...)},
		Addr:     s.Addr, PhysAddr: s.PhysAddr, Weight: s.Weight, DataSource: s.DataSource,
		DataPageSize: s.DataPageSize, CodePageSize: s.CodePageSize,
	}
	if e.Format != nil {
		p.addresses = p.tracer.Code(p.addresses[:0], e.Format, s.Raw)
		for _, addr := range p.addresses {
			d.Code = append(d.Code, p.sites.code(addr))
		}
	}
	if e.Named {
		d.Data = e.Style.Data().Leaf(p.sites.anywhere(s.Thread.Space, s.Addr, e.Style.Symbols()))
	}
	if e.Fields.Has(lines.DataSource) {
		p.sourceWidth = max(p.sourceWidth, len(lines.DescribeSource(s.DataSource)))
		d.SourceWidth = p.sourceWidth
	}
	if e.Branching() {
		d.Branches = append(d.Branches, s.Branches...)
		for _, b := range s.Branches {
			d.Ends = append(d.Ends, p.sites.end(e, s.Thread.Space, b.From), p.sites.end(e, s.Thread.Space, b.To))
		}
	}
}

// warn says what the output lacks.
func (p *pass) warn() {
	input.Warn(p.cmd, p.r)
	reading.WarnOfGaps(p.cmd, p.r, p.replay)
	reading.WarnOfStacks(p.cmd, p.r, p.replay)
	for i, e := range p.events {
		if e != nil && e.Fellback.Load() {
			cli.Noticef(p.cmd, "the format of %s could not be evaluated, so its raw fields were printed", p.r.Events()[i].Name)
		}
	}
	switch name := p.reading.Input.Name(p.cmd); {
	case p.err != nil, p.printed > 0:
	case p.read > 0:
		cli.Noticef(p.cmd, "none of the %d samples of %s was selected", p.read, name)
	default:
		cli.Noticef(p.cmd, "%s has no samples", name)
	}
}
