//go:build linux

package main

import (
	"encoding/binary"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// description holds the bytes that the system call returns. It shares no code with
// package bpf, whose tests take it as the truth.
type description struct {
	ID   uint32
	Info []byte // struct bpf_prog_info, without the arrays

	Code, Addresses, Lengths, Functions, Lines, LineAddresses, Tags, BTF []byte
}

func describe(program *ebpf.Program) (description, error) {
	order := binary.NativeEndian
	d := description{Info: make([]byte, 192)}
	if err := objectInfo(program.FD(), d.Info); err != nil {
		return d, err
	}
	d.ID = order.Uint32(d.Info[4:])
	request := make([]byte, len(d.Info))
	array := func(pointerAt, countAt, size int) []byte {
		count := order.Uint32(d.Info[countAt:])
		data := onHeap(int(count) * size)
		order.PutUint32(request[countAt:], count)
		order.PutUint64(request[pointerAt:], address(data))
		return data
	}
	d.Code, d.Addresses, d.Lengths, d.Tags = array(24, 16, 1), array(112, 104, 8), array(120, 108, 4), array(184, 180, 8)
	d.Functions, d.Lines, d.LineAddresses = array(136, 144, 8), array(152, 148, 16), array(160, 168, 8)
	for _, sizeAt := range []int{132, 172, 176} {
		copy(request[sizeAt:sizeAt+4], d.Info[sizeAt:])
	}
	if err := objectInfo(program.FD(), request); err != nil || len(d.Functions) == 0 {
		return d, err
	}
	handle, err := program.Handle()
	if err != nil {
		return d, err
	}
	defer handle.Close()
	d.BTF, request = onHeap(4096), make([]byte, 16)
	order.PutUint64(request, address(d.BTF))
	order.PutUint32(request[8:], uint32(len(d.BTF)))
	err = objectInfo(handle.FD(), request)
	d.BTF = d.BTF[:order.Uint32(request[8:])]
	return d, err
}

// onHeap returns memory that stays where it is, as a stack does not.
//
//go:noinline
func onHeap(size int) []byte { return make([]byte, size) }

func address(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }

func objectInfo(fd int, info []byte) error {
	attr := struct {
		fd, size uint32
		info     *byte
	}{uint32(fd), uint32(len(info)), &info[0]}
	if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_OBJ_GET_INFO_BY_FD, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno != 0 {
		return errno
	}
	return nil
}
