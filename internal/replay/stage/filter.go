// Package stage holds the stages that most replays share. In their order:
//
//	ordered:  Deltas, Deferred
//	parallel: Filter, Unwind, Locate
package stage

import "github.com/sideband-perf/sideband/internal/replay"

// Filter drops the samples that keep refuses. All cores call keep.
func Filter(keep func(*replay.Event) bool) func() replay.Stage {
	return func() replay.Stage {
		return func(b *replay.Batch) {
			kept := b.Events[:0]
			for i := range b.Events {
				if e := &b.Events[i]; e.Other != nil || keep(e) {
					kept = append(kept, *e)
				}
			}
			b.Dropped += len(b.Events) - len(kept)
			b.Events = kept
		}
	}
}
