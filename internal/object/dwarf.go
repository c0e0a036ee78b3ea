package object

import (
	"cmp"
	"debug/elf"
	"sync"

	"github.com/sideband-perf/sideband/internal/debuginfo"
	"github.com/sideband-perf/sideband/internal/wire"
)

func (m *image) debugSection(name string) *elf.Section {
	return cmp.Or(m.Section(".debug_"+name), m.Section(".zdebug_"+name))
}

func (m *image) hasDWARF() bool {
	info := m.debugSection("info")
	return info != nil && info.Type != elf.SHT_NOBITS
}

// debugInfo returns a reader of m's DWARF, which tells fail of sections that cannot be read.
func (m *image) debugInfo(fail func(error), supplement func() *debuginfo.Info) *debuginfo.Info {
	section := func(name string) debuginfo.Section { return m.lazySection(m.debugSection(name), fail) }
	return debuginfo.New(section, wire.IsBig(m.ByteOrder), supplement)
}

func (s *Store) dwarfLines(m *image) (lineSource, error) {
	var unread error
	fail := func(err error) { unread = cmp.Or(unread, err) }
	info := m.debugInfo(fail, sync.OnceValue(func() *debuginfo.Info {
		if supplement := s.findSupplement(m); supplement != nil {
			return supplement.debugInfo(fail, nil)
		}
		return nil
	}))
	return func(addr uint64, places bool) ([]Line, error) {
		frames, err := info.Frames(addr, places)
		lines := make([]Line, len(frames))
		for i, f := range frames {
			lines[i] = Line{Function: f.Function, File: f.File, Line: f.Line}
		}
		return lines, cmp.Or(unread, err)
	}, nil
}
