//go:build linux

// Hitter hits rare tracepoints a known number of times: 10 on its first thread, 20 on another and 40 in a child.
// They are those of the call timer_getoverrun, and oom:oom_score_adj_update.
// With the argument "wait", it prints a line and then waits for the end of its input before it starts.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

func init() { runtime.LockOSThread() } // keeps main on the first thread

func main() {
	if slices.Contains(os.Args, "child") {
		hit(40)
		return
	}
	if slices.Contains(os.Args, "wait") {
		fmt.Println("ready")
		_, err := io.Copy(io.Discard, os.Stdin)
		check(err)
	}
	hit(10)
	done := make(chan struct{})
	go func() {
		hit(20)
		close(done)
	}()
	<-done
	check(exec.Command(os.Args[0], "child").Run())
}

func hit(times int) {
	const path = "/proc/self/oom_score_adj"
	score, err := os.ReadFile(path)
	check(err)
	for range times {
		_, _, _ = unix.Syscall(unix.SYS_TIMER_GETOVERRUN, 0, 0, 0) // there is no such timer
		check(os.WriteFile(path, score, 0))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
