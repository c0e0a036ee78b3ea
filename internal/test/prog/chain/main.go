// Chain spends CPU time under a known call chain: main, outer, middle (inlined), inner and leaf.
//
//	chain MILLISECONDS [DEPTH]
//
// With a depth, it reads the clock instead, which runs on another stack, below that many large frames.
package main

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

var sink uint64

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for end := used() + time.Duration(milliseconds)*time.Millisecond; used() < end; {
		if len(os.Args) > 2 {
			depth, _ := strconv.Atoi(os.Args[2])
			sink += descend(depth)
		} else {
			sink += outer(sink)
		}
	}
}

func used() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

//go:noinline
func outer(x uint64) uint64 { return middle(x) + 1 }

func middle(x uint64) uint64 { return inner(x) + 1 }

//go:noinline
func inner(x uint64) uint64 {
	for range 10_000 {
		x = leaf(x)
	}
	return x
}

// leaf has no frame.
//
//go:noinline
func leaf(x uint64) uint64 {
	for range 50 {
		x = x*48271 ^ x>>7
	}
	return x
}

//go:noinline
func descend(depth int) (sum uint64) {
	var room [128]uint64
	if depth > 1 {
		room[depth%len(room)] = descend(depth - 1)
		return room[sink%uint64(len(room))]
	}
	for range 5000 {
		sum += uint64(time.Now().Nanosecond())
	}
	return sum
}
