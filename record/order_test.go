package record_test

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

// Rings are drained at different moments, so a round holds records older than some
// of the round before it. Offset numbers the records as they arrive.
func TestOrderIsAStableSort(t *testing.T) {
	layout, rng := profile(t), rand.New(rand.NewPCG(5, 6))
	for range 200 {
		var raws, want, got []record.Raw
		drained, now := make([]uint64, 1+rng.IntN(6)), uint64(1)
		for range rng.IntN(8) {
			for ring := range drained {
				now += rng.Uint64N(10)
				for time := drained[ring] + 1; time <= now; time += rng.Uint64N(4) {
					raw := sampleAt(t, layout, time)
					raw.Offset = int64(len(raws))
					raws, want = append(raws, raw), append(want, raw)
				}
				drained[ring] = now
			}
			if rng.IntN(4) > 0 {
				raws = append(raws, record.Raw{Type: record.TypeFinishedRound})
			}
		}
		slices.SortStableFunc(want, func(a, b record.Raw) int {
			first, _ := layout.Time(a)
			second, _ := layout.Time(b)
			return cmp.Compare(first, second)
		})
		for raw, err := range record.Order(each(raws), layout) {
			check(t, err)
			if raw.Type == record.TypeSample {
				got = append(got, raw.Clone())
			}
		}
		same(t, want, got)
	}
}

func TestOrderHoldsTwoRounds(t *testing.T) {
	layout := profile(t)
	raws, held := rounds(t, layout, 40), 0
	source := func(yield func(record.Raw, error) bool) {
		for _, raw := range raws {
			if held++; held > 2001 {
				t.Fatalf("%d records are held", held)
			}
			yield(raw, nil)
		}
	}
	allocations := testing.AllocsPerRun(1, func() {
		for _, err := range record.Order(source, layout) {
			check(t, err)
			held--
		}
	})
	if held != 0 || allocations > 400 {
		t.Errorf("%d records never came out, and %d took %v allocations", held, len(raws), allocations)
	}
}

func TestOrderEndsWithTheError(t *testing.T) {
	layout, failure := profile(t), errors.New("damaged")
	source := func(yield func(record.Raw, error) bool) {
		_ = yield(sampleAt(t, layout, 9), nil) && yield(sampleAt(t, layout, 4), nil) &&
			yield(sampleAt(t, layout, 0), nil) && yield(record.Raw{}, failure)
	}
	var times []uint64
	var last error
	for raw, err := range record.Order(source, layout) {
		last = err
		if err == nil {
			time, _ := layout.Time(raw)
			times = append(times, time)
		}
	}
	same(t, []uint64{0, 4, 9}, times)
	if !errors.Is(last, failure) {
		t.Errorf("it ends with %v", last)
	}
	for _, err := range record.Order(source, layout) {
		check(t, err)
		break // an iterator that goes on after this panics
	}
	for raw, err := range record.Order(nil, nil) {
		t.Errorf("nothing yields %v, %v", raw, err)
	}
}
