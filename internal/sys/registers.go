package sys

// readCounter reads a hardware counter, numbered as the control page does, less one.
func readCounter(index uint32) uint64

// readClock reads the clock that the control page converts from.
func readClock() uint64

// Goroutine identifies the calling goroutine among those alive. For one that is locked
// to its thread it stands in for gettid, which would cost the system call we mean to save.
func Goroutine() uintptr
