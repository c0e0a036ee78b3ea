package aggregate

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/stack"
)

func TestFeedCountsAsATallyDoes(t *testing.T) {
	for _, samples := range []uint64{0, 1, batchSize, 3*batches*batchSize + 5} {
		var want Tally
		var wantMoments []Moment
		feed := NewFeed(true)
		for i := range samples {
			c, id := Context{Event: int(i % 3)}, stack.ID(i%100)
			feed.Add(c, id, i, 2*i)
			wantMoments = append(wantMoments, Moment{Time: i, Period: 2 * i, Cell: want.Add(c, id, 2*i)})
		}
		if got, moments := feed.Finish(); !slices.Equal(got.Cells, want.Cells) || !slices.Equal(moments, wantMoments) {
			t.Errorf("%d samples gave other cells or moments: %d and %d of them", samples, len(got.Cells), len(moments))
		}
	}
}
