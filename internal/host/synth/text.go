package synth

import (
	"debug/elf"
	"os"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/record"
)

// movedText recognises code that a program has copied to other memory at the same address, to
// get huge pages. Such a mapping lies where the file of a neighbour has its code. It returns the
// mapping as the loader made it.
func (s *System) movedText(all []record.Mmap, i int) (record.Mmap, bool) {
	m := &all[i]
	if m.Data || !machine.IsAnonymous(m.Path) && !machine.IsScratch(m.Path) {
		return record.Mmap{}, false
	}
	for _, at := range [...]int{i - 1, i + 1} {
		if at < 0 || at == len(all) {
			continue
		}
		neighbour := all[at]
		touches := neighbour.Addr+neighbour.Len == m.Addr || m.Addr+m.Len == neighbour.Addr
		if !touches || !mapped.IsFile(neighbour.Path) || neighbour.Inode == m.Inode {
			continue
		}
		if offset, ok := textOffset(s.segments(&neighbour), &neighbour, m.Addr); ok {
			text := neighbour
			text.Addr, text.Len, text.FileOffset = m.Addr, m.Len, offset
			text.Prot, text.Data = m.Prot, false
			return text, true
		}
	}
	return record.Mmap{}, false
}

// segments returns the loaded parts of a mapping's file, or nil if that is no ELF file within reach.
func (s *System) segments(m *record.Mmap) (loaded []elf.ProgHeader) {
	mapping := mapped.MappingOf(m)
	mapping.Root = s.options.Root
	file, err := mapping.Open()
	if err != nil {
		return nil
	}
	image, err := elffile.FromFile(file)
	if err != nil {
		return nil
	}
	defer image.Close()
	for _, p := range image.Progs {
		if p.Type == elf.PT_LOAD {
			loaded = append(loaded, p.ProgHeader)
		}
	}
	return loaded
}

// textOffset returns the offset in a file of the code that the loader put at addr, given another of its mappings.
func textOffset(segments []elf.ProgHeader, known *record.Mmap, addr uint64) (uint64, bool) {
	page := uint64(os.Getpagesize())
	isCode := func(p elf.ProgHeader) bool { return p.Flags&elf.PF_X != 0 }
	for _, p := range segments {
		if isCode(p) == known.Data || known.FileOffset < p.Off&^(page-1) || known.FileOffset >= p.Off+p.Filesz {
			continue
		}
		linked := addr - known.Addr + known.FileOffset - p.Off + p.Vaddr
		for _, code := range segments {
			if isCode(code) && code.Vaddr&^(page-1) <= linked && linked < code.Vaddr+code.Filesz {
				return linked - code.Vaddr + code.Off, true
			}
		}
		break
	}
	return 0, false
}
