// Probed is a workload whose calls are known exactly, for the tests of probes and loss.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

type counter struct{ n int }

//go:noinline
func (c *counter) add() { c.n++ }

//go:noinline
func hit(c *counter) { c.add() }

// descend needs a larger stack several times on its way down.
//
//go:noinline
func descend(depth int) byte {
	var frame [512]byte
	frame[depth%len(frame)] = 1
	if depth > 1 {
		frame[0] += descend(depth - 1)
	}
	return frame[depth/2%len(frame)]
}

// lock returns a file that is locked until it is closed.
func lock() *os.File {
	holder, err := os.CreateTemp("", "probed")
	check(err)
	check(unix.Flock(int(holder.Fd()), unix.LOCK_EX))
	return holder
}

// block makes n threads wait in flock at once, and then lets them return.
func block(holder *os.File, n int) {
	defer os.Remove(holder.Name())
	var threads sync.WaitGroup
	for range n {
		file, err := os.Open(holder.Name())
		check(err)
		threads.Go(func() { check(errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_SH), file.Close())) })
	}
	for waiting := 0; waiting < n; time.Sleep(time.Millisecond) {
		locks, err := os.ReadFile("/proc/locks")
		check(err)
		waiting = 0
		for line := range strings.Lines(string(locks)) {
			if strings.Contains(line, "-> FLOCK") && strings.Contains(line, " "+strconv.Itoa(os.Getpid())+" ") {
				waiting++
			}
		}
	}
	check(holder.Close())
	threads.Wait()
}

// flood makes more records of metadata than any ring of them holds, and then takes a new name.
func flood() {
	for i := range 40_000 {
		check(os.WriteFile("/proc/self/comm", []byte("flood"+strconv.Itoa(i%2)), 0))
	}
	check(os.WriteFile("/proc/self/comm", []byte("renamed"), 0))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func init() { runtime.LockOSThread() }

func main() {
	hits := flag.Int("hits", 0, "call main.hit, and from it main.(*counter).add, so many times")
	depth := flag.Int("depth", 0, "call main.descend so many times, recursively")
	blocked := flag.Int("block", 0, "make so many threads wait in flock, on a lock that is taken at the start")
	floods := flag.Bool("flood", false, "rename the process over and over, and last to renamed")
	serve := flag.Bool("serve", false, "print ready; then for each line of input do the work and print done")
	flag.Parse()
	var holder *os.File
	if *blocked > 0 {
		holder = lock()
	}
	work := func() {
		if *floods {
			flood()
			*floods = false
		}
		var c counter
		for range *hits {
			hit(&c)
		}
		if *depth > 0 {
			descend(*depth)
		}
		if *blocked > 0 {
			block(holder, *blocked)
		}
	}
	if !*serve {
		work()
		return
	}
	fmt.Println("ready")
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		work()
		fmt.Println("done")
	}
}
