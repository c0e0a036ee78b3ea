package machine

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestSpaceAgreesWithAByteMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	type cell struct {
		object   *Object
		position uint64
	}
	var space Space
	var want [128]cell
	for step := range 2000 {
		m := Mapping{Start: random.Uint64N(100), Position: random.Uint64N(1000)}
		m.End = m.Start + random.Uint64N(28)
		if step%4 != 0 {
			m.Object = new(Object)
		}
		before, old := space.fork(), want
		space.place(m, uint64(step))
		for addr := m.Start; addr < m.End; addr++ {
			want[addr] = cell{m.Object, m.Position + addr - m.Start}
		}
		for s, cells := range map[*Space][128]cell{&space: want, before: old} {
			for addr, c := range cells {
				if o, position := s.Find(uint64(addr)); o != c.object || o != nil && position != c.position {
					t.Fatalf("step %d, address %d: got %p+%d, want %p+%d", step, addr, o, position, c.object, c.position)
				}
			}
		}
	}
}

func nameAt(s *Space, addr uint64) string {
	if o, _ := s.Find(addr); o != nil {
		return o.Name
	}
	return ""
}

func TestThreadsShareASpaceAndProcessesCopyIt(t *testing.T) {
	m := New()
	m.Apply(&record.Comm{PID: 1, TID: 1, Name: "parent"})
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 50, Len: 10, Path: "/bin/program"})
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 100, Len: 10, Path: "/bin/a"})
	m.Apply(&record.Fork{PID: 1, TID: 2, ParentPID: 1, ParentTID: 1})
	m.Apply(&record.Fork{PID: 3, TID: 3, ParentPID: 1, ParentTID: 2})
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 2, Addr: 100, Len: 10, Path: "//anon"})
	m.Apply(&record.Fork{PID: 4, TID: 4, ParentPID: 1, ParentTID: 1, Existing: true})
	for _, c := range []struct {
		pid, tid     int32
		comm, object string
	}{{1, 1, "parent", "[JIT] tid 1"}, {1, 2, "parent", "[JIT] tid 1"}, {3, 3, "parent", "a"}, {4, 4, ":4", ""}, {0, 0, "swapper", ""}} {
		if th := m.Thread(c.pid, c.tid); th.Comm != c.comm || nameAt(th.Space, 105) != c.object {
			t.Errorf("thread %d: got %q in %q, want %q in %q", c.tid, th.Comm, nameAt(th.Space, 105), c.comm, c.object)
		}
	}
}

func TestKernelAndModules(t *testing.T) {
	m := New()
	m.Apply(&record.Mmap{Mode: record.ModeKernel, PID: -1, Addr: 1000, Len: 500, FileOffset: 1000, Path: "[kernel.kallsyms]_text"})
	m.Apply(&record.Mmap{Mode: record.ModeKernel, PID: -1, Addr: 2000, Len: 500, Path: "/lib/modules/6/snd-pcm.ko.xz"})
	if o, position := m.Kernel.Find(1010); o == nil || o.Path != "_text" || position != 10 {
		t.Errorf("kernel: got %+v at %d", o, position)
	}
	if got := nameAt(&m.Kernel, 2010); got != "[snd_pcm]" {
		t.Errorf("module: got %q", got)
	}
}

func TestReusedAddressNamesTheProgramOfItsTime(t *testing.T) {
	m := New()
	var objects []*Object
	for id, name := range []string{"first", "second"} {
		m.Apply(&record.Ksymbol{Addr: 64, Len: 8, Name: name})
		m.Apply(&record.BPFEvent{Kind: record.BPFLoad, ProgramID: uint32(id)})
		o, _ := m.Kernel.Find(66)
		if o == nil || o.Name != name {
			t.Fatalf("got %+v, want %s", o, name)
		}
		objects = append(objects, o)
		m.Apply(&record.Ksymbol{Addr: 64, Len: 8, Name: name, Removed: true})
		if got := nameAt(&m.Kernel, 66); got != "" {
			t.Errorf("%s is still there after its removal", got)
		}
	}
	for id, o := range objects {
		if got := m.Programs(o); !slices.Equal(got, []uint32{uint32(id)}) {
			t.Errorf("%s: programs %v, want %d", o.Name, got, id)
		}
	}
}
