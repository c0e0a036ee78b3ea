package object

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/perfdata"
)

// OpenMapped opens path if it is the file that key describes: by its build id, or else by
// its inode. Overlayfs and btrfs give stat another device than a mapping's, so that is
// compared only with sameDevice, for a path that may lie in another filesystem.
func OpenMapped(path string, key Key, sameDevice bool) (*os.File, error) {
	file, info, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	if key.BuildID == "" {
		err = checkInode(file, info, key.Inode, sameDevice)
	} else if m, imageErr := elffile.New(path, file, info.Size()); imageErr != nil {
		err = imageErr
	} else if !elffile.SameID(m.ID, key.BuildID) {
		err = &elffile.MismatchError{Path: path, ID: m.ID}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func checkInode(file *os.File, info fs.FileInfo, want perfdata.Inode, sameDevice bool) error {
	stat, ok := info.Sys().(*syscall.Stat_t)
	ok = ok && stat.Ino == want.Number && (!sameDevice || stat.Dev == unix.Mkdev(want.Major, want.Minor))
	if ok && want.Generation != 0 {
		// A linker unlinks its output first, and the new file often gets the old number.
		const getVersion = 0x80087601 // FS_IOC_GETVERSION, which not every filesystem has
		generation, err := unix.IoctlGetInt(int(file.Fd()), getVersion)
		ok = err != nil || uint32(generation) == uint32(want.Generation)
	}
	if !ok {
		return fmt.Errorf("%s is not the file that was mapped", file.Name())
	}
	return nil
}

// checkWithoutID says why a file is not the one that was mapped without a build id.
// What lies under SymFS is taken on the user's word, as far as nothing contradicts it.
func (s *Store) checkWithoutID(m *elffile.Image, key Key) error {
	supplied := s.options.SymFS != ""
	if c := s.Carried(key); c != nil {
		return c.check(m, supplied)
	}
	file, ok := m.Source.(*os.File)
	if supplied || key.Inode.Number == 0 || !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if written := s.options.Written; !written.IsZero() && m.Modified.After(written) {
		return fmt.Errorf("%s has changed since the recording", m.Path)
	}
	return checkInode(file, info, key.Inode, false)
}

// Owner returns the user that a file belongs to.
func Owner(info fs.FileInfo) int {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return -1
}

// Running is the machine's present processes.
type Running interface {
	Roots() []string
	PerfMap(pid int32) (*os.File, error)
}

// inContainer opens a mapped file under the root of whichever running process has it, or returns nil.
func (s *Store) inContainer(key Key) *os.File {
	if s.options.Running == nil {
		return nil
	}
	for _, root := range s.options.Running.Roots() {
		if file, err := OpenMapped(root+key.Path, key, true); err == nil {
			return file
		}
	}
	return nil
}

// OpenRegular opens a file that a recording or a binary names, and refuses a FIFO or a device.
func OpenRegular(path string) (*os.File, fs.FileInfo, error) { return elffile.OpenRegular(path) }
