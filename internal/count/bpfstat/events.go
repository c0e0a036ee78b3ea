//go:build linux

package bpfstat

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// perfLink is the kernel's name for the kind of link that puts a program on a perf event.
const perfLink = "perf"

// queryEvent returns the program on a process's tracepoint or probe, or 0, and describes the
// event. cilium/ebpf lacks this call.
func queryEvent(pid, fd int) (program uint32, event string) {
	name := new([unix.PathMax]byte)
	attr := struct {
		pid, fd, flags, size uint32
		name                 *[unix.PathMax]byte
		program, kind        uint32
		offset, address      uint64
	}{pid: uint32(pid), fd: uint32(fd), size: unix.PathMax, name: name}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_TASK_FD_QUERY,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	kinds := [...]string{"raw_tracepoint", "tracepoint", "kprobe", "kretprobe", "uprobe", "uretprobe"}
	if errno != 0 || int(attr.kind) >= len(kinds) {
		return 0, ""
	}
	event = strings.TrimSpace(kinds[attr.kind] + " " + unix.ByteSliceToString(name[:]))
	if attr.offset != 0 {
		event += fmt.Sprintf(" offset=%#x", attr.offset)
	}
	return attr.program, event
}

// addEvent notes a perf event that runs a program. The event may have a link too, which has been
// noted already: a new kernel describes that link's target, and an old one gives only its kind.
func (u uses) addEvent(id uint32, event string) {
	use := u[id]
	describesEvent := func(place string) bool { return place == event || strings.HasPrefix(place, perfLink+" ") }
	if slices.ContainsFunc(use.Attached, describesEvent) {
		return
	}
	if bare := slices.Index(use.Attached, perfLink); bare >= 0 {
		use.Attached = slices.Delete(use.Attached, bare, bare+1)
	}
	use.Attached = append(use.Attached, event)
	u[id] = use
}
