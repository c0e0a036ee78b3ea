//go:build linux

package capture

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// cilium/ebpf gives neither BTF nor line information as the kernel has them, hence these calls.

// ErrHidden reports that the kernel withholds the code and addresses of programs.
var ErrHidden = errors.New("the kernel hides its addresses")

// call makes a bpf system call. Both our architectures have 64-bit pointers, as its structs do.
func call[T any](command uintptr, attr *T) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attr)), unsafe.Sizeof(*attr))
		switch {
		case errno == 0:
			return int(result), nil
		case errno != unix.EINTR && (errno != unix.EAGAIN || command != unix.BPF_PROG_LOAD): // a signal stops the verifier with EAGAIN
			return -1, errno
		}
	}
}

func objectInfo[T any](fd int, info *T) error {
	_, err := call(unix.BPF_OBJ_GET_INFO_BY_FD, &struct {
		fd, size uint32
		info     *T
	}{uint32(fd), uint32(unsafe.Sizeof(*info)), info})
	return err
}

type idAttr struct{ id, next, flags uint32 }

// IDs yields the ids of the programs that are loaded, in order.
func IDs() iter.Seq2[uint32, error] {
	return func(yield func(uint32, error) bool) {
		for attr := (idAttr{}); ; attr.id = attr.next {
			_, err := call(unix.BPF_PROG_GET_NEXT_ID, &attr)
			if errors.Is(err, os.ErrNotExist) || !yield(attr.next, err) || err != nil {
				return
			}
		}
	}
}

// A Handle keeps a program loaded.
type Handle int

// Open takes hold of a program. One that is gone gives [os.ErrNotExist].
func Open(id uint32) (Handle, error) {
	// The loader may be about to close it, so there is no time to tell Go's scheduler.
	attr := idAttr{id: id}
	fd, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_PROG_GET_FD_BY_ID, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	if errno != 0 {
		return -1, errno
	}
	return Handle(fd), nil
}

// Close lets go of the program.
func (h Handle) Close() error { return unix.Close(int(h)) }

// programInfo is the start of the kernel's bpf_prog_info.
type programInfo struct {
	kind, id                       uint32
	tag                            [8]byte
	codeSize, _                    uint32
	code, _                        *byte
	loadTime                       uint64
	uid, _                         uint32
	_                              uint64
	name                           [16]byte
	_                              [24]byte
	addressCount, lengthCount      uint32
	addresses, lengths             *byte
	btfID, funcInfoSize            uint32
	funcInfo                       *byte
	funcInfoCount, lineCount       uint32
	lineInfo, lineAddresses        *byte
	lineAddressCount, lineInfoSize uint32
	lineAddressSize, tagCount      uint32
	tags                           *byte
}

// ID returns the program's id.
func (h Handle) ID() (uint32, error) {
	var info programInfo
	err := objectInfo(int(h), &info)
	return info.id, err
}

// Read copies the program. If it fails, the result still has what could be read, such as the name.
func (h Handle) Read() (record.BPFProgram, error) {
	var info programInfo
	if err := objectInfo(int(h), &info); err != nil {
		return record.BPFProgram{}, err
	}
	var s sections
	room := func(section int, count, size uint32) *byte {
		if count == 0 {
			return nil
		}
		s[section] = make([]byte, int(count)*int(size))
		return &s[section][0]
	}
	arrays := programInfo{
		codeSize: info.codeSize, code: room(code, info.codeSize, 1),
		addressCount: info.addressCount, addresses: room(addresses, info.addressCount, 8),
		lengthCount: info.lengthCount, lengths: room(lengths, info.lengthCount, 4),
		tagCount: info.tagCount, tags: room(tags, info.tagCount, 8),
		funcInfoCount: info.funcInfoCount, funcInfoSize: funcInfoSize, funcInfo: room(funcInfo, info.funcInfoCount, funcInfoSize),
		lineCount: info.lineCount, lineInfoSize: lineInfoSize, lineInfo: room(lineInfo, info.lineCount, lineInfoSize),
		lineAddressCount: info.lineAddressCount, lineAddressSize: 8, lineAddresses: room(lineAddresses, info.lineAddressCount, 8),
	}
	err := objectInfo(int(h), &arrays)
	if err == nil && info.codeSize > 0 && arrays.code == nil {
		err = ErrHidden
	}
	if err != nil {
		s = sections{}
	}
	p, invalid := s.program(info.id, summary{LoadTime: info.loadTime, Type: info.kind, UID: info.uid, BTFID: info.btfID, Tag: info.tag, Name: info.name})
	return p, errors.Join(err, invalid)
}

// ReadBTF copies the BTF of a program that the caller holds.
func ReadBTF(id uint32) ([]byte, error) {
	fd, err := call(unix.BPF_BTF_GET_FD_BY_ID, &idAttr{id: id})
	if err != nil {
		return nil, fmt.Errorf("opening its BTF: %w", err)
	}
	defer unix.Close(fd)
	var info struct {
		data    *byte
		size, _ uint32
	}
	if err := objectInfo(fd, &info); err != nil {
		return nil, fmt.Errorf("reading its BTF: %w", err)
	}
	data := make([]byte, info.size)
	info.data = unsafe.SliceData(data)
	if err := objectInfo(fd, &info); err != nil {
		return nil, fmt.Errorf("reading its BTF: %w", err)
	}
	return data, nil
}

// loadEmpty loads a program that does nothing.
func loadEmpty(kind, attachType uint32) (Handle, error) {
	instructions := [...]uint64{unix.BPF_ALU64 | unix.BPF_MOV, unix.BPF_JMP | unix.BPF_EXIT}
	attr := struct {
		kind, length  uint32
		instructions  *uint64
		license       *byte
		_             [24]byte
		name          [16]byte
		_, attachType uint32
	}{kind: kind, length: uint32(len(instructions)), instructions: &instructions[0], license: unsafe.StringData("Dual MIT/GPL\x00"), attachType: attachType}
	copy(attr.name[:], "sideband_mark")
	fd, err := call(unix.BPF_PROG_LOAD, &attr)
	return Handle(fd), err
}

// Mark loads a program that never runs. The kernel hands out ids in order, so the
// ids between those of two marks are the programs that were loaded between them.
func Mark() (Handle, error) {
	defer sys.LiftMemoryLock()()
	return loadEmpty(unix.BPF_PROG_TYPE_SOCKET_FILTER, 0)
}
