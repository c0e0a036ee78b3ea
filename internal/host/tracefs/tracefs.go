// Package tracefs reaches the kernel's tracing file system, mounted or not, and
// packs tracepoint formats for a recording.
package tracefs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const usualPath = "/sys/kernel/tracing"

// FS is an open tracefs. It implements [fs.FS].
type FS struct {
	root *os.File
	path string // empty for a private mount
}

// Open finds tracefs. Where none is mounted, it makes a mount that is attached to
// no directory: no other process sees it, and it ends with Close or the process.
// The error says what the user can do.
func Open() (*FS, error) {
	mounted, denied := openMounted()
	if mounted != nil {
		return mounted, nil
	}
	private, err := openPrivate()
	switch {
	case err == nil:
		return private, nil
	case denied != nil:
		return nil, denied
	case errors.Is(err, unix.ENODEV):
		return nil, fmt.Errorf("this kernel was built without tracefs (CONFIG_TRACING): %w", err)
	}
	return nil, fmt.Errorf("tracefs is not mounted, and a private mount needs CAP_SYS_ADMIN: %w.\n"+
		"Run as root, or mount it for your group: sudo mount -t tracefs -o gid=$(id -g),mode=750 nodev %s",
		err, usualPath)
}

// openMounted returns the first mount that can be read, or else why one could not.
func openMounted() (found *FS, denied error) {
	if found, _ = openAt(usualPath); found != nil {
		return found, nil
	}
	mounts, _ := os.ReadFile("/proc/thread-self/mounts") // without /proc, a private mount may still work
	for _, dir := range mountPoints(string(mounts)) {
		found, err := openAt(dir)
		if err == nil {
			return found, nil
		}
		if denied == nil && errors.Is(err, fs.ErrPermission) {
			denied = deniedError(dir, err)
		}
	}
	return nil, denied
}

func deniedError(dir string, err error) error {
	return fmt.Errorf("cannot read tracefs at %s: %w.\n"+
		"Run as root, or let your group read it: sudo mount -o remount,gid=$(id -g),mode=750 %s", dir, err, dir)
}

// mountPoints picks the tracefs mounts from the text of /proc/thread-self/mounts.
func mountPoints(mounts string) []string {
	var dirs []string
	for line := range strings.Lines(mounts) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[2] == "tracefs" {
			unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
			dirs = append(dirs, unescape.Replace(fields[1]))
		}
	}
	return dirs
}

func openAt(dir string) (*FS, error) {
	// An unmounted /sys/kernel/tracing is an empty directory.
	if err := unix.Faccessat(unix.AT_FDCWD, path.Join(dir, "events"), unix.F_OK, unix.AT_EACCESS); err != nil {
		return nil, err
	}
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &FS{root: os.NewFile(uintptr(fd), dir), path: dir}, nil
}

func openPrivate() (*FS, error) {
	config, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	// Options would change the one superblock that all mounts share, so give none.
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	const restricted = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, restricted)
	if err != nil {
		return nil, err
	}
	return &FS{root: os.NewFile(uintptr(fd), "tracefs")}, nil
}

// Open opens a file or directory for reading.
func (t *FS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	for {
		fd, err := unix.Openat(int(t.root.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		switch {
		case err == nil:
			return os.NewFile(uintptr(fd), path.Join(t.root.Name(), name)), nil
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.EACCES) && t.path != "":
			return nil, deniedError(t.path, err)
		}
		return nil, &fs.PathError{Op: "open", Path: path.Join(t.root.Name(), name), Err: err}
	}
}

// ReadFile reads a whole file. Some of them, such as header_page, end after the
// first read however short that was, so it asks for plenty.
func (t *FS) ReadFile(name string) ([]byte, error) {
	file, err := t.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text := bytes.NewBuffer(make([]byte, 0, 4096))
	_, err = text.ReadFrom(file)
	return text.Bytes(), err
}

// Close releases the file system, and ends a private mount.
func (t *FS) Close() error { return t.root.Close() }
