package record_test

import (
	"encoding/binary"
	"iter"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

const profileFields = record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime |
	record.SampleCPU | record.SamplePeriod | record.SampleCallchain

// profile returns the layout of a sampling event and its tracking event, with ids 7 and 8.
func profile(t testing.TB) *record.Layout {
	layout := record.NewLayout(binary.LittleEndian)
	for id := range uint64(2) {
		check(t, layout.Add(record.Attr{SampleType: profileFields, Flags: record.FlagSampleIDAll}, []uint64{7 + id}))
	}
	return layout
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleAt(t testing.TB, layout *record.Layout, time uint64) record.Raw {
	raw, err := layout.Encode(&record.Sample{Stamp: record.Stamp{Time: time, ID: 7}, Callchain: make([]uint64, 16)}, nil)
	check(t, err)
	return raw
}

func each(raws []record.Raw) iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for _, raw := range raws {
			if !yield(raw, nil) {
				return
			}
		}
	}
}

// rounds returns what draining 4 busy rings gives, at 1,000 samples a round.
func rounds(t testing.TB, layout *record.Layout, n uint64) (raws []record.Raw) {
	for round := range n {
		for ring := range uint64(4) {
			for i := range uint64(250) {
				raws = append(raws, sampleAt(t, layout, 1+1000*round+4*i+ring))
			}
		}
		raws = append(raws, record.Raw{Type: record.TypeFinishedRound})
	}
	return raws
}

func BenchmarkSample(b *testing.B) {
	layout := profile(b)
	raw := sampleAt(b, layout, 1)
	var s record.Sample
	b.ReportAllocs()
	for b.Loop() {
		if err := layout.Sample(raw, &s); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkOrder(b *testing.B) {
	layout := profile(b)
	raws := rounds(b, layout, 50)
	b.ReportAllocs()
	for b.Loop() {
		for _, err := range record.Order(each(raws), layout) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(raws)), "ns/record")
}
