package session

import (
	"bytes"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestDeferredChainsAreStitched(t *testing.T) {
	const kernel, user, deferred = record.ContextKernel, record.ContextUser, record.ContextUserDeferred
	attr := record.Attr{
		Type: record.PMUSoftware, SamplePeriod: 1, Flags: record.FlagSampleIDAll,
		SampleType: record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCallchain,
	}
	var file bytes.Buffer
	w, err := perfdata.NewWriter(&file, []perfdata.Event{{Attr: attr}}, perfdata.Header{}, perfdata.Options{Pipe: true})
	if err != nil {
		t.Fatal(err)
	}
	var now uint64
	stamp := func(tid int32) record.Stamp { now++; return record.Stamp{PID: 1, TID: tid, Time: now} }
	sample := func(tid int32, ip, cookie uint64) record.Record {
		return &record.Sample{Stamp: stamp(tid), Mode: record.ModeKernel, IP: ip, Callchain: []uint64{kernel, ip, deferred, cookie}}
	}
	for _, r := range []record.Record{
		sample(1, 10, 6), sample(1, 11, 7), sample(2, 12, 7), sample(1, 13, 7),
		&record.DeferredCallchain{Stamp: stamp(1), Cookie: 7, Callchain: []uint64{20, 21}},
	} {
		err = errors.Join(err, w.WriteRecord(r))
	}
	err = errors.Join(err, w.Close())
	r, readErr := perfdata.NewReader(&file)
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	s := New(r, Options{})
	defer s.Close()
	var got [][]uint64
	for sample, err := range s.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		s.Stack(sample)
		got = append(got, append([]uint64{}, sample.Callchain...))
	}
	want := [][]uint64{{kernel, 10}, {kernel, 11, user, 20, 21}, {kernel, 13, user, 20, 21}, {kernel, 12}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if n := s.Endings()[unwind.NeverCame]; n != 2 {
		t.Errorf("%d stacks are counted as lacking their user part, want 2", n)
	}
}
