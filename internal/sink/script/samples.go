package script

import (
	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

func (p *Printer) addSample(b *replay.Batch, s *replay.Event) {
	p.read++
	e := p.event(b, s.Index)
	if e == nil || e.Fields == 0 || !p.sites.keeps(s) {
		return
	}
	p.printed++
	entry := p.start(e.Event, s)
	entry.Comm, entry.PID, entry.TID = s.Task.Comm, s.PID, s.Task.TID
	entry.Mode, entry.IP, entry.Period = s.Mode, s.IP, s.Weight
	if s.Wait {
		entry.Wait = s.Labels
	}
	if e.Fields.Has(lines.Cgroup) {
		entry.Cgroup, _ = s.Labels.Get(label.Cgroup)
	}
	if e.Chained {
		entry.Chain = p.sites.chain(p.page, e.texts, s)
		if s.Ending != unwind.Unexamined {
			p.endings[endings.Unwound(p.session.Names, b, s)]++
		}
	}
	if e.Fields.Has(lines.IP) && (!e.Chained || p.View.JSON) {
		entry.Leaf = p.sites.text(p.page, e.texts, leaf, s.Frames[0])
	}
	size := linkSize * len(entry.Chain)
	if e.Detailed() {
		entry.Detail = p.page.detail()
		p.detail(entry.Detail, e, s)
		size += entrySize + 2*len(s.Fields.Raw) + linkSize*len(s.Fields.Branches)
	}
	p.finish(size)
}

// detail copies what is borrowed of a sample, and names its other addresses.
func (p *Printer) detail(d *lines.Detail, e *event, sample *replay.Event) {
	s, task := sample.Fields, sample.Task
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
			d.Code = append(d.Code, p.sites.code(task, addr))
		}
	}
	if e.Named {
		d.Data = string(e.Style.Data().AppendLeaf(nil, p.sites.anywhere(task, s.Addr, e.Style.Symbols())))
	}
	if e.Fields.Has(lines.DataSource) {
		p.sourceWidth = max(p.sourceWidth, len(hardware.Source(s.DataSource).String()))
		d.SourceWidth = p.sourceWidth
	}
	if e.Branching() {
		d.Branches = append(d.Branches, s.Branches...)
		for _, b := range s.Branches {
			d.Ends = append(d.Ends, p.sites.end(e, task, b.From), p.sites.end(e, task, b.To))
		}
	}
}
