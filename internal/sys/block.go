package sys

import (
	"os"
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

// CalmMonitor lets the kernel put off the wake-ups of the runtime's monitor by a millisecond. While any
// goroutine runs, the monitor otherwise wakes every 20 µs, and each time takes a CPU from the target.
//
// Threads that the monitor starts inherit the delay, and so would their children: start no command
// afterwards. Without CAP_SYS_NICE it does nothing.
func CalmMonitor() {
	// Threads are listed as they began, and the monitor is the first that the runtime starts.
	if threads, _ := (Kernel{}).ReadNames("/proc/self/task"); len(threads) > 1 {
		_ = os.WriteFile("/proc/"+threads[1]+"/timerslack_ns", []byte("1000000"), 0)
	}
}
