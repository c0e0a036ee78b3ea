// Package tally counts a recording's records by type, and its samples by event.
package tally

import (
	"errors"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Counts is what a recording holds.
type Counts struct {
	Records map[record.Type]uint64
	Unknown uint64 // records of types that were skipped
	Events  []Event
}

// Event counts one event's samples.
type Event struct {
	Name    string
	Samples uint64
}

// Count reads a recording to its end. A sample of no known event counts only as a record.
func Count(r *perfdata.Reader) (Counts, error) {
	counts := Counts{Records: map[record.Type]uint64{}}
	samples := map[int]uint64{}
	var sample record.Sample
	for raw, err := range r.Records() {
		if err == nil && raw.Type == record.TypeSample {
			if err = r.Layout().Sample(raw, &sample); err == nil {
				samples[sample.Event]++
			}
		}
		if err != nil && !errors.Is(err, record.ErrUnknownEvent) {
			return counts, err
		}
		counts.Records[raw.Type]++
	}
	counts.Unknown = uint64(r.Info().UnknownRecords)
	counts.Records[record.TypeCompressed] += uint64(r.Info().Compressed)
	for i, e := range r.Events() {
		counts.Events = append(counts.Events, Event{Name: e.Name, Samples: samples[i]})
	}
	return counts, nil
}
