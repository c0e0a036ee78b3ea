package machine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

// summary says all that a reader could ask of a machine.
func summary(m *Machine, pids []int32) string {
	var text strings.Builder
	show := func(s *Space) {
		for addr := range uint64(64) {
			if o, position := s.Find(addr); o != nil {
				fmt.Fprintln(&text, addr, o.Path, position)
			}
		}
	}
	show(&m.Kernel)
	for _, pid := range pids {
		t := m.Thread(pid, pid)
		fmt.Fprintln(&text, pid, t.Comm, t.namespaces, m.Cgroup(uint64(pid)))
		show(t.Space)
	}
	return text.String()
}

func copyOf(t *testing.T, m *Machine) *Machine {
	t.Helper()
	described := NewDescribing()
	for _, r := range m.Describe() {
		if stamp := record.StampOf(r); *stamp != (record.Stamp{}) {
			t.Fatalf("%+v has a stamp", r)
		}
		described.Apply(r)
	}
	return described
}

func TestADescriptionMakesTheSameMachine(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	m := NewDescribing()
	m.Apply(&record.Mmap{Mode: record.ModeKernel, PID: -1, Addr: 8, Len: 24, FileOffset: 10, Path: KernelName + "_text"})
	pids := []int32{1}
	for step := range int32(300) {
		pid := pids[random.IntN(len(pids))]
		name := fmt.Sprint("/", step)
		stamp := record.Stamp{Time: uint64(step) + 1}
		switch random.IntN(10) {
		case 0:
			pids = append(pids, step+2)
			m.Apply(&record.Fork{Stamp: stamp, PID: step + 2, TID: step + 2, ParentPID: pid, ParentTID: pid})
		case 1:
			m.Apply(&record.Comm{Stamp: stamp, PID: pid, TID: pid, Name: name, Exec: true})
		case 2:
			m.Apply(&record.Namespaces{Stamp: stamp, PID: pid, TID: pid, Links: []record.Namespace{{Inode: stamp.Time}}})
		case 3:
			m.Apply(&record.Cgroup{Stamp: stamp, CgroupID: uint64(pid), Path: name})
		case 4:
			m.Apply(&record.Ksymbol{Stamp: stamp, Addr: 32 + 4*random.Uint64N(4), Len: 4, Name: name, Removed: step%2 == 0})
		default:
			m.Apply(&record.Mmap{
				Stamp: stamp, Mode: record.ModeUser, PID: pid, TID: pid, Path: name,
				Addr: random.Uint64N(48), Len: 1 + random.Uint64N(16), FileOffset: random.Uint64N(100),
			})
		}
		if step%20 != 0 {
			continue
		}
		if got, want := summary(copyOf(t, m), pids), summary(m, pids); got != want {
			t.Fatalf("after %d records the copy is\n%s\nwant\n%s", step, got, want)
		}
	}
}

func TestADescriptionKeepsProgramsAndACoveredJITDump(t *testing.T) {
	m := NewDescribing()
	for _, r := range []record.Record{
		&record.Ksymbol{Addr: 1, Len: 1, Name: "unloaded"},
		&record.BPFEvent{Kind: record.BPFLoad, ProgramID: 6},
		&record.Ksymbol{Addr: 2, Len: 1, Name: "loaded"},
		&record.BPFEvent{Kind: record.BPFLoad, ProgramID: 7},
		&record.Ksymbol{Addr: 1, Len: 1, Removed: true},
		&record.BPFEvent{Kind: record.BPFUnload, ProgramID: 6},
		&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 16, Len: 4, Path: "/jit-1.dump"},
		&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 16, Len: 8, Path: "//anon"},
	} {
		m.Apply(r)
	}
	m = copyOf(t, m)
	if o, _ := m.Kernel.Find(2); o == nil || !slices.Equal(m.Programs(o), []uint32{7}) || m.HasProgram(6) {
		t.Errorf("the loaded function is %+v, and the unloaded program is known: %v", o, m.HasProgram(6))
	}
	if o, _ := m.Thread(1, 1).Space.Find(16); o.Dump() == nil {
		t.Errorf("%s has no jitdump", o.Path)
	}
}
