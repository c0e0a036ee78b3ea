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
	fd, err := openProgram(id)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	text, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	return string(text), err
}

// ProgramName returns the name of a BPF program, cut to 15 bytes, or "" if it has none or cannot be opened.
func ProgramName(id uint32) string {
	fd, err := openProgram(id)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var info struct { // the start of a bpf_prog_info
		_    [8]uint64
		name [unix.BPF_OBJ_NAME_LEN]byte
	}
	attr := struct {
		fd, size uint32
		info     unsafe.Pointer
	}{uint32(fd), uint32(unsafe.Sizeof(info)), unsafe.Pointer(&info)}
	// A failure leaves the name empty.
	_, _, _ = unix.Syscall(unix.SYS_BPF, unix.BPF_OBJ_GET_INFO_BY_FD,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return unix.ByteSliceToString(info.name[:])
}

func openProgram(id uint32) (int, error) {
	attr := [3]uint32{id}
	return result(unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_GET_FD_BY_ID,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)))
}
