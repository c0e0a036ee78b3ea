//go:build linux

package bpf_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
)

func BenchmarkOpenShared(b *testing.B) {
	for _, kind := range []string{"cpus", "process", "cgroup"} {
		b.Run(kind, func(b *testing.B) {
			needSharing(b)
			target := map[string]perf.Target{"process": processTarget(b, os.Getpid()), "cgroup": {Cgroup: testenv.NewCgroup(b).Name}}[kind]
			start := threadTime(b)
			for b.Loop() {
				counter, err := bpf.OpenShared(target, faultsSpec, bpf.SharedOptions{})
				noError(b, err)
				noError(b, counter.Close())
			}
			b.ReportMetric((threadTime(b)-start)/float64(b.N), "cpu-ns/op")
		})
	}
}

// BenchmarkSwitch has two counted threads on one CPU wake each other. Each turn of one holds one context switch.
func BenchmarkSwitch(b *testing.B) {
	for _, kind := range []string{"plain", "shared"} {
		for _, users := range []int{0, 1, 4, 16} {
			b.Run(fmt.Sprint(kind, "/", users), func(b *testing.B) {
				needSharing(b)
				pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
				noError(b, err)
				defer unix.Close(pair[0])
				partner := make(chan int)
				go func() {
					defer unix.Close(pair[1])
					partner <- pinThread()
					message := []byte{0}
					for n, _ := unix.Read(pair[1], message); n == 1; {
						n = exchange(pair[1], message)
					}
				}()
				target := perf.Target{Threads: perf.NewThreads(pinThread(), <-partner)}
				for range users {
					if kind == "shared" {
						noError(b, sharedCounter(b, target, faultsSpec, bpf.SharedOptions{}).Enable())
					} else {
						noError(b, plainCounter(b, target, faultsSpec, perf.Options{}).Enable())
					}
				}
				message, start := []byte{0}, threadTime(b)
				for b.Loop() {
					exchange(pair[0], message)
				}
				b.ReportMetric((threadTime(b)-start)/float64(b.N), "cpu-ns/switch")
			})
		}
	}
}

func exchange(fd int, message []byte) int {
	_, _ = unix.Write(fd, message) // the read fails too
	n, _ := unix.Read(fd, message)
	return n
}

func pinThread() (tid int) {
	runtime.LockOSThread() // for good, so that the thread ends with its goroutine
	_ = unix.SchedSetaffinity(0, &unix.CPUSet{1})
	return unix.Gettid()
}

func threadTime(b *testing.B) float64 {
	var now unix.Timespec
	noError(b, unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return float64(now.Nano())
}
