// Package machine follows a recording's threads and address spaces, record by
// record and in time order. It does no I/O.
package machine

import (
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// KernelName is what perf calls the kernel's own code.
const KernelName = "[kernel.kallsyms]"

// Thread is one life of a thread: a reused id gets a new Thread.
type Thread struct {
	PID, TID int32
	Comm     string // the latest name
	Process  *Thread
	Space    *Space

	others  int // of a process, its other threads that are not forgotten
	exited  bool
	managed bool    // of a process: it runs .NET
	born    uint64  // of a process, the time of its fork, or 0
	text    Mapping // of a process, the code of its program, once that is mapped

	task    *Task  // the latest snapshot
	checked uint64 // the machine's count of changes when task was last found true
	active  uint64 // the time of its latest sign of life
	ending  bool   // it is in a reaper's queue

	// Only a machine that can describe itself keeps these.
	namespaces []record.Namespace
	dump       *origin // of a process, the mapping of its jitdump
}

// Machine is the state of the recorded system at one moment.
type Machine struct {
	Kernel    Space // with the functions of languages, which no process owns either
	Languages bool  // it has had such a function

	threads    map[int32]*Thread
	recent     *Thread
	objects    map[objectKey]*Object
	cgroups    map[uint64]string // paths by id
	version    uint64            // of the newest address space
	changes    uint64            // counts the records that were applied
	lastObject uint64            // the ID of the newest
	loads      loads
	origins    *origins // nil unless it can describe itself
}

type objectKey struct {
	path, buildID string
	inode         Inode
}

// New returns a machine that runs nothing.
func New() *Machine {
	m := &Machine{threads: map[int32]*Thread{}, objects: map[objectKey]*Object{}, cgroups: map[uint64]string{}}
	m.Thread(0, 0)
	return m
}

// Thread returns a thread, and makes one up if no record has described it.
func (m *Machine) Thread(pid, tid int32) *Thread {
	t := m.recent
	if t == nil || t.TID != tid {
		t = m.threads[tid]
	}
	if t == nil || t.PID != pid && pid != -1 {
		t = m.start(pid, tid)
	}
	m.recent = t
	return t
}

// Comm returns a thread's name. Unlike Thread, it changes nothing.
func (m *Machine) Comm(tid int32) string {
	if t := m.threads[tid]; t != nil {
		return t.Comm
	}
	return ":" + strconv.Itoa(int(tid))
}

// Cgroup returns the path of a cgroup, or nothing if no record has described it.
func (m *Machine) Cgroup(id uint64) string { return m.cgroups[id] }

func (m *Machine) start(pid, tid int32) *Thread {
	t := &Thread{PID: pid, TID: tid, Comm: ":" + strconv.Itoa(int(tid))}
	if tid == 0 {
		t.Comm = "swapper"
	}
	if pid == tid || pid == -1 {
		t.Process, t.Space = t, new(Space)
	} else {
		t.Process = m.Thread(pid, pid)
		t.Space = t.Process.Space
		t.Process.others++
	}
	m.threads[tid], m.recent = t, t
	return t
}

// Apply brings the machine up to date with a record. It ignores those that change nothing.
// A thread outlives its exit record, because its last samples can follow that.
func (m *Machine) Apply(r record.Record) {
	m.changes++
	if m.origins != nil {
		m.noteOrigin(r)
	}
	switch r := r.(type) {
	case *record.Comm:
		t := m.Thread(r.PID, r.TID)
		t.Comm = r.Name
		if r.Exec {
			t.Process.text = Mapping{}
			t.Process.managed = false
		}
	case *record.Fork:
		m.fork(r)
	case *record.Mmap:
		switch r.Mode {
		case record.ModeKernel:
			m.mapKernel(r)
		case record.ModeUser, record.ModeUnknown:
			m.mapUser(r)
		}
	case *record.Ksymbol:
		m.ksymbol(r)
	case *record.BPFEvent:
		if r.Kind == record.BPFLoad {
			m.loads.add(r.ProgramID)
		}
	case *record.TextPoke:
		m.patch(r)
	case *record.Cgroup:
		m.cgroups[r.CgroupID] = r.Path
	}
}

func (m *Machine) fork(r *record.Fork) {
	if r.Existing {
		m.Thread(r.PID, r.TID)
		return
	}
	parent := m.Thread(r.ParentPID, r.ParentTID)
	child := m.start(r.PID, r.TID)
	if !strings.HasPrefix(parent.Comm, ":") {
		child.Comm = parent.Comm
	}
	child.namespaces = parent.namespaces
	if child.Process == child {
		child.Space = parent.Space.fork()
		child.text = parent.Process.text
		child.born = r.Time
		m.retireJIT(r.PID)
	}
}

func (m *Machine) place(s *Space, start, length, position uint64, o *Object) {
	end := start + length
	if end < start {
		end = math.MaxUint64
	}
	m.version++
	if o != nil && o.ID == 0 {
		m.lastObject++
		o.ID = m.lastObject
	}
	mapping := Mapping{Start: start, End: end, Position: position, Object: o}
	if m.origins != nil {
		mapping.origin = m.origins.applying
	}
	s.place(mapping, m.version)
}

func (m *Machine) mapUser(r *record.Mmap) {
	t := m.Thread(r.PID, r.TID)
	if m.restoreText(t, r) {
		return
	}
	var o *Object
	position := r.FileOffset
	if t.Process.isAssembly(r) || IsJITMemory(r) || m.repeatsDump(t.Process, r.Path) {
		o, position = m.anonymous(t.Process), r.Addr
	} else {
		o = m.intern(&Object{
			Path: r.Path, Name: path.Base(r.Path), BuildID: string(r.BuildID), Inode: InodeOf(r),
			PID: r.PID, Mapped: r.Time,
		})
	}
	if r.Path == "[vdso]" {
		position = 0 // older kernels report the address here
	} else if IsJITDump(r.Path) {
		m.anonymous(t.Process).dump.Store(o)
	}
	m.place(t.Space, r.Addr, r.Len, position, o)
	if t.Process.text.Object == nil && !r.Data && o.Kind == File && r.Len > 0 {
		t.Process.noteText(t.Space.Mapping(r.Addr))
	}
}

func (m *Machine) intern(o *Object) *Object {
	key := objectKey{o.Path, o.BuildID, o.Inode}
	if m.objects[key] == nil {
		m.objects[key] = o
	}
	return m.objects[key]
}

// InodeOf returns the inode of a mapping, which is zero if it has a build id.
func InodeOf(r *record.Mmap) Inode {
	if len(r.BuildID) > 0 {
		return Inode{}
	}
	return Inode{r.Major, r.Minor, r.Inode, r.InodeGeneration}
}

func (m *Machine) mapKernel(r *record.Mmap) {
	o := &Object{BuildID: string(r.BuildID), PID: -1}
	if reference, ok := strings.CutPrefix(r.Path, KernelName); ok {
		// The offset field holds the address of the reference symbol.
		o.Kind, o.Path, o.Name, o.Base = Kernel, reference, KernelName, r.FileOffset
		start, length := r.Addr, r.Len
		if start == 0 && length == 0 { // the addresses were hidden from the recorder
			length = math.MaxUint64
		}
		m.place(&m.Kernel, start, length, start-o.Base, o)
		return
	}
	if strings.HasPrefix(r.Path, "/") || strings.HasPrefix(r.Path, "[") {
		o.Kind, o.Path, o.Name = Module, r.Path, moduleName(r.Path)
		o.Loaded = r.Addr
		m.place(&m.Kernel, r.Addr, r.Len, 0, o)
	}
}

// moduleName turns /lib/modules/6.1/snd-pcm.ko.xz into [snd_pcm].
func moduleName(file string) string {
	if strings.HasPrefix(file, "[") {
		return file
	}
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return "[" + strings.ReplaceAll(name, "-", "_") + "]"
}
