// Package loss accounts for what a recording lacks.
package loss

import "github.com/sideband-perf/sideband/record"

// Tally adds up what a recording's records say was lost. The zero value is empty.
type Tally struct {
	announced uint64 // by LOST records, which miss the end of a run
	closing   uint64 // by the recorder's closing totals, which cover the same drops
	dropped   uint64 // by the hardware
}

// Add counts a record, if it tells of loss.
func (t *Tally) Add(r record.Record) {
	switch r := r.(type) {
	case *record.Lost:
		t.announced += r.Count
	case *record.LostSamples:
		switch {
		case r.Filtered:
		case r.Time == 0:
			t.closing += r.Count
		default:
			t.dropped += r.Count
		}
	}
}

// Total returns the records that are known to be lost, each counted once.
func (t *Tally) Total() uint64 { return max(t.announced, t.closing) + t.dropped }
