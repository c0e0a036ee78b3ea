package aggregate

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestTimelineIsBoundedAndExact(t *testing.T) {
	const cells, samples, start, gap = 2000, 1_000_000, 5e9, 10_000
	var timeline Timeline
	each := func(use func(cell int32, time uint64)) {
		random := rand.New(rand.NewPCG(1, 2))
		for i := range uint64(samples) {
			use(random.Int32N(cells), start+gap*i)
		}
	}
	each(func(cell int32, time uint64) { timeline.Add(cell, time, Weight{1, uint64(cell)}) })
	if len(timeline.Hits) > spareHits+cells+1 || timeline.Slices() < 100 {
		t.Errorf("%d hits in %d slices", len(timeline.Hits), timeline.Slices())
	}
	want, got := map[[2]int32]uint64{}, map[[2]int32]uint64{}
	each(func(cell int32, time uint64) {
		want[[2]int32{cell, int32((time - start) / timeline.Width)}] += uint64(cell)
	})
	for _, h := range timeline.Hits {
		got[[2]int32{h.Cell, h.Slice}] += h.Period
	}
	if !maps.Equal(want, got) {
		t.Error("the slices do not have the periods of their samples")
	}
}

func TestTimelineDropsCellsAndItsEmptyEnds(t *testing.T) {
	var timeline Timeline
	for cell := range int32(4) {
		timeline.Add(cell, 1e9+uint64(cell)*narrowestSlice, Weight{1, 7})
	}
	timeline.Renumber([]int32{-1, 0, 0, -1})
	want := [2]Hit{{0, 0, Weight{1, 7}}, {0, 1, Weight{1, 7}}}
	if timeline.Slices() != 2 || timeline.Start != 1e9+narrowestSlice || len(timeline.Hits) != 2 || [2]Hit(timeline.Hits) != want {
		t.Errorf("got %+v", timeline)
	}
}
