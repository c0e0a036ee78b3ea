package testenv

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// NeedHardwareCounters skips a test unless the CPU counts cycles and instructions,
// as the arm64 guest's does. That one has no cache or branch events.
func NeedHardwareCounters(t testing.TB) {
	t.Helper()
	attr := unix.PerfEventAttr{
		Type:   unix.PERF_TYPE_HARDWARE,
		Config: unix.PERF_COUNT_HW_INSTRUCTIONS,
		Bits:   unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv,
	}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		t.Skipf("needs hardware counters: %v", err)
	}
	_ = unix.Close(fd)
}

// NeedNUMA skips a test on a machine with one node. The 6.1 guest has two sockets,
// each a node of two cores with two threads.
func NeedNUMA(t testing.TB) {
	t.Helper()
	if _, err := os.Stat("/sys/devices/system/node/node1"); err != nil {
		t.Skip("needs two NUMA nodes")
	}
}

// NeedFentry skips a test unless the kernel accepts fentry and fexit programs, as every guest does.
func NeedFentry(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		t.Skip("needs the kernel's BTF")
	}
	// The program has no target, so a kernel that would allow it answers EINVAL.
	code := [...]uint64{unix.BPF_ALU64 | unix.BPF_MOV, unix.BPF_JMP | unix.BPF_EXIT}
	attr := struct {
		programType, length uint32
		code                *[2]uint64
		license             *byte
		_                   [44]byte
		attachType          uint32
	}{programType: unix.BPF_PROG_TYPE_TRACING, length: 2, code: &code, license: unsafe.StringData("GPL\x00"), attachType: unix.BPF_TRACE_FENTRY}
	if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno != unix.EINVAL {
		t.Skipf("needs fentry programs: %v", errno)
	}
}

// Mounts moves the calling goroutine, for the rest of its life, to a mount namespace
// of its own that has tracefs at /sys/kernel/tracing and an empty bpffs at /sys/fs/bpf.
// The programs that it starts share the namespace. Other goroutines, subtests among them, do not.
func Mounts(t testing.TB) {
	t.Helper()
	NeedRoot(t)
	runtime.LockOSThread() // never unlocked: the thread and its namespace end with the goroutine
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("needs a mount namespace: %v", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		t.Fatalf("making mounts private: %v", err)
	}
	for kind, dir := range map[string]string{"tracefs": "/sys/kernel/tracing", "bpf": "/sys/fs/bpf"} {
		// EBUSY says that this very file system is there already.
		if err := unix.Mount(kind, dir, kind, 0, ""); err != nil && !errors.Is(err, unix.EBUSY) {
			t.Skipf("needs %s: %v", kind, err)
		}
	}
}
