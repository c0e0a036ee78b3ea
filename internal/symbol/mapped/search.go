package mapped

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Key tells one mapped file from all others, also from those that have had its path.
type Key struct {
	Path    string
	BuildID string         // raw bytes; empty if the mapping has none
	Inode   perfdata.Inode // of a file without a build id
}

// KeyOf returns the key of an object's file.
func KeyOf(o *machine.Object) Key {
	return Key{Path: o.Path, BuildID: o.BuildID, Inode: perfdata.Inode(o.Inode)}
}

// IsFile reports whether a mapping's name is a path, and not the kernel's word for some memory.
func IsFile(path string) bool { return strings.HasPrefix(path, "/") && !machine.IsAnonymous(path) }

// Mapping is a file and a thread that has mapped it, through which it may be reached.
type Mapping struct {
	Key
	PID, TID   int32
	Start, End uint64

	// Root is the folder that holds proc; empty for this machine.
	Root string

	ancestors [4]int32 // of the process, the nearest first; 0 where unknown
}

// MappingOf returns the mapping that a record announces.
func MappingOf(r *record.Mmap) Mapping {
	key := Key{Path: r.Path, BuildID: string(r.BuildID), Inode: perfdata.Inode(machine.InodeOf(r))}
	return Mapping{Key: key, PID: r.PID, TID: r.TID, Start: r.Addr, End: r.Addr + r.Len}
}

func procOf(pid int32) string { return "/proc/" + strconv.Itoa(int(pid)) }

// RootOf returns a path to the root folder of a running thread.
func RootOf(tid int32) string { return procOf(tid) + "/root" }

// threads returns those to look through. The one that made the mapping may have ended before its process.
func (m *Mapping) threads() []int32 {
	if m.PID == m.TID || m.PID == 0 {
		return []int32{m.TID}
	}
	return []int32{m.TID, m.PID}
}

// link returns the kernel's link to the mapped file. Anyone who may trace the thread can
// read it. With privilege it can be followed too, even to a deleted file.
func (m *Mapping) link(tid int32) string {
	return fmt.Sprintf("%s%s/map_files/%x-%x", m.Root, procOf(tid), m.Start, m.End)
}

// withoutDeleted returns a path without the kernel's mark of a deleted file.
func withoutDeleted(path string) string { return strings.TrimSuffix(path, " (deleted)") }

// exists reports whether the process is known to have the mapping still.
func (m *Mapping) exists() bool {
	for _, tid := range m.threads() {
		// The link counts from our root, and the mapping's path from the process's.
		if path, err := os.Readlink(m.link(tid)); err == nil {
			return strings.HasSuffix(withoutDeleted(path), withoutDeleted(m.Path))
		}
	}
	return false
}

// Open finds the file. It looks through the process first. If that has gone, an ancestor
// may be in the same container, or the file may be within our own reach. Another file
// that has taken the path is never returned. The caller closes the file soon.
func (m *Mapping) Open() (*os.File, error) {
	var paths []string
	for _, tid := range m.threads() {
		paths = append(paths, m.link(tid), m.Root+RootOf(tid)+m.Path, m.Root+procOf(tid)+"/exe")
	}
	own := len(paths)
	for _, pid := range m.ancestors {
		if pid > 0 {
			paths = append(paths, m.Root+RootOf(pid)+m.Path)
		}
	}
	paths = append(paths, m.Root+withoutDeleted(m.Path))
	var err error
	for i, path := range paths {
		var file *os.File
		if file, err = openChecked(path, m.Key, i >= own); err == nil {
			return file, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("its process was gone or out of reach, and it is not at that path here")
	}
	return nil, err
}

// OpenRegular is [elffile.OpenRegular], which held files make room for if the process has
// no descriptor left.
func OpenRegular(path string) (*os.File, error) {
	for {
		file, _, err := elffile.OpenRegular(path)
		if !errors.Is(err, syscall.EMFILE) || !shared.shed() {
			return file, err
		}
	}
}

// OpenAt opens path if it is the file of a key. The caller closes the file soon.
func OpenAt(path string, key Key) (*os.File, error) { return openChecked(path, key, false) }

// openChecked is OpenAt. A foreign path may lie in another filesystem than the mapped
// file, where the same inode number means nothing.
func openChecked(path string, key Key, foreign bool) (*os.File, error) {
	file, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	if key.BuildID == "" {
		err = checkInode(file, key.Inode, foreign)
	} else {
		err = checkBuildID(file, key.BuildID)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func checkBuildID(file *os.File, id string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	image, err := elffile.New(file.Name(), file, info.Size())
	if err != nil {
		return err
	}
	return image.CheckID(id)
}

// CheckInode says why the file is not the one that was mapped with an inode.
func (f *File) CheckInode(want perfdata.Inode) error {
	return f.control(func(fd int) error { return checkInodeOf(fd, f.name, want, false) })
}

func checkInode(file *os.File, want perfdata.Inode, foreign bool) error {
	return checkInodeOf(int(file.Fd()), file.Name(), want, foreign)
}

func checkInodeOf(fd int, name string, want perfdata.Inode, foreign bool) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	same := stat.Ino == want.Number
	if same && foreign && stat.Dev != unix.Mkdev(want.Major, want.Minor) {
		same = hidesDevice(fd)
	}
	if same && want.Generation != 0 {
		// A linker unlinks its output first, and the new file often gets the old number.
		const getVersion = 0x80087601 // FS_IOC_GETVERSION, which not every filesystem has
		generation, err := unix.IoctlGetInt(fd, getVersion)
		same = err != nil || uint32(generation) == uint32(want.Generation)
	}
	if !same {
		return fmt.Errorf("%s is not the file that was mapped", name)
	}
	return nil
}

// hidesDevice reports whether a file's filesystem gives stat another device than it gives a mapping.
func hidesDevice(fd int) bool {
	var filesystem unix.Statfs_t
	if unix.Fstatfs(fd, &filesystem) != nil {
		return false
	}
	kind := uint32(filesystem.Type)
	return kind == unix.OVERLAYFS_SUPER_MAGIC || kind == unix.BTRFS_SUPER_MAGIC
}

// Running finds the files of the processes that run now, for a view that makes no recording.
type Running struct{}

// Open opens a mapped file under the root of whichever container or process has it.
func (Running) Open(key Key) (*os.File, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	type view struct{ mounts, root string }
	tried := map[view]bool{}
	for _, entry := range entries {
		pid, err := strconv.ParseInt(entry.Name(), 10, 32)
		if err != nil {
			continue
		}
		mounts, _ := os.Readlink(procOf(int32(pid)) + "/ns/mnt") // without it, the root tells views apart
		root, err := os.Readlink(RootOf(int32(pid)))
		if err != nil || tried[view{mounts, root}] {
			continue
		}
		tried[view{mounts, root}] = true
		if file, err := openChecked(RootOf(int32(pid))+key.Path, key, true); err == nil {
			return file, nil
		}
	}
	return nil, fmt.Errorf("no running process has %s", key.Path)
}

// PerfMap opens the map that a process has written, in its own /tmp.
func (Running) PerfMap(pid int32) (*os.File, error) {
	home := findHome(&shared, pid)
	defer home.close()
	if file := home.OpenPerfMap(); file != nil {
		return file, nil
	}
	return nil, fmt.Errorf("it has written no %s", home.PerfMap)
}
