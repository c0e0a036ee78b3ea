package sys

import (
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AttachedPrograms returns the ids of the BPF programs on an event's tracepoint, whoever put them there.
func AttachedPrograms(fd int) ([]uint32, error) {
	const most = 64 // the kernel's limit
	query := struct {
		room, count uint32
		ids         [most]uint32
	}{room: most}
	if err := ioctlPointer(fd, unix.PERF_EVENT_IOC_QUERY_BPF, unsafe.Pointer(&query)); err != nil {
		return nil, err
	}
	return query.ids[:min(query.count, most)], nil
}

// ProgramFields returns what /proc says of a BPF program.
func ProgramFields(id uint32) (string, error) {
	attr := [3]uint32{id}
	fd, err := result(unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_GET_FD_BY_ID, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)))
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	text, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	return string(text), err
}
