package machine

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/record"
)

// IsBPF reports whether an object is a BPF function, or a trampoline or dispatcher that leads to one.
func (o *Object) IsBPF() bool { return o.Kind == Generated && strings.HasPrefix(o.Name, "bpf_") }

// IsBPFProgram reports whether an object is a function of a BPF program.
func (o *Object) IsBPFProgram() bool {
	_, ok := bpfname.Parse(o.Name)
	return ok && o.Kind == Generated
}

// loads lists the ids of BPF programs in the order that they were loaded. Naming reads
// it on other goroutines.
type loads struct {
	mu      sync.Mutex
	ids     []uint32
	dropped int // how many came before ids
}

func (l *loads) add(id uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, id)
}

// mark sets an object's born or died to the number of loads so far.
func (l *loads) mark(count *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*count = l.dropped + len(l.ids)
}

// recentLoads is how many loads trim keeps, for code whose program has not been looked up yet.
const recentLoads = 1024

// candidates is more loads than can come between a function's symbol and its own program's load.
const candidates = 256

// trim drops the oldest loads. Code that is still mapped keeps a copy of those that may be its own.
func (l *loads) trim(mapped map[*Object]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := max(0, len(l.ids)-recentLoads)
	for o := range mapped {
		if o != nil && o.Kind == Generated && o.programs == nil && o.born < l.dropped+old {
			ids := l.during(o)
			o.programs = slices.Clone(ids[:min(len(ids), candidates)])
		}
	}
	l.ids = slices.Clone(l.ids[old:])
	l.dropped += old
}

// Programs returns the ids of the BPF programs that were loaded while generated
// code lived. Its own is the first of them that has a function at its address:
// the kernel announces a program's functions, and then the program.
// Any goroutine may call it.
func (m *Machine) Programs(o *Object) []uint32 {
	l := &m.loads
	l.mu.Lock()
	defer l.mu.Unlock()
	if o.programs != nil {
		return o.programs
	}
	return l.during(o)
}

func (l *loads) during(o *Object) []uint32 {
	first := max(0, o.born-l.dropped)
	end := max(0, min(o.died-l.dropped, len(l.ids)))
	return l.ids[first:end:end]
}

func (m *Machine) ksymbol(r *record.Ksymbol) {
	if f := language.Parse(r); f != nil {
		m.Languages = true
		o := &Object{Kind: Language, Path: cmp.Or(f.File, f.Module), Name: f.Module, PID: -1, Base: f.Start(), Function: f}
		m.place(&m.Kernel, r.Addr, uint64(r.Len), 0, o)
		return
	}
	old, position := m.Kernel.Find(r.Addr)
	known := old != nil && old.Kind == Generated && position == 0
	if known && old.Name == r.Name && !r.Removed {
		return // It was described twice: at the start, and by the kernel.
	}
	if known {
		m.loads.mark(&old.died)
	}
	switch {
	case !r.Removed:
		o := &Object{Kind: Generated, Path: r.Name, Name: r.Name, PID: -1, Base: r.Addr, Size: uint64(r.Len), died: math.MaxInt}
		m.loads.mark(&o.born)
		m.place(&m.Kernel, r.Addr, o.Size, 0, o)
	case known:
		m.place(&m.Kernel, r.Addr, old.Size, 0, nil)
	}
}
