//go:build linux

// Recordload does a known amount of work, on a thread named worker, for record's tests.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The main thread stays with main, so the worker is another.
func init() { runtime.LockOSThread() }

func main() {
	duration := flag.Duration("spin", 0, "CPU time to spend in main.spin")
	calls := flag.Int("calls", 0, "calls of getpriority, whose who counts from 0 to 9 over and over")
	maps := flag.Int("maps", 0, "executable mappings to make after that")
	wait := flag.Bool("wait", false, "print the worker's id and wait for a line; at the end print done and wait for the end of input")
	flag.Parse()

	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		check(os.WriteFile("/proc/thread-self/comm", []byte("worker"), 0))
		input := bufio.NewReader(os.Stdin)
		if *wait {
			fmt.Println(unix.Gettid())
			_, err := input.ReadString('\n')
			check(err)
		}
		for start := cpuTime(); cpuTime()-start < *duration; {
			runtime.KeepAlive(spin())
		}
		for i := range *calls {
			_, _ = unix.Getpriority(unix.PRIO_PROCESS, i%10) // there need be no such process
		}
		for range *maps {
			code, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANON)
			check(err)
			check(unix.Munmap(code))
		}
		if *wait {
			fmt.Println("done")
			_, _ = io.Copy(io.Discard, input)
		}
	}()
	<-done
}

//go:noinline
func spin() (x uint64) {
	for i := range uint64(1_000_000) {
		x = x*31 + i
	}
	return x
}

func cpuTime() time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
