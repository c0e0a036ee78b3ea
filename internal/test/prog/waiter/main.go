//go:build linux

// Waiter times its own waits, and writes them to a file as JSON. One thread sleeps briefly many times,
// and now and then waits for long until another writes to a pipe.
//
//	waiter ROUNDS SCALE FILE
//
// SCALE is for a slow machine. It makes the long waits so many times longer. The short ones become so many
// times fewer, and longer by its square, so that they outweigh the switches around them.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// account is of the thread that waits. Times are nanoseconds, and those of waits leave out the CPU's.
type account struct {
	TID, Waker  int
	Short, Long time.Duration
	ShortCalls  time.Duration // with the time on the CPU
	Running     time.Duration
	Life        time.Duration
}

const (
	longWait      = 150 * time.Millisecond
	shortWait     = 500 * time.Microsecond
	shortPerRound = 100
)

var scale int

// clock never enters Go's scheduler. It cannot fail for the clocks that it is given.
//
//go:nosplit
func clock(id uintptr) time.Duration {
	var now unix.Timespec
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOCK_GETTIME, id, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Sec)*time.Second + time.Duration(now.Nsec)
}

func cpuTime() time.Duration { return clock(unix.CLOCK_THREAD_CPUTIME_ID) }

// offCPU returns for how long the thread was not running while it called f.
func offCPU(f func()) time.Duration {
	began := time.Now()
	running := cpuTime()
	f()
	running = cpuTime() - running
	return time.Since(began) - running
}

func sleep(d time.Duration) {
	left := unix.NsecToTimespec(int64(d))
	for unix.Nanosleep(&left, &left) == unix.EINTR {
	}
}

// shortWaits keeps out of Go's scheduler, whose waits are on a stack without this function.
//
//go:noinline
func shortWaits(a *account) {
	length := unix.NsecToTimespec(int64(scale*scale) * int64(shortWait))
	began := clock(unix.CLOCK_MONOTONIC)
	running := clock(unix.CLOCK_THREAD_CPUTIME_ID)
	for range shortPerRound / scale {
		_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
	}
	running = clock(unix.CLOCK_THREAD_CPUTIME_ID) - running
	took := clock(unix.CLOCK_MONOTONIC) - began
	a.Short += took - running
	a.ShortCalls += took
}

// refusePreemption blocks the signal with which Go interrupts a thread that has long been out of its scheduler.
func refusePreemption() {
	var set unix.Sigset_t
	set.Val[0] = 1 << (unix.SIGURG - 1)
	check(unix.PthreadSigmask(unix.SIG_BLOCK, &set, nil))
}

//go:noinline
func awaitByte(fd int) {
	for {
		if _, err := unix.Read(fd, make([]byte, 1)); err != unix.EINTR {
			return
		}
	}
}

//go:noinline
func spin(d time.Duration) {
	for until := cpuTime() + d; cpuTime() < until; {
	}
}

// answer writes to one pipe a while after each byte from another.
func answer(requests, replies int, tid chan<- int) {
	runtime.LockOSThread()
	tid <- unix.Gettid()
	for {
		_, _ = unix.Read(requests, make([]byte, 1))
		sleep(time.Duration(scale) * longWait)
		_, _ = unix.Write(replies, []byte{0})
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// measure gives its thread a name for as long as it times it, which marks that part of its life.
func (a *account) measure(rounds, requests, replies int) {
	a.TID = unix.Gettid()
	refusePreemption()
	sleep(longWait) // The sum of earlier short waits is recorded with a long one.
	began := time.Now()
	before := cpuTime()
	rename("timed")
	for range rounds {
		shortWaits(a)
		_, _ = unix.Write(requests, []byte{0})
		a.Long += offCPU(func() { awaitByte(replies) })
		spin(20 * time.Millisecond)
	}
	sleep(longWait)
	rename("waiter")
	a.Running, a.Life = cpuTime()-before, time.Since(began)
}

func rename(name string) {
	text := []byte(name + "\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}

func init() { runtime.LockOSThread() }

func main() {
	rounds, err := strconv.Atoi(os.Args[1])
	check(err)
	times, err := strconv.Atoi(os.Args[2])
	check(err)
	scale = times
	var requests, replies [2]int
	check(unix.Pipe(requests[:]))
	check(unix.Pipe(replies[:]))
	waker := make(chan int)
	go answer(requests[0], replies[1], waker)
	a := account{Waker: <-waker}
	a.measure(rounds, requests[1], replies[0])
	text, err := json.Marshal(a)
	check(err)
	check(os.WriteFile(os.Args[3], text, 0o666))
}
