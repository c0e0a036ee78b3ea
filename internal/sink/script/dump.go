package script

import (
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// Dumping says whether each record's bytes and fields are printed.
type Dumping uint8

// The choices.
const (
	NoDump   Dumping = iota
	DumpToo          // before the usual lines
	DumpOnly         // in their place
)

func (p *Printer) addDump(b *replay.Batch, e *replay.Event) {
	d := lines.Dump{File: p.Request.Name, Order: p.order, Raw: e.Other.Raw, Record: e.Other.Record}
	if record.StampOf(d.Record) != nil && int(e.Index) < len(b.Recording.Events) {
		d.Attr, d.Event = &b.Attrs[e.Index], b.Recording.Events[e.Index].Name
	}
	switch r := d.Record.(type) {
	case *record.Sample:
		d.Attr, d.Comm = &b.Attrs[r.Event], e.Task.Comm
		if o := locate(e.Task, r.Mode, r.IP).Object; o != nil && strings.HasPrefix(o.Path, "/") {
			d.Object = o.Path
		} else if o != nil {
			d.Object = o.Name
		}
	case *record.TextPoke:
		d.Poked = lines.Poked(p.sites.anywhere(e.Task, r.Addr, true))
	}
	text := string(p.View.AppendDump(nil, &d))
	p.page.entries = append(p.page.entries, lines.Entry{Verbatim: true, Leaf: &text})
	p.finish(len(text))
}

// addDumped adds an event of a recording that is being dumped.
func (p *Printer) addDumped(b *replay.Batch, e *replay.Event) {
	switch {
	case e.Other != nil:
		p.addDump(b, e)
		if p.Dump == DumpToo && p.Records != nil && p.Records(e.Other.Raw.Type) {
			p.addRecord(b, e)
		}
	case p.Dump == DumpToo:
		p.addSample(b, e)
	default:
		p.printed++
	}
}
