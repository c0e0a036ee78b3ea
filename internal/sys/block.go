package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The runtime keeps these two for outside callers: see go.dev/issue/67401.

//go:linkname enterBlockingCall runtime.entersyscallblock
func enterBlockingCall()

//go:linkname leaveCall runtime.exitsyscall
func leaveCall()

// blockingPoll is ppoll for a wait that is known to be long. After an ordinary call the
// runtime's monitor wakes every 20 µs to see whether it has returned, which took a
// third of a recorder's CPU time.
//
//go:nosplit
//go:norace
func blockingPoll(fds []unix.PollFd, timeout *unix.Timespec) unix.Errno {
	first := unsafe.SliceData(fds)
	enterBlockingCall()
	_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL,
		uintptr(unsafe.Pointer(first)), uintptr(len(fds)), uintptr(unsafe.Pointer(timeout)), 0, 0, 0)
	leaveCall()
	return errno
}
