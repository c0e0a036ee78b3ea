package stage

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/record"
)

// DefaultSlice is the length of a slice of time, unless one is chosen.
const DefaultSlice = 100 * time.Millisecond

// Slicing says how time is cut into slices.
type Slicing struct {
	Length      time.Duration
	Nanoseconds bool // labels have nine decimals, even if six tell the slices apart
}

// Slices is a parallel stage that gives each sample that has a time the label [label.Time].
func Slices(o Slicing) func() replay.Stage {
	length := uint64(cmp.Or(o.Length, DefaultSlice))
	return func() replay.Stage {
		var start uint64 // of the slice that text names
		var text string
		return func(b *replay.Batch) {
			for i := range b.Events {
				e := &b.Events[i]
				if e.Other != nil || b.Attrs[e.Index].SampleType&record.SampleTime == 0 {
					continue
				}
				if text == "" || e.Time-e.Time%length != start {
					start = e.Time - e.Time%length
					text = fmt.Sprintf("%d.%09d", start/1e9, start%1e9)
					if !o.Nanoseconds && length%1000 == 0 {
						text = text[:len(text)-3]
					}
				}
				e.Labels = e.Labels.With(label.Time, text)
			}
		}
	}
}
