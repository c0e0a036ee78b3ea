package recorder

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

// mendInterval keeps the reading of /proc, which is slow, from causing the next loss.
const mendInterval = time.Second

// mending tracks the repair of lost metadata.
type mending struct {
	nearlyFull int // bytes in a ring

	latest  uint64 // the time of the newest record of tasks and mappings
	floor   uint64 // a reader may have passed any earlier time
	suspect bool   // a ring has been full, or nearly
	mended  uint64 // the loss that has been made up for
	last    time.Time
}

// noteMetadata takes in a record, with which its ring has given so many bytes in this round.
func (r *Recorder) noteMetadata(raw record.Raw, bytes int) {
	at, _ := r.layout.Time(raw)
	r.mending.latest = max(r.mending.latest, at)
	// A ring announces a loss only with its next record, which may never come.
	r.mending.suspect = r.mending.suspect || raw.Type == record.TypeLost || bytes > r.mending.nearlyFull
}

// mend describes the target from /proc again if metadata has been lost since it last did.
func (r *Recorder) mend() error {
	if !r.mending.suspect || time.Since(r.mending.last) < mendInterval {
		return nil
	}
	return r.mendNow()
}

func (r *Recorder) mendNow() error {
	if !r.mending.suspect {
		return nil
	}
	r.mending.suspect = false
	if loss, err := r.metadata.Events()[0].Loss(); err == nil && loss.Lost.Exact {
		if loss.Lost.N == r.mending.mended {
			return nil
		}
		r.mending.mended = loss.Lost.N
	}
	r.mending.last = time.Now()
	tasks := r.system.AllProcesses()
	if threads := r.target.Threads; threads.Len() > 0 {
		tasks = r.system.Threads(r.system.Family(threads.Slice()))
	}
	// Just after the records that survived: any earlier, and one of those would undo the repair.
	stamp := record.Stamp{Event: r.metadataEvent(), Time: max(r.mending.latest+1, r.mending.floor)}
	for rec, hidden := range tasks {
		if hidden != nil { // the warning about names covers a task that may not be read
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
