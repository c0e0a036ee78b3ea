package sys

import (
	"bytes"
	"sync"

	"golang.org/x/sys/unix"
)

// The limit belongs to the process, and so does the count of those who need it lifted.
var memoryLock struct {
	sync.Mutex
	users  int
	before unix.Rlimit
}

// LiftMemoryLock lifts RLIMIT_MEMLOCK on Linux 5.10, the last to charge BPF objects to it,
// until every caller has called restore. Later children then inherit the old limit.
// cilium/ebpf's package rlimit lifts it for good, and probes the kernel in every start of the program.
func LiftMemoryLock() (restore func()) {
	var system unix.Utsname
	if unix.Uname(&system) != nil || !bytes.HasPrefix(system.Release[:], []byte("5.10.")) {
		return func() {}
	}
	memoryLock.Lock()
	defer memoryLock.Unlock()
	unlimited := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if memoryLock.users == 0 && unix.Prlimit(0, unix.RLIMIT_MEMLOCK, &unlimited, &memoryLock.before) != nil {
		return func() {} // the old limit stays, and the load that exceeds it says so
	}
	memoryLock.users++
	return sync.OnceFunc(func() {
		memoryLock.Lock()
		defer memoryLock.Unlock()
		if memoryLock.users--; memoryLock.users == 0 {
			_ = unix.Prlimit(0, unix.RLIMIT_MEMLOCK, &memoryLock.before, nil) // lowering is always allowed
		}
	})
}
