package replay_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

func TestBorrowingAndOneCoreChangeNothing(t *testing.T) {
	const rounds, perRound = 10, 100
	random := rand.New(rand.NewPCG(5, 6))
	source := synthetic.New(t, synthetic.Clock(record.SampleRaw|record.SampleStackUser))
	data := func(time uint64) []byte { return bytes.Repeat([]byte{byte(time)}, int(4+8*(time%40)+4096*(time%2))) }
	for round := range rounds {
		for _, i := range random.Perm(perRound) {
			s := synthetic.Sample(1, uint64(1+round*perRound+i), 0x1000)
			s.Raw = data(s.Time)
			source.Add(s)
		}
		source.Round()
	}
	for _, options := range []replay.Options{{}, {Borrow: true, Rounds: true}, {OneCore: true}} {
		var times []uint64
		for batch, err := range replay.New(source, options).Batches() {
			if err != nil {
				t.Fatal(err)
			}
			for _, e := range batch.Events {
				if !bytes.Equal(e.Fields.Raw, data(e.Time)) {
					t.Fatalf("%+v: the sample at %d has %x", options, e.Time, e.Fields.Raw)
				}
				times = append(times, e.Time)
			}
		}
		if len(times) != rounds*perRound || !slices.IsSorted(times) {
			t.Errorf("%+v: the samples are at %v", options, times)
		}
	}
}
