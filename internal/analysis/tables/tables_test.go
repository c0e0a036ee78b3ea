package tables

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestDivideAndTitle(t *testing.T) {
	dummy := record.Attr{Type: record.PMUSoftware, Config: record.SoftwareDummy}
	events := []perfdata.Event{{Attr: dummy}, {Name: "a"}, {Name: "b", Group: "pair"}, {Name: "c", Member: true}}
	for grouping, want := range map[Grouping][]string{
		Apart:      {"a", "b", "c"},
		AsRecorded: {"a", "pair { b, c }"},
		Together:   {"a, b, c"},
	} {
		var got []string
		for _, table := range Divide(events, grouping) {
			got = append(got, Title(events, table))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := GroupTitle(events, []int{1, 2}); got != "anon group { a, b }" {
		t.Errorf("got %q", got)
	}
}
