package script

import (
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// addRecord adds a record that is not a sample.
func (p *Printer) addRecord(b *replay.Batch, other *replay.Event) {
	r := other.Other.Record
	stamp := record.StampOf(r)
	if stamp == nil {
		p.start(nil, new(replay.Event)).Record = r
		p.finish(0)
		return
	}
	e := p.event(b, other.Index)
	if e == nil || !p.Request.Filter.KeepsCPU(stamp.CPU) {
		return
	}
	entry := p.start(e.Event, other)
	entry.Record, entry.Comm = r, other.Task.Comm
	entry.PID, entry.TID = stamp.PID, stamp.TID // In text, as in perf, the ids are those of the thread that wrote it.
	if p.View.JSON || stamp.TID == -1 {
		entry.PID, entry.TID = replay.Subject(r)
	}
	switch r := r.(type) {
	case *record.Mmap:
		entry.Mode = r.Mode
	case *record.TextPoke:
		entry.Leaf = lines.Poked(p.sites.anywhere(other.Task, r.Addr, true))
	}
	p.finish(0)
}
