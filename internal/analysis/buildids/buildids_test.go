package buildids

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

func TestList(t *testing.T) {
	source := synthetic.New(t).Program(1, 1, 0x100000, "/idle").
		Add(synthetic.Map(1, 2, 0x200000, "/listed"), synthetic.Map(1, 3, 0x300000, "/bare")).
		Add(synthetic.Sample(1, 4, 0x200000, 0x100000), synthetic.Sample(1, 5, 0x300000))
	source.Header().BuildIDs = []record.BuildID{{Path: "/listed", ID: []byte("id")}}
	for withHits, want := range map[bool][]Binary{
		false: {{"/listed", "id"}, {"/idle", "/idle..............."}},
		true:  {{"/listed", "id"}, {"/bare", ""}},
	} {
		if got, err := List(source, withHits); err != nil || !slices.Equal(got, want) {
			t.Errorf("with hits %v: got %q, %v", withHits, got, err)
		}
	}
}
