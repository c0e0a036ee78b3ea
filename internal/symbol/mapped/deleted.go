package mapped

import (
	"os"
	"syscall"
	"time"
)

// deletedSize returns the room that a file takes, and whether it has no name left.
func deletedSize(file *os.File) (size int64, deleted bool) {
	const blockSize = 512
	info, err := file.Stat()
	if err != nil {
		return 0, false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.Mode().IsRegular() {
		return 0, false
	}
	return stat.Blocks * blockSize, stat.Nlink == 0
}

// tidyPause is the pause between two passes of tidy, for each open file. It keeps them
// to about a hundredth of a CPU.
const tidyPause = 100 * time.Microsecond

// tidy lets go of deleted files, whose room on the disk is otherwise not freed. One that
// is still mapped costs nothing. One whose excerpt is too large stays, within a limit.
func (p *pool) tidy() {
	if !p.tidyIsDue() {
		return
	}
	var pinned int64
	for _, f := range p.withDescriptors() {
		size := f.freeIfDeleted()
		// The most recently used stays whatever its size, or a large program could never be read.
		if size > 0 && pinned > 0 && pinned+size > p.limits.pinned {
			f.setAside()
		} else {
			pinned += size
		}
	}
}

func (p *pool) tidyIsDue() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.lastTidy) < time.Duration(p.open.Len())*tidyPause {
		return false
	}
	p.lastTidy = now
	return true
}

// freeIfDeleted replaces a deleted file by its excerpt. It returns the bytes that the
// file still takes on its disk only because it is open here.
func (f *File) freeIfDeleted() int64 {
	f.changing.Lock()
	defer f.changing.Unlock()
	state := f.pool.state(f)
	if state.descriptor == nil {
		return 0
	}
	size, deleted := deletedSize(state.descriptor)
	switch {
	case !deleted:
		return 0
	case !state.held: // a reader may want any part of it
		return size
	case state.mapping.exists(), f.copyToMemory(state.descriptor):
		return 0
	}
	return size
}

// copyToMemory replaces a file's descriptor by an excerpt, and reports whether there was room.
func (f *File) copyToMemory(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || !f.matches(info) {
		return false
	}
	spans := []span{{0, info.Size()}}
	if !f.grows {
		spans = neededSpans(file, info.Size())
	}
	size := totalSize(spans)
	p := f.pool
	if !p.reserve(size) {
		return false
	}
	excerpt, err := readSpans(file, spans)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || f.users == 0 {
		p.copied -= size
		return false
	}
	f.excerpt = excerpt
	_ = p.detach(f) // it was only read
	return true
}

// reserve takes room for an excerpt, if there is enough.
func (p *pool) reserve(size int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size > p.limits.excerpts-p.copied {
		return false
	}
	p.copied += size
	return true
}
