// Package raw runs lists of system calls without Go's runtime, and without a stack. So a child that
// shares this process's memory can run one between its clone and its exec.
//
// It imports nothing, so its init runs before that of syscall, which raises the limit on descriptors.
package raw

import "unsafe"

// Call is a system call. Whatever its arguments point to must be on the heap, and be kept alive.
type Call struct {
	Number uintptr
	Args   [5]uintptr
	Result int64 // minus the errno, after a failure

	// The call that follows is Next, unless the one for its result is set. After a nil, [Run] returns.
	Next, IfFailed *Call
	IfZero         *Call // Result is then left alone: after a clone it is the parent's
}

// Run makes a call and those that follow it.
//
//go:noescape
func Run(first *Call)

// Files is the soft and the hard limit on descriptors with which this process began, or zeros if those are unknown.
var Files [2]uint64

func init() {
	const resource = 7 // RLIMIT_NOFILE
	Run(&Call{Number: prlimit, Args: [5]uintptr{0, resource, 0, uintptr(unsafe.Pointer(&Files))}})
}
