// Caller makes known system calls, for the tests of trace.
//
//	caller known FOLDER   makes each kind of call that has readable arguments, and runs a child
//	caller flood N        calls getppid N times
//	caller serve          opens the folder /dev, and then for each byte of its input calls getppid and answers
package main

import (
	"log"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() { runtime.LockOSThread() }

func main() {
	switch os.Args[1] {
	case "known":
		known(os.Args[2])
	case "flood":
		for range must(strconv.Atoi(os.Args[2])) {
			unix.Getppid()
		}
	case "serve":
		dev := must(unix.Open("/dev", unix.O_RDONLY, 0))
		one := []byte{0}
		for must(unix.Write(1, one)) == 1 && must(unix.Read(0, one)) == 1 {
			check(unix.Fchdir(dev))
			unix.Getppid()
		}
	}
}

func known(folder string) {
	dir := must(unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY, 0))
	file := must(unix.Openat(dir, "a\x1b[2J\n\xff", unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o640))
	check(unix.Dup3(file, 40, 0))
	must(unix.Write(40, []byte("hello")))
	_ = unix.Unlinkat(dir, "absent", unix.AT_REMOVEDIR)
	_, _, _ = unix.Syscall(unix.SYS_CHDIR, 8, 0, 0)
	check(unix.Nanosleep(&unix.Timespec{Nsec: 30e6}, nil))

	// The kernel is the first to touch this page.
	check(os.WriteFile(folder+"/page", []byte("/untouched\x00"), 0o600))
	page := must(unix.Mmap(must(unix.Open(folder+"/page", unix.O_RDONLY, 0)), 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE))
	_, _, _ = unix.Syscall(unix.SYS_CHDIR, uintptr(unsafe.Pointer(unsafe.SliceData(page))), 0, 0)

	socket := must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	check(unix.Bind(socket, &unix.SockaddrUnix{Name: folder + "/socket"}))
	check(unix.Listen(socket, 7))
	check(exec.Command(os.Args[0], "flood", "3", "two words").Run())
}

func check(err error) {
	if err != nil && err != unix.EINTR { //nolint:errorlint // x/sys returns bare numbers
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
