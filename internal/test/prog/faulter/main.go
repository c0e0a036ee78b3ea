//go:build linux

// Faulter makes known numbers of page faults for the tests of shared counters. It obeys
// its arguments or, without any, prints "ready" and obeys lines of standard input,
// answering each with "done".
//
//	fault N      N faults in the main thread
//	threads N    N faults in each of 8 threads, most of them new
//	child N      N faults in a child process
//	crowd N      N children that are alive at once
//	sleep N      N short sleeps
//	straddle N   N faults, "done", a busy wait for a line, and N faults more
//	cpu N        moves the main thread to CPU N
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) == 3 {
		n, err := strconv.Atoi(os.Args[2])
		check(err)
		obey(os.Args[1], n, nil)
		return
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		var verb string
		var n int
		_, err := fmt.Sscan(lines.Text(), &verb, &n)
		check(err)
		obey(verb, n, lines)
	}
}

func obey(verb string, n int, lines *bufio.Scanner) {
	switch verb {
	case "fault":
		fault(n)
	case "threads":
		inThreads(8, func() { fault(n) })
	case "child":
		check(exec.Command("/proc/self/exe", "fault", strconv.Itoa(n)).Run())
	case "crowd":
		if n > 0 {
			check(exec.Command("/proc/self/exe", "crowd", strconv.Itoa(n-1)).Run())
		}
	case "sleep":
		for range n {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil) // a short one will do
		}
	case "straddle":
		fault(n)
		fmt.Println("done")
		for ready := 0; ready <= 0; {
			ready, _ = unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, 0)
		}
		lines.Scan()
		fault(n)
	case "cpu":
		var set unix.CPUSet
		set.Set(n)
		check(unix.SchedSetaffinity(0, &set))
	default:
		log.Fatalf("faulter: unknown command %q", verb)
	}
}

func inThreads(count int, work func()) {
	var locked, finished sync.WaitGroup
	locked.Add(count)
	for range count {
		finished.Go(func() {
			runtime.LockOSThread()
			locked.Done()
			locked.Wait()
			work()
		})
	}
	finished.Wait()
}

func fault(n int) {
	const batch = 128
	size := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, batch*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(err)
	// The threads' mappings can merge into room for a huge page. Only a kernel without those refuses this.
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	for i := range n {
		if i%batch == 0 {
			check(unix.Madvise(memory, unix.MADV_DONTNEED))
		}
		memory[i%batch*size] = 1
	}
	check(unix.Munmap(memory))
}

func check(err error) {
	if err != nil {
		log.Fatal("faulter: ", err)
	}
}
