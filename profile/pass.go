package profile

import (
	"fmt"
	"maps"

	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// A pass is the sink that turns the engine's events into samples.
type pass struct {
	*Profile
	detail  names.Detail
	formats tracefmt.Formats
	sample  Sample
	labels  label.Set // what sample.Labels was made from

	// Each location is named once, for as long as its numbering lasts.
	numbering *stack.Locations
	frames    [][]Frame // by location
	scratch   []stack.Frame
	examiner  *endings.Examiner
	endings   endings.Counts

	rounds     int
	unnamedJIT bool // since the last trim
}

func newPass(p *Profile) *pass { return &pass{Profile: p, detail: p.sessionOptions().Detail} }

// run returns nil if yield has asked it to stop.
func (p *pass) run(yield func(*Sample, error) bool) error {
	var attrs []record.Attr
	var failure error
	for b, err := range p.session.Batches() {
		if err != nil {
			failure = fmt.Errorf("%s: %w", p.request.Name, err)
			break
		}
		attrs = b.Attrs
		for i := range b.Events {
			if p.closed.Load() || !yield(p.convert(b, &b.Events[i]), nil) {
				p.warnOfCuts(attrs)
				return nil
			}
		}
		if p.job != nil && b.EndsRound {
			p.endRound()
		}
	}
	p.finish(failure == nil)
	p.warnOfCuts(attrs)
	return failure
}

func (p *pass) warnOfCuts(attrs []record.Attr) {
	if text := p.endings.Describe(attrs); text != "" {
		p.warn(text)
	}
}

// finish settles the account, and warns of what the recording lacks.
func (p *pass) finish(whole bool) {
	if p.job != nil {
		account := p.job.Loss()
		for _, warning := range loss.Warnings(account) {
			p.warn(warning)
		}
		p.settle(account)
		return
	}
	p.request.WarnOfDamage(p.file)
	if whole {
		p.request.WarnOfGaps(p.file, p.session)
		p.settle(p.session.Loss.Account())
	}
}

func (p *Profile) settle(account loss.Account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.account = account
}

// jitRounds is how many rounds pass before the file of a JIT with unnamed code is read again.
const jitRounds = 10

// endRound bounds the names of a live profile.
func (p *pass) endRound() {
	p.rounds++
	if !p.session.Names.Crowded(0) && (!p.unnamedJIT || p.rounds < jitRounds) {
		return
	}
	p.rounds, p.unnamedJIT = 0, false
	p.numbering = nil
	if err := p.session.Names.Trim(nil); err != nil {
		p.warn(err.Error())
	}
}

func (p *pass) convert(b *replay.Batch, e *replay.Event) *Sample {
	if b.Numbering != p.numbering {
		p.numbering, p.frames = b.Numbering, nil
		p.examiner = endings.NewExaminer(p.session.Names, p.request.Depth)
	}
	event := &b.Recording.Events[e.Index]
	s := &p.sample
	s.Event, s.Time, s.CPU = event.Name, e.Time, e.CPU
	s.PID, s.TID, s.Comm = e.Task.PID, e.Task.TID, e.Task.Comm
	s.Weight, s.Unit = e.Weight, unitOf(e.Unit)
	if e.Labels != p.labels {
		p.labels, s.Labels = e.Labels, maps.Collect(e.Labels.All())
	}
	s.Frames = s.Frames[:0]
	for _, id := range e.Frames {
		s.Frames = append(s.Frames, p.framesAt(b, id)...)
	}
	s.Cut = false
	if p.request.Depth != 1 {
		if ending := p.examiner.Ending(b, e); ending != unwind.Unexamined {
			p.endings[ending]++
			s.Cut = endings.Cuts(ending)
		}
	}
	s.format, s.raw = nil, e.Fields.Raw
	// A member of a group has the leader's sample, whose data is not its own.
	if event.Attr.Type == record.PMUTracepoint && len(s.raw) > 0 && e.Fields.Event == int(e.Index) {
		s.format = p.formatOf(b, event.Name, event.Attr.Config)
	}
	return s
}

func (p *pass) formatOf(b *replay.Batch, name string, id uint64) *tracefmt.Format {
	format, err := p.formats.Of(b.Recording.Header.TracingData, id)
	if err != nil {
		p.warn(fmt.Sprintf("cannot read the fields of %s: %v", name, err))
	}
	return format
}

func (p *pass) framesAt(b *replay.Batch, id stack.LocationID) []Frame {
	if int(id) >= len(p.frames) {
		p.frames = append(p.frames, make([][]Frame, len(b.Locations)-len(p.frames))...)
	}
	if p.frames[id] == nil {
		p.frames[id] = p.name(b.Locations[id])
	}
	return p.frames[id]
}

func (p *pass) name(l stack.Location) []Frame {
	p.scratch = p.session.Names.AppendFrames(p.scratch[:0], l, p.detail)
	frames := make([]Frame, len(p.scratch))
	for i := range p.scratch {
		f := &p.scratch[i]
		frames[i] = Frame{Function: f.Symbol, File: f.File, Line: f.Line, Object: f.Path, Address: f.Address, Kind: kindOf(f.Kind)}
		if f.ObjectKind == machine.Kernel || f.ObjectKind == machine.Anonymous {
			frames[i].Object = f.Object
		}
		p.unnamedJIT = p.unnamedJIT || f.Kind == stack.JIT && f.Symbol == ""
	}
	return frames
}
