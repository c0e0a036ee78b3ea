package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// output is where a recording goes. A regular file is written under a temporary
// name until the recording has started, so a failed start disturbs nothing.
type output struct {
	*os.File
	path      string
	stream    bool     // not seekable: a pipe or a device
	named     bool     // a regular file of our making, which can be renamed
	temporary string   // the file's name before install
	renames   []rename // what install has done
	removal   sync.WaitGroup
}

type rename struct{ from, to string }

func createOutput(o Output) (*output, error) {
	switch {
	case o.File != nil:
		return borrowedOutput(o.File)
	case o.Path == "":
		return nil, usagef("the recording has no output")
	}
	path := o.Path
	stdoutInfo, _ := os.Stdout.Stat() // nil if it is closed
	info, err := os.Stat(path)
	switch {
	case path == Stdout, err == nil && info.Mode()&fs.ModeDevice == 0 && os.SameFile(info, stdoutInfo):
		f, err := duplicate(os.Stdout, "standard output")
		if err != nil {
			return nil, err
		}
		return streamOutput(Stdout, f)
	case errors.Is(err, fs.ErrNotExist):
		return temporaryOutput(path)
	case err != nil:
		return nil, cannotCreate(path, err)
	case info.IsDir():
		return nil, fmt.Errorf("cannot write the recording to %s: it is a directory. Name a file with -o", path)
	case info.Mode().IsRegular():
		out, err := temporaryOutput(path)
		if err == nil && o.Caller != 0 {
			out.handOver(o.Caller)
		}
		return out, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, cannotCreate(path, err)
	}
	return streamOutput(path, f)
}

// duplicate returns a descriptor that is ours to close. It is never descriptor 1, on which Go
// lets a broken pipe kill the process.
func duplicate(f *os.File, name string) (*os.File, error) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// borrowedOutput writes to a file that the caller has opened.
func borrowedOutput(given *os.File) (*output, error) {
	info, err := given.Stat()
	if err != nil {
		return nil, err
	}
	f, err := duplicate(given, given.Name())
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return streamOutput(f.Name(), f)
	}
	return &output{File: f, path: f.Name()}, nil
}

func streamOutput(path string, f *os.File) (*output, error) {
	if term.IsTerminal(int(f.Fd())) {
		_ = f.Close()
		return nil, errors.New("will not write a recording to a terminal. " +
			"Pipe it to sideband report -i -, or name a file with -o")
	}
	return &output{File: f, path: path, stream: true}, nil
}

func temporaryOutput(path string) (*output, error) {
	dir, _ := filepath.Split(path)
	f, err := os.CreateTemp(dir+".", ".sideband-*") // 0600
	if err != nil {
		return nil, cannotCreate(path, err)
	}
	return &output{File: f, path: path, named: true, temporary: f.Name()}, nil
}

// handOver gives the output to a user who has prepared an empty file under its name.
func (o *output) handOver(uid int) {
	var prepared unix.Stat_t
	err := unix.Lstat(o.path, &prepared)
	if err == nil && prepared.Mode&unix.S_IFMT == unix.S_IFREG && prepared.Size == 0 && int(prepared.Uid) == uid {
		_ = o.Chown(uid, -1) // Where that is refused, the file stays ours.
	}
}

func cannotCreate(path string, err error) error {
	return fmt.Errorf("cannot create %s: %w. Choose another place with -o", path, cause(err))
}

// cause drops the operation and the temporary name from a file's error.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// install gives the file its name, and keeps what had that name as .old. Until
// keep is called, discard puts everything back.
func (o *output) install() error {
	if o.temporary == "" {
		return nil
	}
	// An empty file is nobody's recording, and would cost the one before it.
	old := o.path + ".old"
	displaced := o.path
	info, err := os.Stat(o.path)
	rotate := err == nil && info.Size() > 0
	if rotate {
		displaced = old
	}
	if info, err := os.Lstat(displaced); err == nil {
		if info.Mode().Type()&^fs.ModeSymlink != 0 {
			return fmt.Errorf("cannot replace %s: it is not a regular file. Choose another place with -o", displaced)
		}
		if err := o.rename(displaced, o.aside()); err != nil {
			return err
		}
	}
	if rotate {
		if err := o.rename(o.path, old); err != nil {
			return err
		}
	}
	return o.rename(o.temporary, o.path)
}

// aside is where the file that install displaces waits, until keep removes it.
func (o *output) aside() string { return o.temporary + ".old" }

func (o *output) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("cannot replace %s: %w. Choose another place with -o", o.path, cause(err))
	}
	o.renames = append(o.renames, rename{from, to})
	return nil
}

// keep makes install final.
func (o *output) keep() {
	if o.temporary != "" {
		aside := o.aside()
		// Freeing a large file takes longer than the rings can wait.
		o.removal.Go(func() { _ = os.Remove(aside) })
	}
	o.temporary = ""
	o.renames = nil
}

// discard closes the output. Unless it was kept, no trace of it is left.
func (o *output) discard() {
	_ = o.Close()
	o.removal.Wait()
	for _, r := range slices.Backward(o.renames) {
		_ = os.Rename(r.to, r.from)
	}
	if o.temporary != "" {
		_ = os.Remove(o.temporary)
	}
}

// label names the output in a message.
func (o *output) label() string {
	if o.path == Stdout {
		return "standard output"
	}
	return o.path
}
