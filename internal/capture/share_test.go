package capture

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/capture/rolling"
	"github.com/sideband-perf/sideband/record"
)

func TestEachLossBelongsToOneFile(t *testing.T) {
	sofar := func(samples, lost uint64) recorder.Account {
		loss := record.Loss{Samples: samples, Lost: record.Figure{N: lost, Exact: true}}
		return recorder.Account{Samples: samples, Losses: []record.Loss{loss}}
	}
	share := func(kept, overwritten uint64) rolling.Share {
		return rolling.Share{Kept: []uint64{kept}, Overwritten: []uint64{overwritten}}
	}
	want := func(samples, lost, overwritten uint64) []record.Loss {
		return []record.Loss{{Samples: samples, Lost: record.Figure{N: lost, Exact: true}, Overwritten: overwritten}}
	}
	var s shares
	check(t, "the first file", want(10, 2, 0), s.take(sofar(10, 2), share(10, 0)).Losses)
	check(t, "the second file", want(16, 3+4, 4), s.take(sofar(30, 5), share(16, 4)).Losses)
	whole := s.whole(sofar(30, 5))
	check(t, "all files", want(26, 9, 4), whole.Losses)
	check(t, "samples", 26, whole.Samples)
}
