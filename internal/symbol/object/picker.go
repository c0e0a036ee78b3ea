package object

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
)

// Picker picks the symbols that are hit out of one file, for a recording to carry.
// It keeps no file open.
type Picker struct {
	note    perfdata.Symbols // with what has not been taken yet
	symbols elffile.Table
	unnamed *unnamed
	picked  []bool          // by entry
	gaps    map[uint64]bool // the starts of the ranges between entries that were picked
}

func newPicker(source perfdata.SymbolSource, key Key, c contents) *Picker {
	p := &Picker{symbols: c.symbols, unnamed: c.unnamed, gaps: map[uint64]bool{}}
	p.picked = make([]bool, len(c.symbols.Entries))
	if p.unnamed != nil {
		p.unnamed.extents() // The file is about to be closed.
	}
	p.note = perfdata.Symbols{Source: source, Path: key.Path, BuildID: []byte(key.BuildID), Inode: key.Inode}
	for _, s := range c.segments {
		p.note.Segments = append(p.note.Segments, perfdata.Segment{Position: s.Offset, Addr: s.Addr, Size: s.Size})
	}
	if c.base != 0 {
		p.note.Segments = []perfdata.Segment{{Addr: c.base, Size: math.MaxUint64}}
	}
	return p
}

// PickFile reads the symbols of an open binary, and of its debug file under root. With
// unwinding, the first note also has what it takes to unwind through the binary.
func PickFile(file *mapped.File, key Key, root string, unwinding bool) (*Picker, error) {
	m, err := imageOf(file)
	if err != nil {
		return nil, err
	}
	p, err := pickImage(m, key, root, unwinding)
	if err := file.Check(key.BuildID); err != nil {
		return nil, err
	}
	return p, err
}

func pickImage(m *elffile.Image, key Key, root string, unwinding bool) (*Picker, error) {
	return elffile.Guarded(func() (*Picker, error) {
		s := NewStore(Options{SymFS: root})
		defer s.Close()
		return s.pickImage(m, key, unwinding)
	})
}

func (s *Store) pickImage(m *elffile.Image, key Key, unwinding bool) (*Picker, error) {
	debug := sync.OnceValue(func() *elffile.Image { return s.findDebug(m, key.Path) })
	c, err := s.userContents(m, key.Path, debug)
	if err != nil && len(c.symbols.Entries) == 0 {
		return nil, err
	}
	p := newPicker(perfdata.FromFile, key, c)
	p.note.Size, p.note.HasLines = uint64(m.Raw.Size()), debug().HasDWARF() || m.Section(".gopclntab") != nil
	if !m.Modified.IsZero() {
		p.note.Modified = uint64(m.Modified.UnixNano())
	}
	if unwinding {
		p.note.Parts = unwindingParts(m)
	}
	return p, nil
}

// PickRunning reads the symbols of the running kernel, of one of its modules, or of its vDSO.
func (s *Store) PickRunning(key Key, unwinding bool) (*Picker, error) {
	if key.Kind == User {
		m, err := ownVDSO()
		if err != nil {
			return nil, err
		}
		if key.BuildID != "" && !elffile.SameID(m.ID, key.BuildID) {
			return nil, &elffile.MismatchError{Path: m.Path, ID: m.ID}
		}
		return pickImage(m, key, "", unwinding)
	}
	if key.Kind == Module {
		c, err := s.runningModule(key)
		return newPicker(perfdata.FromModule, key, c), err
	}
	k, err := s.running()
	if err != nil {
		return nil, err
	}
	c, err := s.kallsymsContents(k, cmp.Or(key.Reference, "_text"), true)
	return newPicker(perfdata.FromKernel, key, c), err
}

// ReadKallsyms reads the running kernel's symbols now, where they would be on first use.
func (s *Store) ReadKallsyms() { _, _ = s.running() } // the first use gets the error

// Size returns roughly how many bytes of memory the picker holds.
func (p *Picker) Size() int {
	const extentSize = 16
	size := 1<<10 + p.symbols.Size() + len(p.picked)
	if p.unnamed != nil {
		size += extentSize * cap(p.unnamed.extents())
	}
	return size
}

// Hit picks the symbol at a position, and reports whether that was new.
func (p *Picker) Hit(pos uint64, isReturn bool) bool {
	addr, entries := addressOf(p.note.Segments, pos), p.symbols.Entries
	if isReturn {
		addr--
	}
	if i, ok := p.symbols.Find(addr); ok {
		if p.picked[i] {
			return false
		}
		p.picked[i] = true
		e := entries[i]
		p.note.List = append(p.note.List, perfdata.Symbol{Name: p.symbols.BestName(e), Start: e.Start, End: e.End})
		return true
	}
	gap := p.unnamed.find(addr, gapAt(&p.symbols, addr))
	if p.gaps[gap.Start] {
		return false
	}
	p.gaps[gap.Start] = true
	p.note.List = append(p.note.List, perfdata.Symbol{Name: gap.Name, Start: gap.Start, End: gap.End})
	return true
}

// Take returns what has been picked since the last call.
func (p *Picker) Take() perfdata.Symbols {
	note := p.note
	p.note.List, p.note.Parts = nil, nil
	return note
}

// maxUnwinding bounds what is copied of one file.
const maxUnwinding = 128 << 20

// unwindingParts returns the headers of a file, and the sections that unwinding reads.
func unwindingParts(m *elffile.Image) []perfdata.FilePart {
	header, err := m.Read(0, 64)
	if err != nil || !canUnwind(m) {
		return nil
	}
	order := m.ByteOrder
	wanted := [][2]uint64{ // the offsets and sizes of the file's header, the segments' and the sections'
		{0, 64},
		{order.Uint64(header[32:]), uint64(order.Uint16(header[54:])) * uint64(len(m.Progs))},
		{order.Uint64(header[40:]), uint64(order.Uint16(header[58:])) * uint64(len(m.Sections))},
	}
	if m.Class == elf.ELFCLASS32 {
		wanted = [][2]uint64{
			{0, 52},
			{uint64(order.Uint32(header[28:])), uint64(order.Uint16(header[42:])) * uint64(len(m.Progs))},
			{uint64(order.Uint32(header[32:])), uint64(order.Uint16(header[46:])) * uint64(len(m.Sections))},
		}
	}
	needed := []string{
		".shstrtab", ".eh_frame", ".eh_frame_hdr", ".debug_frame", ".zdebug_frame", ".iplt", ".go.module",
	}
	isGo := false
	for _, s := range m.Sections {
		isGo = isGo || strings.HasSuffix(s.Name, ".gopclntab")
	}
	for _, s := range m.Sections {
		switch {
		case s.Type == elf.SHT_NOBITS:
		case slices.Contains(needed, s.Name), strings.HasPrefix(s.Name, ".plt"),
			strings.HasSuffix(s.Name, ".gopclntab"),
			isGo && s.Type == elf.SHT_RELA, m.Source == nil && m.Modified.IsZero(): // all of the vDSO
			wanted = append(wanted, [2]uint64{s.Offset, s.FileSize})
		case s.Flags&elf.SHF_COMPRESSED != 0: // debug/elf reads the header of each
			wanted = append(wanted, [2]uint64{s.Offset, min(s.FileSize, 24)})
		}
	}
	var parts []perfdata.FilePart
	left := uint64(maxUnwinding)
	for _, w := range wanted {
		if w[1] == 0 || w[1] > left {
			continue
		}
		if data, err := m.Read(w[0], w[1]); err == nil {
			parts, left = append(parts, perfdata.FilePart{Offset: w[0], Data: data}), left-w[1]
		}
	}
	return parts
}
