package recorder

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

// redescribeInterval keeps the reading of /proc, which is slow, from causing the next loss.
const redescribeInterval = time.Second

// redescribing tracks when the target has to be described again, because metadata was lost.
type redescribing struct {
	nearlyFull int // bytes in a ring

	latest  uint64 // the time of the newest record of tasks and mappings
	sampled uint64 // that of the newest sample, as of the last round
	floor   uint64 // a reader may have passed any earlier time
	suspect bool   // a ring has been full, or nearly
	covered uint64 // the loss that has been made up for
	last    time.Time
}

// noteMetadata takes in a record, with which its ring has given so many bytes in this round.
func (r *Recorder) noteMetadata(raw record.Raw, bytes int) {
	d := &r.redescribing
	at, _ := r.layout.Time(raw)
	d.latest = max(d.latest, at)
	// A ring announces a loss only with its next record, which may never come.
	d.suspect = d.suspect || raw.Type == record.TypeLost || bytes > d.nearlyFull
}

// redescribeIfDue is redescribe, unless that ran a moment ago.
func (r *Recorder) redescribeIfDue() error {
	if d := &r.redescribing; !d.suspect || time.Since(d.last) < redescribeInterval {
		return nil
	}
	return r.redescribe()
}

// redescribe describes the target from /proc again if metadata has been lost since it last did.
func (r *Recorder) redescribe() error {
	d := &r.redescribing
	if !d.suspect {
		return nil
	}
	d.suspect = false
	if loss, err := r.metadata.Events()[0].Loss(); err == nil && loss.Lost.Exact && !r.mixed {
		if loss.Lost.N == d.covered {
			return nil
		}
		d.covered = loss.Lost.N
	}
	d.last = time.Now()
	tasks := r.system.AllProcesses()
	if threads := r.target.Threads; threads.Len() > 0 {
		tasks = r.system.Threads(r.system.Family(threads.Slice()))
	}
	// Just after the records that survived: any earlier, and one of those would undo the repair.
	stamp := record.Stamp{Event: r.metadataEvent(), Time: max(d.latest+1, d.floor)}
	for rec, hidden := range tasks {
		if hidden != nil { // The warning about names covers a task that may not be read.
			continue
		}
		switch rec := rec.(type) {
		case *record.Comm:
			rec.Stamp = stamp
		case *record.Mmap:
			rec.Stamp = stamp
		default:
			continue
		}
		if err := r.write(rec); err != nil {
			return err
		}
	}
	return nil
}
