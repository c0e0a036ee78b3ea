package record_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

// ledgerOf returns a ledger whose events have the ids 1, 2 and so on.
func ledgerOf(attrs ...record.Attr) *record.Ledger {
	layout := record.NewLayout(binary.NativeEndian)
	for i, attr := range attrs {
		attr.SampleType = record.SampleIdentifier | record.SampleTime
		if err := layout.Add(attr, []uint64{uint64(i + 1)}); err != nil {
			panic(err)
		}
	}
	return record.NewLedger(layout)
}

func ExampleLedger() {
	ledger := ledgerOf(record.Attr{Type: record.PMUSoftware, SamplePeriod: 1000})
	for _, r := range []record.Record{&record.Sample{}, &record.Lost{Count: 7}, &record.Sample{}} {
		ledger.Add(r)
	}
	// An open event's Loss method gives the second argument. Here the kernel tells nothing.
	loss := ledger.Complete(0, record.Loss{})
	fmt.Println(loss.Samples, loss.Lost.N, loss.Lost.Exact)
	// Output: 2 7 false
}

func TestLedger(t *testing.T) {
	exactly := func(n uint64) record.Figure { return record.Figure{N: n, Exact: true} }
	stop := func(stream, at uint64) record.Record { return &record.Throttle{ID: 1, StreamID: stream, Time: at} }
	resume := func(stream, at uint64) record.Record {
		return &record.Throttle{Resumed: true, ID: 1, StreamID: stream, Time: at}
	}
	drop := &record.LostSamples{Stamp: record.Stamp{Time: 5}, Count: 2}
	for name, c := range map[string]struct {
		events  int
		records []record.Record
		lost    record.Figure
		want    record.Loss
	}{
		"nothing is known":  {events: 1},
		"announced is lost": {1, []record.Record{&record.Lost{Count: 3}}, exactly(4), record.Loss{Lost: exactly(4)}},
		"no victim named":   {2, []record.Record{&record.Lost{ID: 1, Count: 3}}, record.Figure{}, record.Loss{}},
		"drops, but not the filtered": {1, []record.Record{drop, &record.LostSamples{Count: 9, Filtered: true}}, exactly(0),
			record.Loss{Lost: exactly(0), Dropped: exactly(2), Throttled: exactly(0)}},
		"throttled on two streams": {1, []record.Record{stop(7, 10), stop(8, 15), resume(7, 30), resume(8, 16)}, exactly(0),
			record.Loss{Lost: exactly(0), Dropped: exactly(0), Throttled: exactly(21)}},
		"never resumed": {1, []record.Record{stop(7, 10), resume(7, 30), stop(7, 40)}, exactly(0),
			record.Loss{Lost: exactly(0), Dropped: exactly(0), Throttled: record.Figure{N: 20}}},
	} {
		ledger := ledgerOf([]record.Attr{{SamplePeriod: 9}, {SamplePeriod: 9}}[:c.events]...)
		for _, r := range c.records {
			ledger.Add(r)
		}
		if got := ledger.Complete(0, record.Loss{Lost: c.lost}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
