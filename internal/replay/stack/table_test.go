package stack

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

func newLocator() (*Locator, *Locations) {
	locator, locations := new(Locator), new(Locations)
	locator.Use(locations)
	return locator, locations
}

func TestALocationFollowsItsCodeNotItsAddress(t *testing.T) {
	m := machine.New()
	locator, _ := newLocator()
	locate := func(path string, base uint64) LocationID {
		m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: base, Len: 100, Path: path})
		return locator.Locate(m.Task(1, 1, 0), record.Link{Mode: record.ModeUser, Addr: base + 5})
	}
	a, replaced, moved := locate("/a", 1000), locate("/b", 1000), locate("/a", 5000)
	if a == replaced || a != moved {
		t.Errorf("got ids %d, %d and %d; want only the first and last equal", a, replaced, moved)
	}
}

func TestEqualStacksShareAnIDAndAllocateNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var table Table
	ids := map[string]ID{}
	var frames []LocationID
	for range 20000 {
		frames = make([]LocationID, 1+random.IntN(3))
		for i := range frames {
			frames[i] = LocationID(random.IntN(20))
		}
		want, seen := ids[fmt.Sprint(frames)]
		if !seen {
			want = ID(len(ids))
			ids[fmt.Sprint(frames)] = want
		}
		if got := table.Intern(frames); got != want || !slices.Equal(table.Stack(got), frames) {
			t.Fatalf("%v: got id %d, want %d", frames, got, want)
		}
	}
	if n := testing.AllocsPerRun(10, func() { table.Intern(frames) }); n != 0 {
		t.Errorf("%v allocations for a known stack", n)
	}
}

func TestAStackMayBeLongerThanABlock(t *testing.T) {
	var table Table
	stacks := [][]LocationID{{1, 2}, make([]LocationID, largestBlock+1), {3, 4}, make([]LocationID, largestBlock), {5}}
	for _, frames := range stacks {
		table.Intern(frames)
	}
	for id, want := range stacks {
		if !slices.Equal(table.Stack(ID(id)), want) {
			t.Errorf("stack %d differs", id)
		}
	}
}

func TestByPositionHasEachLocationOnce(t *testing.T) {
	locations := []Location{{Position: 9000}, {Position: 10}, {Position: ^uint64(0)}, {Position: 9001}, {Position: 20}}
	if got, want := ByPosition(locations), []LocationID{1, 4, 0, 3, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLocationsOutlastTheGrowthOfTheIndex(t *testing.T) {
	const addresses = 1 << 16
	locator, _ := newLocator()
	task := new(machine.Task)
	for addr := range uint64(addresses) {
		locator.Locate(task, record.Link{Mode: record.ModeUser, Addr: addr})
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 2 * addresses {
		addr := random.Uint64N(addresses)
		if got := locator.Locate(task, record.Link{Mode: record.ModeUser, Addr: addr}); got != LocationID(addr) {
			t.Fatalf("address %d has location %d", addr, got)
		}
	}
}

func TestRenumberGoesByFirstUse(t *testing.T) {
	var table Table
	first, second := table.Intern([]LocationID{3, 1}), table.Intern([]LocationID{0, 1})
	used := table.Renumber([]Location{{Position: 10}, {Position: 11}, {Position: 12}, {Position: 13}})
	if want := []Location{{Position: 13}, {Position: 11}, {Position: 10}}; !slices.Equal(used, want) {
		t.Errorf("the locations are %v", used)
	}
	if !slices.Equal(table.Stack(first), []LocationID{0, 1}) || !slices.Equal(table.Stack(second), []LocationID{2, 1}) {
		t.Errorf("the stacks are %v and %v", table.Stack(first), table.Stack(second))
	}
}

func TestInlinedFramesExpandStacks(t *testing.T) {
	names := Names{
		Locations: make([]Location, 2),
		Frames:    []Frame{{Symbol: "main"}, {Symbol: "holder", Source: Source{Line: 1}}, {Symbol: "inner", Source: Source{Line: 1}}},
		Bounds:    []LocationID{2, 2, 3},
		Calls:     map[LocationID]Source{1: {Line: 7}},
	}
	var table Table
	plain, inlined := table.Intern([]LocationID{0}), table.Intern([]LocationID{1, 0})
	stacks := names.Expand(&table)
	if !slices.Equal(stacks(plain), []LocationID{0}) || !slices.Equal(stacks(inlined), []LocationID{2, 1, 0}) {
		t.Errorf("the stacks are %v and %v", stacks(plain), stacks(inlined))
	}
	if got := names.AppendFrames(nil, 1); len(got) != 2 || got[0].Line != 1 || got[1].Line != 7 {
		t.Errorf("the frames of the holder's location are %+v", got)
	}
}
