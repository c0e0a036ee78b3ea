package stack

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/record"
)

func TestChainsBecomeStacks(t *testing.T) {
	const kernel, user = record.ModeKernel, record.ModeUser
	at := func(addr uint64, mode record.Mode, isReturn bool) Location {
		return Location{Position: addr, Mode: mode, Return: isReturn}
	}
	for name, c := range map[string]struct {
		chain []uint64
		want  []Location
	}{
		"none": {nil, []Location{at(1, kernel, false)}},
		"both modes": {
			[]uint64{record.ContextKernel, 1, 2, record.ContextUser, 3, 4},
			[]Location{at(1, kernel, false), at(2, kernel, true), at(3, user, false), at(4, user, true)},
		},
		"precise":   {[]uint64{record.ContextKernel, 9, 2}, []Location{at(1, kernel, false), at(2, kernel, true)}},
		"user only": {[]uint64{record.ContextUser, 3}, []Location{at(1, kernel, false), at(3, user, false)}},
		"cookie":    {[]uint64{record.ContextKernel, 1, record.ContextUserDeferred, 77}, []Location{at(1, kernel, false)}},
	} {
		table := NewTable(machine.New())
		var got []Location
		for _, id := range table.Stack(table.Intern(new(machine.Space), &record.Sample{Mode: kernel, IP: 1, Callchain: c.chain}, 127)) {
			got = append(got, table.Locations()[id])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAStackFollowsItsCodeNotItsAddress(t *testing.T) {
	m := machine.New()
	table := NewTable(m)
	intern := func(path string, base uint64) ID {
		m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: base, Len: 100, Path: path})
		return table.Intern(m.Thread(1, 1).Space, &record.Sample{Mode: record.ModeUser, IP: base + 5}, 1)
	}
	a, replaced, moved := intern("/a", 1000), intern("/b", 1000), intern("/a", 5000)
	if a == replaced || a != moved {
		t.Errorf("got ids %d, %d and %d; want only the first and last equal", a, replaced, moved)
	}
}

func TestEqualStacksShareAnIDAndAllocateNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	table, space := NewTable(machine.New()), new(machine.Space)
	ids := map[[3]uint64]ID{}
	var sample record.Sample
	for range 20000 {
		chain := [3]uint64{random.Uint64N(20), random.Uint64N(20), random.Uint64N(20)}
		sample = record.Sample{Mode: record.ModeUser, IP: chain[0], Callchain: chain[:]}
		want, seen := ids[chain]
		if !seen {
			want = ID(len(ids))
			ids[chain] = want
		}
		if got := table.Intern(space, &sample, 127); got != want {
			t.Fatalf("%v: got id %d, want %d", chain, got, want)
		}
	}
	if n := testing.AllocsPerRun(10, func() { table.Intern(space, &sample, 127) }); n != 0 {
		t.Errorf("%v allocations for a known stack", n)
	}
}

func TestLocationsOutlastTheCache(t *testing.T) {
	const addresses = 8 << recentBits
	table, space := NewTable(machine.New()), new(machine.Space)
	for addr := range uint64(addresses) {
		table.Locate(space, record.ModeUser, addr, false)
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 2 * addresses {
		addr := random.Uint64N(addresses)
		if got := table.Locate(space, record.ModeUser, addr, false); got != LocationID(addr) {
			t.Fatalf("address %d has location %d", addr, got)
		}
	}
}
