// Arguments calls a function, and the kernel, with known arguments.
package main

import (
	"os"

	"golang.org/x/sys/unix"
)

type point struct {
	x int16
	y int64
}

var sink int64

//go:noinline
func work(small int32, text string, p *point, many [2]int64, last uint8) {
	sink += int64(small) + int64(len(text)) + p.y + many[1] + int64(last)
}

func main() {
	for i := range int32(3) {
		work(i-1, "hello"[:2+i], &point{-3, 1 << 40}, [2]int64{5, 6}, 200)
	}
	if _, err := unix.Openat(unix.AT_FDCWD, "/absent\tfile", unix.O_RDONLY, 0); err == nil || sink == 0 {
		os.Exit(1)
	}
}
