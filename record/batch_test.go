package record_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/record"
)

func TestSplitUndoesAppend(t *testing.T) {
	want := []record.Raw{
		{Type: record.TypeSample, Misc: 2, Body: []byte("12345678")},
		{Type: record.TypeFinishedRound, Body: []byte{}},
	}
	batch := want[1].Append(want[0].Append(nil))
	for size := range len(batch) + 1 {
		var got []record.Raw
		failed := false
		for raw, err := range record.Split(batch[:size]) {
			failed = err != nil
			if !failed {
				got = append(got, raw)
			}
		}
		if whole := size == 0 || size == 16 || size == 24; failed == whole {
			t.Errorf("%d bytes: failed is %v", size, failed)
		}
		if diff := cmp.Diff(want[:len(got)], got); size >= 16 && (diff != "" || len(got) != size/8-1) {
			t.Errorf("%d bytes gave %d records:\n%s", size, len(got), diff)
		}
	}
}

func TestChainSkipsMarkersAndCookies(t *testing.T) {
	chain := []uint64{7, record.ContextKernel, 1, 2, record.ContextUser, 3, 4, record.ContextUser, 5, record.ContextUserDeferred, 99}
	want := []record.Link{
		{Addr: 7, Mode: record.ModeGuestUser},
		{Addr: 1, Mode: record.ModeKernel},
		{Addr: 2, Mode: record.ModeKernel, Return: true},
		{Addr: 3, Mode: record.ModeUser},
		{Addr: 4, Mode: record.ModeUser, Return: true},
		{Addr: 5, Mode: record.ModeUser},
	}
	if diff := cmp.Diff(want, slices.Collect(record.Chain(record.ModeGuestUser, chain))); diff != "" {
		t.Error(diff)
	}
}

func TestStampOf(t *testing.T) {
	fork := &record.Fork{Stamp: record.Stamp{TID: 3, Time: 9}}
	if got := record.StampOf(fork); got != &fork.Stamp {
		t.Errorf("a fork's stamp is %v", got)
	}
	for _, r := range []record.Record{nil, (*record.Fork)(nil), new(record.FinishedRound)} {
		if got := record.StampOf(r); got != nil {
			t.Errorf("%T has the stamp %v", r, got)
		}
	}
}
