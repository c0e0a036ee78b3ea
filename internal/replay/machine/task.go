package machine

import (
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/record"
)

// Task is a thread at one moment. It never changes, so any goroutine may read it while
// the machine moves on.
type Task struct {
	// Thread tells one life of a thread from another. Its fields change until the replay
	// ends, so before then only PID, TID and Process may be read.
	Thread            *Thread
	PID, TID          int32
	Comm, ProcessComm string
	User, Kernel      Space
}

// Task returns a thread as it is now, and notes that it was alive at a time. It returns
// the same Task for as long as nothing in it has changed.
func (m *Machine) Task(pid, tid int32, time uint64) *Task {
	t := m.Thread(pid, tid)
	t.active = time
	if t.task == nil || t.checked != m.changes {
		m.snapshot(t)
	}
	return t.task
}

// Peek is like Task, but changes nothing of the machine. A thread that it does not know
// has only a name and the kernel's mappings.
func (m *Machine) Peek(pid, tid int32) *Task {
	t := m.threads[tid]
	if t == nil {
		return &Task{PID: pid, TID: tid, Comm: m.Comm(tid), Kernel: m.Kernel}
	}
	m.snapshot(t)
	return t.task
}

func (m *Machine) snapshot(t *Thread) {
	now := Task{
		Thread: t, PID: t.PID, TID: t.TID,
		Comm: t.Comm, ProcessComm: t.Process.Comm,
		User: *t.Space, Kernel: m.Kernel,
	}
	if t.task == nil || *t.task != now {
		t.task = new(now)
	}
	t.checked = m.changes
}

// nowhere maps nothing, and never changes.
var nowhere Space

// Space returns the address space of a mode. That of a guest or a hypervisor is empty.
func (t *Task) Space(mode record.Mode) *Space {
	switch mode {
	case record.ModeUser:
		return &t.User
	case record.ModeKernel:
		return &t.Kernel
	}
	return &nowhere
}

// SpaceOf returns the address space that an address of a call chain is in.
func (t *Task) SpaceOf(link record.Link) *Space {
	if language.Is(link.Addr) && t.Kernel.hasLanguageAt(link.Addr) {
		return &t.Kernel
	}
	return t.Space(link.Mode)
}

// hasLanguageAt tells a language's frame from the garbage that ends a chain without frame pointers.
// The kernel's own mapping covers both, if it is from an old perf or its addresses were hidden.
func (s *Space) hasLanguageAt(addr uint64) bool {
	m := s.Mapping(addr)
	return m != nil && m.Object.Kind == Language
}
