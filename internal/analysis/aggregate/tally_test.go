package aggregate

import (
	"regexp"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

func TestAppendStackAgreesWithStacks(t *testing.T) {
	var table stack.Table
	id := table.Intern([]stack.LocationID{0, 1})
	p := NewProfile(new(Tally), &table, &stack.Names{
		Locations: make([]stack.Location, 2),
		Frames:    []stack.Frame{{Symbol: "leaf"}, {Symbol: "main"}, {Symbol: "inner"}, {Symbol: "outer"}},
		Bounds:    []stack.LocationID{2, 2, 4},
	})
	check := func(want ...stack.LocationID) {
		t.Helper()
		if appended := p.AppendStack(nil, id); !slices.Equal(appended, want) || !slices.Equal(p.Stacks(id), want) {
			t.Errorf("got %v and %v, want %v", appended, p.Stacks(id), want)
		}
	}
	check(0, 2, 3, 1)
	p.DropCallees(regexp.MustCompile("outer"))
	check(3, 1)
}
