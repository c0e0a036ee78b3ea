package object

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// KeyOf returns the key of an object, as its mapping describes it.
func KeyOf(o *machine.Object) Key {
	if o == nil {
		return Key{}
	}
	key := Key{Path: o.Path, BuildID: o.BuildID, Inode: perfdata.Inode(o.Inode)}
	switch o.Kind {
	case machine.Kernel:
		key.Kind = Kernel
		key.Path = machine.KernelName
		key.Reference = o.Path
	case machine.Module:
		key.Kind = Module
	case machine.Anonymous:
		key.Path = "//anon"
	}
	return key
}

// mapped returns the key of a user-space file as the holder of mapped files knows it.
func (k Key) mapped() mapped.Key { return mapped.Key{Path: k.Path, BuildID: k.BuildID, Inode: k.Inode} }

// imageOf reads the headers of a file, which stays the caller's.
func imageOf(file *mapped.File) (*elffile.Image, error) {
	m, err := elffile.New(file.Name(), file, file.Info().Size())
	if err != nil {
		return nil, err
	}
	m.Modified = file.Info().ModTime()
	return m, nil
}

// checkWithoutID says why a file is not the one that was mapped without a build id.
// What lies under SymFS is taken on the user's word, as far as nothing contradicts it.
func (s *Store) checkWithoutID(m *elffile.Image, key Key) error {
	supplied := s.options.SymFS != ""
	if c := s.Carried(key); c != nil {
		return c.check(m, supplied)
	}
	file, ok := m.Source.(*mapped.File)
	if supplied || key.Inode.Number == 0 || !ok {
		return nil
	}
	if written := s.options.Written; !written.IsZero() && m.Modified.After(written) {
		return fmt.Errorf("%s has changed since the recording", m.Path)
	}
	return file.CheckInode(key.Inode)
}

// Running is the machine's present processes, as [mapped.Running] finds them.
type Running interface {
	Open(mapped.Key) (*os.File, error)
	PerfMap(pid int32) (*os.File, error)
}

// inContainer opens a mapped file under the root of whichever running process has it.
func (s *Store) inContainer(key Key) (*os.File, error) {
	if s.options.Running == nil {
		return nil, fs.ErrNotExist
	}
	return s.options.Running.Open(key.mapped())
}

// OpenRegular opens a file that a recording or a binary names, and refuses a FIFO or a device.
func OpenRegular(path string) (*os.File, fs.FileInfo, error) { return elffile.OpenRegular(path) }
