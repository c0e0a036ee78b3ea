// Package mapped finds the files that processes have mapped, and holds every binary
// that the program has open, while recording and while reading.
//
// Descriptors, memory and the disk belong to the whole process, so the limits here do
// too: all holders, all files of a rotation and all readers share them. A [File] gives
// up its descriptor when others need one, and opens itself again on its next use.
package mapped

import (
	"container/list"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// File is an open file that does not always take a descriptor. It is safe for concurrent use.
type File struct {
	pool *pool
	name string
	info fs.FileInfo // from when it was first opened

	// grows says that the contents are meant to change, as those of a jitdump or a folder are.
	grows bool
	// reopen finds the file again. If it is nil, the mapping leads to the file.
	reopen func() (*os.File, error)
	// changing is held while the file is opened again or set aside.
	changing sync.Mutex

	// The pool's lock guards the rest.
	descriptor *os.File      // nil while it has none
	place      *list.Element // among the files that have one
	excerpt    Sparse        // stands in for a file that cannot be opened again
	mapping    *Mapping      // the latest, if a holder opened the file
	users      int
}

// Open opens the regular file that find returns, and calls that again whenever it has had
// to close the file. The caller closes the result.
func Open(find func() (*os.File, error)) (*File, error) { return shared.openFile(find) }

func (p *pool) openFile(find func() (*os.File, error)) (*File, error) {
	file, err := find()
	if err != nil {
		return nil, err
	}
	return p.adopt(file, &File{name: file.Name(), reopen: find})
}

// Name returns the file's path, for messages.
func (f *File) Name() string { return f.name }

// Info describes the file as it was when it was first opened.
func (f *File) Info() fs.FileInfo { return f.info }

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.use(func(file *os.File, excerpt Sparse) error {
		if file == nil {
			n, err = excerpt.ReadAt(p, offset)
		} else {
			n, err = file.ReadAt(p, offset)
		}
		return err
	})
	return n, err
}

// Stat describes the file as it is now.
func (f *File) Stat() (info fs.FileInfo, err error) {
	err = f.use(func(file *os.File, excerpt Sparse) error {
		switch {
		case file != nil:
			info, err = file.Stat()
		case f.grows:
			info = resized{f.info, int64(excerpt.Size())}
		default:
			info = f.info
		}
		return err
	})
	return info, err
}

// resized describes a file that has grown since it was first opened.
type resized struct {
	fs.FileInfo
	size int64
}

func (r resized) Size() int64 { return r.size }

// use calls do with the file's descriptor, or else with its excerpt. It calls it again
// if the pool closed the descriptor before do came to use it.
func (f *File) use(do func(*os.File, Sparse) error) error {
	for {
		file, excerpt := f.pool.touch(f)
		if file == nil && excerpt == nil {
			if err := f.restore(); err != nil {
				return err
			}
			continue
		}
		if err := do(file, excerpt); !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
}

// control is like use, for a system call.
func (f *File) control(do func(fd int) error) error {
	return f.use(func(file *os.File, _ Sparse) (err error) {
		if file == nil {
			return fmt.Errorf("%s has been deleted", f.name)
		}
		raw, rawErr := file.SyscallConn()
		if rawErr != nil || raw.Control(func(fd uintptr) { err = do(int(fd)) }) != nil {
			return os.ErrClosed
		}
		return err
	})
}

// restore gives a file a descriptor again, unless another goroutine has just done so.
func (f *File) restore() error {
	defer f.pool.trim()
	f.changing.Lock()
	defer f.changing.Unlock()
	state := f.pool.state(f)
	if state.closed {
		return fmt.Errorf("%s: %w", f.name, os.ErrClosed)
	}
	if state.descriptor != nil || state.copied {
		return nil
	}
	find := f.reopen
	if find == nil {
		find = state.mapping.Open
	}
	file, err := find()
	if err != nil {
		const lost = "%s was closed to stay within the limits on open files, and cannot be opened again: %w"
		return fmt.Errorf(lost, f.name, err)
	}
	info, err := file.Stat()
	if err == nil && !f.matches(info) {
		err = fmt.Errorf("%s has changed since it was first read", f.name)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	f.pool.attach(f, file)
	return nil
}

// unchanged reports whether the file can still be read, and is as it was when it was first opened.
func (f *File) unchanged() bool {
	now, err := f.Stat()
	return err == nil && (f.grows || f.matches(now))
}

// ErrOverwritten reports a file that was written in place after it was mapped.
var ErrOverwritten = errors.New("it was overwritten after it ran")

// overwritten reports whether the file is known to have been written since it was first opened.
func (f *File) overwritten() bool {
	now, err := f.Stat()
	return err == nil && !f.grows && !f.matches(now)
}

// Check says why what has been read of the file may not be of the build with an id, which may be empty.
// Call it after the reading: a program can be overwritten as soon as it has ended.
func (f *File) Check(id string) error {
	if id != "" {
		image, err := elffile.New(f.name, f, f.info.Size())
		if err != nil || image.CheckID(id) != nil {
			return ErrOverwritten
		}
	}
	if f.overwritten() {
		return ErrOverwritten
	}
	return nil
}

// matches reports whether a file is still what f was when it was first opened.
func (f *File) matches(now fs.FileInfo) bool {
	if f.grows {
		return os.SameFile(f.info, now)
	}
	return SameContents(f.info, now)
}

// SameContents reports whether a file has not been written between two descriptions of it.
func SameContents(before, now fs.FileInfo) bool {
	return before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// Close lets go of the file.
func (f *File) Close() error { return f.pool.release(f) }
