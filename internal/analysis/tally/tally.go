// Package tally counts a recording's records by type, its samples by event, and its threads' events.
package tally

import (
	"errors"
	"iter"
	"maps"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Counts is what a recording holds.
type Counts struct {
	Records map[record.Type]uint64
	Unknown uint64 // records of types that were skipped
	Events  []Event
	Threads []Thread // in the order in which they ended
}

// Event counts one event's samples.
type Event struct {
	Name    string
	Samples uint64
}

// Count reads a recording to its end.
func Count(r *perfdata.Reader) (Counts, error) {
	c := NewCounter(r)
	for _, err := range c.Records() {
		if err != nil {
			return Counts{}, err
		}
	}
	return c.Counts(), nil
}

// Counter is a recording that counts its records while something else reads them.
type Counter struct {
	*perfdata.Reader
	records map[record.Type]uint64
	samples map[int]uint64
	sample  record.Sample
	threads threads
}

// NewCounter returns a counter at the start of r.
func NewCounter(r *perfdata.Reader) *Counter {
	return &Counter{Reader: r, records: map[record.Type]uint64{}, samples: map[int]uint64{}}
}

// Records is [perfdata.Reader.Records]. A sample of no known event counts only as a record.
func (c *Counter) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for raw, err := range c.Reader.Records() {
			if err == nil {
				err = c.add(raw)
			}
			if errors.Is(err, record.ErrUnknownEvent) {
				err = nil
			}
			if !yield(raw, err) {
				return
			}
		}
	}
}

func (c *Counter) add(raw record.Raw) error {
	c.records[raw.Type]++
	if raw.Type == record.TypeRead {
		return c.threads.add(c.Reader, raw)
	}
	if raw.Type != record.TypeSample {
		return nil
	}
	if err := c.Layout().Sample(raw, &c.sample); err != nil {
		return err
	}
	c.samples[c.sample.Event]++
	return nil
}

// Counts returns the counts, once the records have been read.
func (c *Counter) Counts() Counts {
	counts := Counts{Records: maps.Clone(c.records), Unknown: uint64(c.Info().UnknownRecords), Threads: c.threads.list}
	counts.Records[record.TypeCompressed] += uint64(c.Info().Compressed)
	for i, e := range c.Events() {
		counts.Events = append(counts.Events, Event{Name: e.Name, Samples: c.samples[i]})
	}
	return counts
}
