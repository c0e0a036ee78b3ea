// Perfwork does work whose counts are known, for the tests of package perf. Each argument
// is a step, such as faults=1000. The step "serve" takes more from standard input, one
// a line, and answers each with a line.
package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

func init() { runtime.LockOSThread() }

func main() {
	debug.SetGCPercent(-1)
	w := worker{release: make(chan struct{})}
	for _, step := range os.Args[1:] {
		w.do(step)
	}
}

type worker struct {
	parked  sync.WaitGroup
	release chan struct{}
}

func (w *worker) do(step string) {
	name, argument, _ := strings.Cut(step, "=")
	n, _ := strconv.Atoi(argument)
	switch name {
	case "serve":
		fmt.Println("ready")
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
			w.do(lines.Text())
		}
	case "faults":
		fault(n)
	case "calls":
		for range n {
			unix.Getppid()
		}
	case "seeks": // lseek with the offsets 0 to n-1, on no file
		for i := range n {
			_, _ = unix.Seek(-1, int64(i), 0)
		}
	case "renames":
		for i := range n {
			check(os.WriteFile("/proc/self/comm", []byte("name"+strconv.Itoa(i)), 0))
		}
	case "cpu":
		var set unix.CPUSet
		set.Set(n)
		check(unix.SchedSetaffinity(0, &set))
	case "child":
		check(exec.Command("/proc/self/exe", argument).Run())
	case "park":
		w.park(n)
	case "unpark":
		close(w.release)
		w.parked.Wait()
	default:
		check(fmt.Errorf("unknown step %q", step))
	}
}

// park starts n threads, each of which calls getppid once when it is released.
func (w *worker) park(n int) {
	for range n {
		started := make(chan struct{})
		w.parked.Go(func() {
			runtime.LockOSThread()
			close(started)
			<-w.release
			unix.Getppid()
		})
		<-started
	}
}

func fault(pages int) {
	mem, err := unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(err)
	_ = unix.Madvise(mem, unix.MADV_NOHUGEPAGE) // fails where there are no huge pages
	for i := range pages {
		mem[i*os.Getpagesize()] = 1
	}
	check(unix.Munmap(mem))
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "perfwork:", err)
		os.Exit(1)
	}
}
