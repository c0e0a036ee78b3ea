package machine

import (
	"math/rand/v2"
	"runtime"
	"testing"
)

func TestForkedSpacesAgainstArrays(t *testing.T) {
	type cell struct {
		object   *Object
		position uint64
	}
	const size = 64
	rng := rand.New(rand.NewPCG(1, 2))
	spaces, models := []*Space{new(Space)}, make([][size]cell, 1)
	for step := range uint64(2000) {
		i := rng.IntN(len(spaces))
		if step%100 == 0 {
			spaces, models = append(spaces, spaces[i].fork()), append(models, models[i])
		}
		m := Mapping{Start: rng.Uint64N(size), Position: step * size, Object: []*Object{nil, {}, {}}[rng.IntN(3)]}
		m.End = min(size, m.Start+rng.Uint64N(12))
		spaces[i].place(m, step)
		for addr := m.Start; addr < m.End; addr++ {
			models[i][addr] = cell{m.Object, m.Position + addr - m.Start}
		}
		i = rng.IntN(len(spaces))
		for addr, want := range models[i] {
			if o, position := spaces[i].Find(uint64(addr)); o != want.object || o != nil && position != want.position {
				t.Fatalf("step %d: %d is at %d of %p, want %+v", step, addr, position, o, want)
			}
		}
	}
}

func TestForksOfALargeSpaceAreCheap(t *testing.T) {
	const n = 10000
	var before, after runtime.MemStats
	var parent Space
	runtime.ReadMemStats(&before)
	for i := range uint64(n) {
		parent.place(Mapping{Start: n - i, End: n - i + 1, Object: new(Object)}, i)
		parent.fork().place(Mapping{End: 1, Object: new(Object)}, i)
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / n; each > 8<<10 {
		t.Errorf("a fork and two mappings take %d bytes", each)
	}
}
