package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// AttrSize returns the size of the kernel's own perf_event_attr, or 0 if it does not tell.
func AttrSize() int {
	// The kernel answers an impossible size by writing its own in its place.
	attr := unix.PerfEventAttr{Size: 1}
	if _, _, errno := unix.Syscall6(unix.SYS_PERF_EVENT_OPEN, uintptr(unsafe.Pointer(&attr)), 0, 0, 0, 0, 0); errno != unix.E2BIG {
		return 0
	}
	return int(attr.Size)
}
