package mapped

import (
	"sync"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Holder keeps the files of a running target within reach, from when they are mapped
// until the engine forgets their processes. Holders of the same file share it.
//
// The zero value holds nothing. It is safe for concurrent use.
type Holder struct {
	// Opened, if set, is called when Note has opened a file, which may differ from the last
	// one with its key. Released, if set, is called when a key is no longer held. Neither
	// may use the holder.
	Opened   func(Key, *File)
	Released func(Key)

	pool      *pool // nil for that of the process
	mu        sync.Mutex
	files     map[Key]*held
	processes map[int32]*process
}

type held struct {
	file    *File // nil if it could not be opened, or is not needed
	mapping Mapping
	time    uint64 // of that mapping, which is the latest
	users   map[*process]bool
	read    bool // the owner has what it needs of the file
}

type process struct {
	pid      int32
	parent   *process
	children map[*process]bool
	born     uint64 // the time of the latest fork with its id
	execTime uint64 // 0 while it runs the program of its parent
	files    map[*held]bool
	home     *Home
}

func (h *Holder) lock() {
	h.mu.Lock()
	if h.files == nil {
		h.files = map[Key]*held{}
		h.processes = map[int32]*process{}
	}
	if h.pool == nil {
		h.pool = &shared
	}
}

func (h *Holder) process(pid int32) *process {
	p := h.processes[pid]
	if p == nil {
		p = &process{pid: pid, files: map[*held]bool{}}
		h.processes[pid] = p
	}
	return p
}

func (p *process) setParent(parent *process) {
	if p.parent != nil {
		delete(p.parent.children, p)
	}
	if parent == nil || parent == p { // Reused ids can make a circle.
		p.parent = nil
		return
	}
	p.parent = parent
	if parent.children == nil {
		parent.children = map[*process]bool{}
	}
	parent.children[p] = true
}

// Follows reports whether [Holder.Note] has a use for records of a type.
func Follows(t record.Type) bool {
	return t == record.TypeMmap2 || t == record.TypeMmap || t == record.TypeFork || t == record.TypeComm
}

// Note opens the files that records have mapped. Give it each record as it arrives, in
// any order: by its turn in time order, its process may have ended.
func (h *Holder) Note(records ...record.Record) {
	h.lock()
	defer h.mu.Unlock()
	for _, r := range records {
		switch r := r.(type) {
		case *record.Fork:
			if r.PID == r.TID && r.ParentPID > 0 && r.ParentPID != r.PID {
				p := h.process(r.PID)
				p.setParent(h.process(r.ParentPID))
				p.born = max(p.born, r.Time)
			}
		case *record.Comm:
			if r.Exec {
				h.process(r.PID).execTime = r.Time
			}
		}
	}
	for _, r := range records {
		m, ok := r.(*record.Mmap)
		switch {
		case !ok || m.Data || m.Mode != record.ModeUser:
		case machine.IsJITMemory(m):
			h.home(m.PID)
		case IsFile(m.Path):
			h.noteFile(m)
		}
	}
}

func (h *Holder) noteFile(m *record.Mmap) {
	f := h.hold(MappingOf(m))
	f.time = max(f.time, m.Time)
	// A file without a build id may have been overwritten since it was last mapped.
	if len(m.BuildID) > 0 && (f.file != nil || f.read) {
		return
	}
	before := f.file
	if h.open(f) != nil {
		return // It is tried again if it is hit.
	}
	if f.file != before && h.Opened != nil {
		h.Opened(f.mapping.Key, f.file)
	}
	if f.read {
		f.close()
	}
}

// hold makes a process a user of a file, and notes where it has mapped that.
func (h *Holder) hold(m Mapping) *held {
	f := h.files[m.Key]
	if f == nil {
		f = &held{users: map[*process]bool{}}
		h.files[m.Key] = f
	}
	p := h.process(m.PID)
	p.files[f] = true
	f.users[p] = true
	for i := 0; i < len(m.ancestors) && p.parent != nil; i++ {
		p = p.parent
		m.ancestors[i] = p.pid
	}
	f.mapping = m
	if f.file != nil {
		h.pool.remap(f.file, m)
	}
	return f
}

// open sees to it that f has a file which has not changed since it was opened.
func (h *Holder) open(f *held) error {
	if f.file != nil && f.file.unchanged() {
		return nil
	}
	f.close()
	m := f.mapping
	f.file = h.pool.share(m)
	if f.file != nil && f.file.unchanged() {
		return nil
	}
	f.close()
	file, err := m.Open()
	if err != nil {
		return err
	}
	f.file, err = h.pool.adopt(file, &File{name: m.Path, grows: machine.IsJITDump(m.Path), mapping: new(m)})
	if err != nil {
		return err
	}
	h.pool.offer(f.file)
	return nil
}

func (f *held) close() {
	if f.file != nil {
		_ = f.file.Close() // it was only read
		f.file = nil
	}
}

// Open returns a mapped file, which stays the holder's. If that does not have it, it looks
// for it where it was last mapped, and then through m.
func (h *Holder) Open(m Mapping) (*File, error) {
	h.lock()
	defer h.mu.Unlock()
	f := h.files[m.Key]
	if f != nil && f.file != nil && m.BuildID == "" && f.file.overwritten() {
		return nil, ErrOverwritten // Nothing would tell that the new contents are not what ran.
	}
	if f != nil && h.open(f) == nil {
		f.read = false
		return f.file, nil
	}
	f = h.hold(m)
	f.read = false
	err := h.open(f)
	return f.file, err
}

// Done lets go of a file of which the owner has what it needs. Open may still find it again.
func (h *Holder) Done(key Key) {
	h.lock()
	defer h.mu.Unlock()
	if f := h.files[key]; f != nil {
		f.read = true
		f.close()
	}
}

// Home returns the home of a process, which stays the holder's.
func (h *Holder) Home(pid int32) *Home {
	h.lock()
	defer h.mu.Unlock()
	return h.home(pid)
}

// Reused reports whether another process has taken the id of one with a [machine.Object.Life].
// Files that are named after the id may then be the newer one's.
func (h *Holder) Reused(pid int32, life uint64) bool {
	h.lock()
	defer h.mu.Unlock()
	p := h.processes[pid]
	return p != nil && (p.born > life || p.home != nil && p.home.Vacated())
}

func (h *Holder) home(pid int32) *Home {
	p := h.process(pid)
	if p.home == nil {
		p.home = findHome(h.pool, pid)
	}
	return p.home
}

// Forget lets go of what only the things that an engine has forgotten needed, so that
// their filesystems can be unmounted. It also frees the room of deleted files, so call it
// after each round.
func (h *Holder) Forget(gone machine.Gone) {
	h.lock()
	for _, ended := range gone.Processes {
		if p := h.processes[ended.PID]; p != nil {
			h.passOn(p, gone.Time)
			h.releaseProcess(p)
		}
	}
	for _, o := range gone.Objects {
		// The engine may not have come to the latest mapping yet.
		if f := h.files[KeyOf(o)]; f != nil && f.time <= gone.Time {
			h.releaseFile(f)
		}
	}
	h.mu.Unlock()
	h.pool.tidy()
}

// runsOwnProgram reports whether the process had left its parent's mappings behind by a time.
func (p *process) runsOwnProgram(time uint64) bool { return p.execTime != 0 && p.execTime <= time }

// passOn gives the files of a process that has ended to the children that still run its program.
func (h *Holder) passOn(p *process, time uint64) {
	for child := range p.children {
		child.setParent(p.parent)
		if child.runsOwnProgram(time) {
			continue
		}
		child.execTime = max(child.execTime, p.execTime) // It has no more of its new parent's than p had.
		for f := range p.files {
			m := f.mapping
			if m.PID == p.pid {
				m.PID, m.TID = child.pid, child.pid
				h.hold(m)
			}
			child.files[f] = true
			f.users[child] = true
		}
	}
}

func (h *Holder) releaseProcess(p *process) {
	delete(h.processes, p.pid)
	p.setParent(nil)
	p.home.close()
	for f := range p.files {
		delete(f.users, p)
		if len(f.users) == 0 {
			h.releaseFile(f)
		}
	}
}

func (h *Holder) releaseFile(f *held) {
	for p := range f.users {
		delete(p.files, f)
	}
	delete(h.files, f.mapping.Key)
	f.close()
	if h.Released != nil {
		h.Released(f.mapping.Key)
	}
}

// Close lets go of everything.
func (h *Holder) Close() {
	h.lock()
	defer h.mu.Unlock()
	for _, p := range h.processes {
		h.releaseProcess(p)
	}
}
