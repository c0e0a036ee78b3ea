// Package sys makes the system calls of package perf, and is the home of unsafe.
package sys

import (
	"encoding/binary"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Calls is all that package perf asks of the kernel. Tests wrap [Kernel] to make
// calls fail. Descriptors close on exec, and no call returns EINTR.
type Calls interface {
	OpenEvent(attr record.Attr, pid, cpu, leader, flags int) (int, error)
	OpenDirectory(path string) (int, error)
	OpenWaker() (int, error)
	Close(fd int) error
	Read(fd int, buf []byte) (int, error)
	Wake(fd int) error
	Ioctl(fd int, request uint, arg int) error
	EventID(fd int) (uint64, error)
	SetFilter(fd int, filter string) error
	Map(fd, size int, writable bool) ([]byte, error)
	Unmap(mem []byte) error
	// Poll waits until the deadline, or for ever if that is zero.
	Poll(fds []unix.PollFd, deadline time.Time, urgent bool) error
	ReadFile(path string) ([]byte, error)
	ReadNames(dir string) ([]string, error)
}

// Kernel makes the real calls.
type Kernel struct{}

func retry[T any](call func() (T, error)) (T, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}

func result(value, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return -1, errno
	}
	return int(value), nil
}

// OpenEvent calls perf_event_open.
func (Kernel) OpenEvent(attr record.Attr, pid, cpu, leader, flags int) (int, error) {
	data, err := attr.Append(nil, binary.NativeEndian, attr.Size())
	if err != nil {
		return -1, err
	}
	return retry(func() (int, error) {
		return result(unix.Syscall6(unix.SYS_PERF_EVENT_OPEN, uintptr(unsafe.Pointer(&data[0])),
			uintptr(pid), uintptr(cpu), uintptr(leader), uintptr(flags|unix.PERF_FLAG_FD_CLOEXEC), 0))
	})
}

// OpenDirectory opens a cgroup's directory.
func (Kernel) OpenDirectory(path string) (int, error) {
	return retry(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0) })
}

// OpenWaker opens an eventfd that never blocks.
func (Kernel) OpenWaker() (int, error) { return unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK) }

// Close closes a descriptor. Linux releases it even when it reports an error.
func (Kernel) Close(fd int) error { return unix.Close(fd) }

// Read reads from a descriptor.
func (Kernel) Read(fd int, buf []byte) (int, error) {
	return retry(func() (int, error) { return unix.Read(fd, buf) })
}

// Wake makes a waker readable.
func (Kernel) Wake(fd int) error {
	_, err := retry(func() (int, error) { return unix.Write(fd, binary.NativeEndian.AppendUint64(nil, 1)) })
	return err
}

// Ioctl makes a request whose argument is a number.
func (Kernel) Ioctl(fd int, request uint, arg int) error {
	_, err := retry(func() (int, error) {
		return result(unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(arg)))
	})
	return err
}

func ioctlPointer(fd int, request uint, arg unsafe.Pointer) error {
	_, err := retry(func() (int, error) {
		return result(unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(arg)))
	})
	return err
}

// EventID returns the id that an event's records carry.
func (Kernel) EventID(fd int) (uint64, error) {
	var id uint64
	err := ioctlPointer(fd, unix.PERF_EVENT_IOC_ID, unsafe.Pointer(&id))
	return id, err
}

// SetFilter sets an event's tracepoint or address filter.
func (Kernel) SetFilter(fd int, filter string) error {
	text, err := unix.BytePtrFromString(filter)
	if err != nil {
		return err
	}
	return ioctlPointer(fd, unix.PERF_EVENT_IOC_SET_FILTER, unsafe.Pointer(text))
}

// Map maps an event's control page and ring. The kernel overwrites a ring that is not writable.
func (Kernel) Map(fd, size int, writable bool) ([]byte, error) {
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	return retry(func() ([]byte, error) { return unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED) })
}

// Unmap undoes Map.
func (Kernel) Unmap(mem []byte) error { return unix.Munmap(mem) }

// Poll waits for the descriptors. An urgent wait takes more CPU time, and returns some microseconds sooner.
func (Kernel) Poll(fds []unix.PollFd, deadline time.Time, urgent bool) error {
	_, err := retry(func() (int, error) {
		var timeout *unix.Timespec
		if !deadline.IsZero() {
			timeout = new(unix.NsecToTimespec(max(0, time.Until(deadline).Nanoseconds())))
		}
		if urgent {
			return unix.Ppoll(fds, timeout, nil)
		}
		if errno := blockingPoll(fds, timeout); errno != 0 {
			return 0, errno
		}
		return 0, nil
	})
	return err
}

// ReadFile reads a file of /proc or /sys.
func (Kernel) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// ReadNames lists a directory, in no order.
func (Kernel) ReadNames(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}
