package object

import (
	"cmp"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/debuginfo"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/wire"
)

// debugInfo returns a reader of m's DWARF, which tells fail of sections that cannot be read.
func debugInfo(m *elffile.Image, fail func(error), supplement func() *debuginfo.Info) *debuginfo.Info {
	section := func(name string) debuginfo.Section { return newLazySection(m, m.DebugSection(name), fail) }
	return debuginfo.New(section, wire.IsBig(m.ByteOrder), supplement)
}

func (s *Store) dwarfLines(m *elffile.Image, path string) (lineSource, error) {
	var unread error
	fail := func(err error) { unread = cmp.Or(unread, err) }
	info := debugInfo(m, fail, sync.OnceValue(func() *debuginfo.Info {
		if supplement := s.findSupplement(m); supplement != nil {
			return debugInfo(supplement, fail, nil)
		}
		return nil
	}))
	info.Split = s.splitFiles(m, path, fail)
	return oneAtATime(func(addr uint64, places bool) ([]Line, error) {
		frames, err := info.Frames(addr, places)
		lines := make([]Line, len(frames))
		for i, f := range frames {
			lines[i] = Line{Function: f.Function, File: f.File, Line: f.Line}
		}
		return lines, cmp.Or(unread, err)
	}), nil
}
