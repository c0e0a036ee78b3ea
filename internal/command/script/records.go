package script

import (
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

// observe takes each record that is not a sample, once the machine has followed it.
func (p *pass) observe(r record.Record) {
	if p.shows(r.Type()) && !p.stopped {
		p.addRecord(r)
	}
	if p.live && r.Type() == record.TypeFinishedRound {
		p.flush(0)
	}
}

func (p *pass) addRecord(r record.Record) {
	stamp, pid, tid := subject(r)
	if stamp == nil {
		p.start(nil, new(record.Stamp), "").Record = r
		p.finish(0)
		return
	}
	e := p.event(stamp.Event)
	if e == nil || !p.selection.KeepsCPU(stamp.CPU) {
		return
	}
	entry := p.start(e.Event, stamp, p.replay.Machine.Comm(tid))
	if entry.Record = r; p.view.JSON || stamp.TID == -1 {
		entry.PID, entry.TID = pid, tid // in text, as in perf, the ids are those of the thread that wrote it
	}
	switch r := r.(type) {
	case *record.Mmap:
		entry.Mode = r.Mode
	case *record.TextPoke:
		entry.Leaf = lines.Poked(p.sites.anywhere(&p.replay.Machine.Kernel, r.Addr, true))
	}
	p.finish(0)
}

// subject returns a record's stamp, if it has one, and the thread that it is about.
func subject(r record.Record) (stamp *record.Stamp, pid, tid int32) {
	switch r := r.(type) {
	case *record.Comm:
		return &r.Stamp, r.PID, r.TID
	case *record.Fork:
		return &r.Stamp, r.PID, r.TID
	case *record.Exit:
		return &r.Stamp, r.PID, r.TID
	case *record.Mmap:
		return &r.Stamp, r.PID, r.TID
	case *record.Namespaces:
		return &r.Stamp, r.PID, r.TID
	case *record.Switch:
		stamp = &r.Stamp
	case *record.Cgroup:
		stamp = &r.Stamp
	case *record.Lost:
		stamp = &r.Stamp
	case *record.Ksymbol:
		stamp = &r.Stamp
	case *record.BPFEvent:
		stamp = &r.Stamp
	case *record.TextPoke:
		stamp = &r.Stamp
	default:
		return nil, -1, -1
	}
	return stamp, stamp.PID, stamp.TID
}
