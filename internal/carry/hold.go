package carry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const (
	maxHeld      = 1024 // descriptors
	maxAncestors = 4
)

// holder keeps mapped files open, from their mapping until their symbols are read or
// their processes have ended. Past its limit, a file is looked for when it is first hit.
type holder struct {
	limit int

	mu          sync.Mutex
	files       map[object.Key]*held
	processes   map[int32]*process
	descriptors int
	overwritten []perfdata.Symbols
}

type held struct {
	file  *os.File
	users int
	read  fs.FileInfo // set while the namer has its symbols
}

type process struct {
	parent int32
	files  map[object.Key]bool
	jit    *jitHome
}

func newHolder() *holder {
	h := &holder{limit: maxHeld, files: map[object.Key]*held{}, processes: map[int32]*process{}}
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		h.limit = int(min(maxHeld, limit.Cur/4))
	}
	return h
}

func (h *holder) process(pid int32) *process {
	if h.processes[pid] == nil {
		h.processes[pid] = &process{files: map[object.Key]bool{}}
	}
	return h.processes[pid]
}

func (h *holder) follow(changes []change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range changes {
		if fork, ok := c.Record.(*record.Fork); ok && fork.PID == fork.TID {
			h.process(fork.PID).parent = fork.ParentPID
		}
	}
	for _, c := range changes {
		m, ok := c.Record.(*record.Mmap)
		switch {
		case !ok || m.Mode != record.ModeUser:
		case machine.IsAnonymous(m.Path):
			h.home(m.PID)
		case strings.HasPrefix(m.Path, "/"):
			h.hold(m)
		}
	}
}

func (h *holder) hold(m *record.Mmap) {
	key := object.Key{Path: m.Path, BuildID: string(m.BuildID), Inode: perfdata.Inode(machine.InodeOf(m))}
	f := h.files[key]
	if f == nil {
		f = new(held)
		h.files[key] = f
	}
	if p := h.process(m.PID); !p.files[key] {
		p.files[key] = true
		f.users++
	}
	// A file without a build id may have been overwritten since it was read.
	if f.file != nil || f.read != nil && key.BuildID != "" || f.read == nil && h.descriptors >= h.limit {
		return
	}
	file, err := h.open(key, m.PID, m.TID, m.Addr, m.Addr+m.Len)
	if err != nil {
		return // it is tried again if it is hit
	}
	if f.read == nil {
		f.file = file
		h.descriptors++
		return
	}
	defer file.Close()
	if now, err := file.Stat(); err == nil && (now.Size() != f.read.Size() || !now.ModTime().Equal(f.read.ModTime())) {
		f.read = now
		h.overwritten = append(h.overwritten, perfdata.Symbols{
			Source: perfdata.FromFile, Path: key.Path, Inode: key.Inode, Size: uint64(now.Size()), Modified: uint64(now.ModTime().UnixNano()),
		})
	}
}

func rootOf(pid int32) string { return fmt.Sprintf("/proc/%d/root", pid) }

// open finds a mapped file through its process. If that has gone, an ancestor may be in
// the same container, or the file may be within our own reach.
func (h *holder) open(key object.Key, pid, tid int32, start, end uint64) (*os.File, error) {
	paths := []string{
		fmt.Sprintf("/proc/%d/map_files/%x-%x", tid, start, end), // deleted files too, with privilege
		rootOf(tid) + key.Path,
		fmt.Sprintf("/proc/%d/exe", tid),
	}
	own := len(paths)
	for p := h.processes[pid]; p != nil && p.parent > 0 && len(paths) < own+maxAncestors; p = h.processes[p.parent] {
		paths = append(paths, rootOf(p.parent)+key.Path)
	}
	var err error
	for i, path := range append(paths, strings.TrimSuffix(key.Path, " (deleted)")) {
		var file *os.File
		if file, err = object.OpenMapped(path, key, i >= own); err == nil {
			return file, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("its process was gone or out of reach, and it is not at that path here")
	}
	return nil, err
}

// take returns a file that a thread has mapped from start to end. The caller closes it.
func (h *holder) take(key object.Key, pid, tid int32, start, end uint64) (*os.File, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.files[key]; f != nil && f.file != nil {
		file := f.file
		f.file = nil
		h.descriptors--
		return file, nil
	}
	return h.open(key, pid, tid, start, end)
}

// setRead says that a file's symbols are in memory, or with nil that they no longer are.
func (h *holder) setRead(key object.Key, info fs.FileInfo) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.files[key] == nil {
		h.files[key] = new(held)
	}
	h.files[key].read = info
	h.tidy(key)
}

func (h *holder) tidy(key object.Key) {
	f := h.files[key]
	if f.file != nil && (f.users == 0 || f.read != nil) {
		_ = f.file.Close() // it was only read
		f.file = nil
		h.descriptors--
	}
	if f.users == 0 && f.read == nil {
		delete(h.files, key)
	}
}

// release lets go of what only one process needed, so that its filesystems can be unmounted.
func (h *holder) release(pid int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.processes[pid]
	if p == nil {
		return
	}
	delete(h.processes, pid)
	for key := range p.files {
		h.files[key].users--
		h.tidy(key)
	}
	if p.jit != nil && p.jit.tmp != nil {
		_ = p.jit.tmp.Close() // it was only read
		h.descriptors--
	}
}

// takeOverwritten returns a note for each file that has changed under its identity.
func (h *holder) takeOverwritten() []perfdata.Symbols {
	h.mu.Lock()
	defer h.mu.Unlock()
	notes := h.overwritten
	h.overwritten = nil
	return notes
}
