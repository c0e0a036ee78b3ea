//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// An archive writes the cpio format ("newc") that the kernel unpacks as its first
// file system. Its first error sticks.
type archive struct {
	w    *bufio.Writer
	seen map[string]bool
	err  error
}

func newArchive(w io.Writer) *archive {
	return &archive{w: bufio.NewWriter(w), seen: map[string]bool{"/": true}}
}

func (a *archive) entry(name string, mode uint32, data []byte) {
	const headerSize = 110
	var padding [4]byte
	// The fields: inode, mode, owner, group, links, time, size, four device numbers, the name's size, a checksum.
	fmt.Fprintf(a.w, "070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", len(a.seen), mode, 0, 1, 0, len(data), 0, len(name)+1, 0, name)
	_, _ = a.w.Write(padding[:-(headerSize+len(name)+1)&3])
	_, _ = a.w.Write(data)
	_, _ = a.w.Write(padding[:-len(data)&3])
}

func (a *archive) add(name string, mode uint32, data []byte) {
	if !a.seen[name] {
		a.dir(path.Dir(name))
		a.seen[name] = true
		a.entry(name[1:], mode, data)
	}
}

func (a *archive) dir(name string) { a.add(name, unix.S_IFDIR|0o755, nil) }

// file adds a file that every user may read and run.
func (a *archive) file(name string, data []byte) { a.add(name, unix.S_IFREG|0o755, data) }

// copy adds a file or a whole folder of the host.
func (a *archive) copy(name, source string) {
	a.err = errors.Join(a.err, filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		inside := name + strings.TrimPrefix(file, source)
		if entry.IsDir() {
			a.dir(inside)
			return nil
		}
		data, err := os.ReadFile(file)
		a.file(inside, data)
		return err
	}))
}

// program adds a program of the host, and its shared libraries at their own paths.
func (a *archive) program(ctx context.Context, name, source string) {
	a.copy(name, source)
	libraries, _ := exec.CommandContext(ctx, "ldd", source).Output() // fails on a static program
	for word := range strings.FieldsSeq(string(libraries)) {
		if path.IsAbs(word) {
			a.copy(path.Clean(word), word)
		}
	}
}

// python adds the host's Python, if it has one, with only the modules that it takes to start.
func (a *archive) python(ctx context.Context) {
	program, err := filepath.EvalSymlinks("/usr/bin/python3")
	if err != nil {
		return
	}
	a.program(ctx, "/usr/bin/python3", program)
	for _, module := range []string{"os", "encodings/__init__", "encodings/aliases", "encodings/utf_8"} {
		file := path.Join("/usr/lib", path.Base(program), module+".py")
		a.copy(file, file)
	}
}

func (a *archive) close() error {
	a.entry("TRAILER!!!", 0, nil)
	return errors.Join(a.err, a.w.Flush())
}
