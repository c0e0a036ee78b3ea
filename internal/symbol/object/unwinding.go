package object

import (
	"debug/elf"
	"errors"
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
)

// Unwinding returns the table for unwinding through a user-space file, which reads
// from the file until the store is closed. It loads no symbols, and caches nothing.
func (s *Store) Unwinding(key Key) (*unwind.Table, error) {
	binary, err := s.findUser(key)
	if err != nil || binary.DebugOnly() {
		if carried := s.Carried(key).image(); carried != nil {
			binary, err = carried, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return unwindingTable(binary, func() []byte { return s.debugFrames(binary, key.Path) })
}

// UnwindingOf returns the table of a running program's file, which it goes on reading, and
// roughly the bytes of memory that it takes. The table is nil if the file is of no use, or no
// longer has the build id.
func UnwindingOf(file *mapped.File, id string) (table *unwind.Table, size int) {
	m, err := imageOf(file)
	if err != nil {
		return nil, 0
	}
	for _, section := range m.Sections {
		if strings.HasSuffix(section.Name, "_frame") || strings.HasSuffix(section.Name, ".gopclntab") {
			size += int(min(section.Size, m.Held))
		}
	}
	table, _ = unwindingTable(m, func() []byte { // What is damaged is left out of it.
		s := NewStore(Options{})
		defer s.Close()
		return s.debugFrames(m, file.Name())
	})
	if file.Check(id) != nil {
		return nil, 0
	}
	return table, size
}

// debugFrames returns the .debug_frame of a binary that was mapped from path, or of its debug file.
func (s *Store) debugFrames(m *elffile.Image, path string) []byte {
	if m.DebugSection("frame") == nil {
		m = s.findDebug(m, path)
	}
	data, _ := elffile.Guarded(func() ([]byte, error) { return m.SectionData(m.DebugSection("frame")) })
	return data // Without it, stacks end here and say so.
}

// MachineOf returns the machine that uname -m or GOARCH names.
func MachineOf(arch string) elf.Machine { return machineOf(arch) }

func canUnwind(m *elffile.Image) bool {
	return (m.Class == elf.ELFCLASS64 || m.Machine == elf.EM_386) && m.Data == elf.ELFDATA2LSB
}

func unwindingTable(m *elffile.Image, debugFrames func() []byte) (*unwind.Table, error) {
	if !canUnwind(m) {
		return nil, fmt.Errorf("%s is not for amd64, 386 or arm64", m.Path)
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
		DebugFrames: debugFrames,
	}
	for _, section := range m.Sections {
		if strings.HasPrefix(section.Name, ".plt") || section.Name == ".iplt" {
			b.Stubs = append(b.Stubs, [2]uint64{section.Addr, section.Addr + section.Size})
		}
	}
	return elffile.Guarded(func() (*unwind.Table, error) {
		var framesErr, goErr error
		b.Frames, b.FramesHeader, framesErr = ehFrames(m)
		if m.Class == elf.ELFCLASS64 {
			b.Go, goErr = m.GoFunctions()
		}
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
