package replay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

func TestAFollowerAppliesOnlyWhatIsSettled(t *testing.T) {
	layout := synthetic.New(t).Layout()
	f := replay.NewFollower(layout, machine.Probes{Now: time.Now})
	for _, round := range []struct {
		names   map[uint64]string
		want    string
		waiting []uint64
	}{
		{map[uint64]string{0: "at the start", 20: "second"}, "at the start", []uint64{20}},
		{map[uint64]string{10: "first", 30: "third"}, "second", []uint64{30}},
		{nil, "third", nil},
	} {
		for time, name := range round.names {
			raw, err := layout.Encode(synthetic.Comm(1, time, name), nil)
			if err != nil {
				t.Fatal(err)
			}
			f.Add(raw)
		}
		f.EndRound()
		var waiting []uint64
		for raw := range record.Split(f.Waiting()) {
			time, _ := layout.Time(raw)
			waiting = append(waiting, time)
		}
		if got := f.Machine.Comm(1); got != round.want || !slices.Equal(waiting, round.waiting) {
			t.Errorf("the name is %q and %v wait; want %q and %v", got, waiting, round.want, round.waiting)
		}
	}
}

func TestAMissingThreadOutlastsTheRoundsThatWait(t *testing.T) {
	const waiting = 2000
	f := replay.NewFollower(nil, machine.Probes{
		Now:          time.Now,
		ThreadExists: func(_, _ int32) bool { return false },
		Waiting:      func() int { return waiting },
	})
	f.Machine.Apply(synthetic.Comm(1, 0, "gone"))
	for _, known := range []bool{true, false} {
		for range waiting {
			f.EndRound()
		}
		if got := f.Machine.Comm(1); (got == "gone") != known {
			t.Errorf("the thread is called %q; want it known: %v", got, known)
		}
	}
}
