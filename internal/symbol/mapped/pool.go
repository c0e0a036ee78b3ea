package mapped

import (
	"container/list"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
)

// limits bound what a pool takes from the process and from the machine.
type limits struct {
	descriptors int
	excerpts    int64 // bytes of memory, for files that cannot be opened again
	pinned      int64 // bytes of deleted files that descriptors keep on their disks
}

func processLimits() limits {
	const maxDescriptors = 1024
	l := limits{descriptors: maxDescriptors, excerpts: 128 << 20, pinned: 256 << 20}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		// The rest is for events, outputs and whoever has linked the library.
		l.descriptors = int(max(1, min(maxDescriptors, files.Cur/4)))
	}
	return l
}

// A pool shares descriptors out among files.
type pool struct {
	mu       sync.Mutex
	limits   limits        // found on first use
	open     list.List     // the files that have a descriptor, the most recently used first
	byKey    map[Key]*File // the files that holders share
	copied   int64         // the bytes of all excerpts
	lastTidy time.Time
}

// shared is the pool of this process.
var shared pool

// adopt completes f with an open file, which it takes over.
func (p *pool) adopt(file *os.File, f *File) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f.pool = p
	f.info = info
	f.users = 1
	p.attach(f, file)
	p.tidy()
	p.trim()
	return f, nil
}

// attach gives a file a descriptor.
func (p *pool) attach(f *File, file *os.File) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limits.descriptors == 0 {
		p.limits = processLimits()
	}
	if f.users == 0 {
		_ = file.Close() // f was closed while this was being opened
		return
	}
	f.descriptor = file
	f.place = p.open.PushFront(f)
}

// detach closes a file's descriptor, if it has one. The caller holds the lock.
func (p *pool) detach(f *File) error {
	file := f.descriptor
	if file == nil {
		return nil
	}
	p.open.Remove(f.place)
	f.descriptor = nil
	f.place = nil
	return file.Close() // a read that is under way finishes first
}

// touch notes a use of a file, and returns what there is to read from.
func (p *pool) touch(f *File) (*os.File, Sparse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.place != nil {
		p.open.MoveToFront(f.place)
	}
	return f.descriptor, f.excerpt
}

// fileState is a copy of the part of a File that the pool's lock guards.
type fileState struct {
	descriptor     *os.File
	held           bool // a holder opened the file, so it has a mapping
	mapping        Mapping
	copied, closed bool
}

func (p *pool) state(f *File) fileState {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := fileState{descriptor: f.descriptor, copied: f.excerpt != nil, closed: f.users == 0}
	if f.mapping != nil {
		state.held = true
		state.mapping = *f.mapping
	}
	return state
}

// share returns the file of a mapping for one more user, or nil if no holder has it.
func (p *pool) share(m Mapping) *File {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.byKey[m.Key]
	if f != nil {
		f.users++
		*f.mapping = m
	}
	return f
}

// offer lets other holders find a file.
func (p *pool) offer(f *File) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byKey == nil {
		p.byKey = map[Key]*File{}
	}
	p.byKey[f.mapping.Key] = f
}

// remap notes the latest place at which a file was mapped.
func (p *pool) remap(f *File, m Mapping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*f.mapping = m
	if f.place != nil {
		p.open.MoveToFront(f.place)
	}
}

// release takes a user from a file, and closes the file after the last.
func (p *pool) release(f *File) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.users != 1 {
		f.users = max(0, f.users-1)
		return nil
	}
	f.users = 0
	if f.mapping != nil && p.byKey[f.mapping.Key] == f {
		delete(p.byKey, f.mapping.Key)
	}
	p.copied -= int64(f.excerpt.Size())
	f.excerpt = nil
	return p.detach(f)
}

// trim brings the descriptors within their limit.
func (p *pool) trim() {
	for f := p.surplus(); f != nil; f = p.surplus() {
		f.setAside()
	}
}

// surplus returns the file that was least recently used, if too many have a descriptor.
func (p *pool) surplus() *File {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Len() <= p.limits.descriptors {
		return nil
	}
	return p.open.Back().Value.(*File)
}

// shed closes the older half of the descriptors, for a process that has none left. It
// reports whether there were any.
func (p *pool) shed() bool {
	files := p.withDescriptors()
	freed := false
	for _, f := range files[len(files)/2:] {
		// The caller may be opening one of them again, and then holds its lock.
		if f.changing.TryLock() {
			f.setAsideLocked()
			f.changing.Unlock()
			freed = true
		}
	}
	return freed
}

// withDescriptors returns the files that have one, the most recently used first.
func (p *pool) withDescriptors() []*File {
	p.mu.Lock()
	defer p.mu.Unlock()
	files := make([]*File, 0, p.open.Len())
	for e := p.open.Front(); e != nil; e = e.Next() {
		files = append(files, e.Value.(*File))
	}
	return files
}

// setAside closes a file's descriptor. It first copies a mapped file that may be out of reach later.
func (f *File) setAside() {
	f.changing.Lock()
	defer f.changing.Unlock()
	f.setAsideLocked()
}

func (f *File) setAsideLocked() {
	state := f.pool.state(f)
	if state.descriptor == nil {
		return
	}
	if m := &state.mapping; state.held && !f.isAt(m.Path) {
		if _, deleted := deletedSize(state.descriptor); deleted || !m.exists() {
			f.copyToMemory(state.descriptor)
		}
	}
	f.pool.mu.Lock()
	defer f.pool.mu.Unlock()
	_ = f.pool.detach(f) // it was only read
}

// isAt reports whether a path of ours leads to the file.
func (f *File) isAt(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(f.info, info)
}
