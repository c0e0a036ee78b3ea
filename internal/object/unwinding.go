package object

import (
	"debug/elf"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/unwind"
)

// Unwinding returns the table for unwinding through a user-space file, which reads
// from the file until the store is closed. It loads no symbols, and caches nothing.
func (s *Store) Unwinding(key Key) (*unwind.Table, error) {
	find := s.findBinary
	if strings.HasPrefix(key.Path, "[vdso") {
		find = s.findVDSO
	}
	binary, err := find(key)
	if err != nil || binary.DebugOnly() {
		if carried := s.Carried(key).image(); carried != nil {
			binary, err = carried, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return s.unwinding(binary, key.Path)
}

// HoldUnwinding opens path now, if it has the key's build id or else its inode, and returns a function
// that reads its table on first use. That returns nil if the file is of no use.
func (s *Store) HoldUnwinding(path string, key Key) (func() *unwind.Table, error) {
	if key.BuildID == "" {
		file, err := OpenMapped(path, key, false)
		if err != nil {
			return nil, err
		}
		_ = file.Close() // it was only checked
	}
	binary, err := s.open(path, key.BuildID)
	if err != nil {
		return nil, err
	}
	return sync.OnceValue(func() *unwind.Table {
		table, _ := s.unwinding(binary, key.Path)
		return table
	}), nil
}

// MachineOf returns the machine that uname -m or GOARCH names.
func MachineOf(arch string) elf.Machine { return machineOf(arch) }

func (s *Store) unwinding(m *elffile.Image, path string) (*unwind.Table, error) {
	if m.Class != elf.ELFCLASS64 || m.Data != elf.ELFDATA2LSB {
		return nil, fmt.Errorf("%s is not for amd64 or arm64", m.Path)
	}
	if m.DebugOnly() {
		return nil, fmt.Errorf("only its debug file was found, %s", m.Path)
	}
	segments := m.Segments()
	b := unwind.Binary{
		Machine: m.Machine, Entry: m.Entry,
		Address: func(offset uint64) uint64 {
			for _, s := range segments {
				if offset-s.Offset < s.Size {
					return offset - s.Offset + s.Addr
				}
			}
			return offset
		},
		Code: func(addr, size uint64) []byte {
			code, _ := m.Code(addr, size) // code that cannot be read is not recognised
			return code
		},
		DebugFrames: func() []byte {
			holder := m
			if m.DebugSection("frame") == nil {
				holder = s.findDebug(m, path)
			}
			data, _ := elffile.Guarded(func() ([]byte, error) { return holder.SectionData(holder.DebugSection("frame")) })
			return data // without it, stacks end here and say so
		},
	}
	for _, section := range m.Sections {
		if strings.HasPrefix(section.Name, ".plt") || section.Name == ".iplt" {
			b.Stubs = append(b.Stubs, [2]uint64{section.Addr, section.Addr + section.Size})
		}
	}
	return elffile.Guarded(func() (*unwind.Table, error) {
		var framesErr, goErr error
		b.Frames, b.FramesHeader, framesErr = ehFrames(m)
		b.Go, goErr = m.GoFunctions()
		return unwind.NewTable(b), errors.Join(framesErr, goErr)
	})
}

// ehFrames returns .eh_frame and its header, which also serves a binary without sections.
func ehFrames(m *elffile.Image) (frames, header unwind.Section, err error) {
	for _, p := range m.Progs {
		if p.Type == elf.PT_GNU_EH_FRAME {
			header.Addr = p.Vaddr
			header.Data, _ = m.Read(p.Off, p.Filesz) // it only speeds up the search
		}
	}
	if section := m.Section(".eh_frame"); section != nil {
		frames.Addr = section.Addr
		frames.Data, err = m.SectionData(section)
	} else if addr, ok := unwind.FramesAddress(header); ok {
		frames.Addr = addr
		frames.Data, err = m.Code(addr, ^uint64(0))
	}
	return frames, header, err
}
