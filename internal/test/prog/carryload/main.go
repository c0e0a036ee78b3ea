// Carryload spends 100 ms of CPU time in system calls, made from main.ask.
package main

import (
	"syscall"
	"time"
)

//go:noinline
func ask() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	for start := ask(); ask()-start < 100*time.Millisecond; {
	}
}
