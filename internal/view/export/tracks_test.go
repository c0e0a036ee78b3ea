package export

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// twoThreads has a cell for each.
func twoThreads() *byThread {
	return newByThread(&aggregate.Profile{
		Contexts: []aggregate.Context{{Thread: &machine.Thread{TID: 1}}, {Thread: &machine.Thread{TID: 2}}},
		Cells:    []aggregate.Cell{{Context: 0}, {Context: 1}},
	})
}

func TestTheMedianGapIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := range 58 {
		b := twoThreads()
		var times [2]uint64
		var gaps []uint64
		for i := range 2 + size {
			gap := random.Uint64N(1 << size)
			times[i%2] += gap
			b.addSample(moments.Moment{Time: times[i%2], Cell: int32(i % 2)})
			if i >= 2 && gap > 0 {
				gaps = append(gaps, gap)
			}
		}
		slices.Sort(gaps)
		got, ok := b.medianGap()
		if ok != (len(gaps) > 0) || ok && got != gaps[len(gaps)/2] {
			t.Errorf("got %d, %t, of %v", got, ok, gaps)
		}
	}
}

func TestTracksAreInTheOrderOfTheirEarliestSamples(t *testing.T) {
	for first, samples := range map[int32][]moments.Moment{
		1: {{Time: 5, Cell: 1}, {Time: 6}, {Time: 4}},
		2: {{Time: 6}, {Time: 5, Cell: 1}, {Time: 5}},
	} {
		b := twoThreads()
		for _, m := range samples {
			b.addSample(m)
		}
		if got := b.tracks(); len(got) != 2 || got[0].thread.TID != first {
			t.Errorf("%v: got %v", samples, got)
		}
	}
}

func TestALongStackTableIsWhole(t *testing.T) {
	thread := new(machine.Thread)
	thread.Process = thread
	deep := make([]stack.LocationID, mostMadeRows+2)
	p := &aggregate.Profile{
		Contexts: []aggregate.Context{{Thread: thread}}, Cells: []aggregate.Cell{{}},
		Frames: []stack.Frame{{Symbol: "recurse"}}, Stacks: func(stack.ID) []stack.LocationID { return deep },
	}
	var log moments.Log
	log.Add(moments.Moment{})
	var out bytes.Buffer
	if err := Firefox(&out, p, &log, Recording{}); err != nil {
		t.Fatal(err)
	}
	if !json.Valid(out.Bytes()) {
		t.Fatal("the file is no JSON")
	}
	var want string
	for caller := mostMadeRows - 2; caller <= mostMadeRows; caller++ {
		want += ",[" + strconv.Itoa(caller) + ",0]"
	}
	if !bytes.Contains(out.Bytes(), []byte(want+"]}")) {
		t.Errorf("the table does not end with %s", want)
	}
}

func TestMillisecondsReadAsAFloatsWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	times := []uint64{0, 1, 10, 1e6, 1e7, 1e7 + 1e5, 1e15 - 1, 1e15, math.MaxUint64}
	for range 10_000 {
		times = append(times, random.Uint64()>>random.IntN(64))
	}
	for _, time := range times {
		want := "[10," + strconv.FormatFloat(float64(time)/1e6, 'f', -1, 64)
		if got := string(appendMilliseconds([]byte("[10,"), time)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
