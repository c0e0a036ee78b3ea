package object

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// ownVDSO returns a copy of the vDSO that the kernel mapped into this process.
func ownVDSO() (*elffile.Image, error) {
	const sysinfoHeader, maxSize = 33, 1 << 20
	vector, err := unix.Auxv()
	if err != nil {
		return nil, err
	}
	for _, pair := range vector {
		if pair[0] != sysinfoHeader {
			continue
		}
		var header elf.Header64
		data, err := ownMemory(pair[1], binary.Size(header))
		if err != nil {
			return nil, err
		}
		if _, err := binary.Decode(data, binary.NativeEndian, &header); err != nil {
			return nil, err
		}
		size := header.Shoff + uint64(header.Shnum)*uint64(header.Shentsize) // the section headers come last
		if data, err = ownMemory(pair[1], int(min(size, maxSize))); err != nil {
			return nil, err
		}
		return elffile.New("the running kernel's vDSO", bytes.NewReader(data), int64(len(data)))
	}
	return nil, errors.New("the running kernel has no vDSO")
}

// ownMemory copies memory through a pipe. Unlike /proc/self/mem, that works in a
// program with file capabilities; unlike a pointer, it cannot fault.
func ownMemory(addr uintptr, size int) ([]byte, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, fmt.Errorf("reading the vDSO: %w", err)
	}
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }() // nothing is left in it
	data := make([]byte, size)
	for done := 0; done < size; {
		n, _, errno := unix.Syscall(unix.SYS_WRITE, uintptr(pipe[1]), addr+uintptr(done), uintptr(size-done))
		if errno != 0 {
			return nil, fmt.Errorf("reading the vDSO: %w", errno)
		}
		if got, err := unix.Read(pipe[0], data[done:]); got != int(n) {
			return nil, fmt.Errorf("reading the vDSO: %w", errors.Join(io.ErrUnexpectedEOF, err))
		}
		done += int(n)
	}
	return data, nil
}

func (s *Store) findVDSO(key Key) (*elffile.Image, error) {
	own, err := ownVDSO()
	if err == nil && key.Path == "[vdso]" && s.isRunning(own.ID, key.BuildID) {
		return own, nil
	}
	if m := s.first(key.BuildID, s.cached(key.BuildID, "vdso"), s.debugByID(key.BuildID)); m != nil {
		return m, nil
	}
	if err != nil {
		return nil, err
	}
	return nil, errors.New("it is not known to be the running kernel's vDSO")
}
