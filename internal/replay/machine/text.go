package machine

import (
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// hugePage is the size to which a program that moves its code to huge pages rounds it.
const hugePage = 2 << 20

// noteText takes the first file of code that a process maps for its program.
func (t *Thread) noteText(m *Mapping) {
	if m != nil && strings.HasPrefix(m.Object.Path, "/") && !IsJITDump(m.Object.Path) {
		t.text = *m
	}
}

// restoreText recognises code that was copied to other memory at the same address, to get
// huge pages, and keeps its file there. It reports whether the mapping is of that kind.
//
// No record tells of an unmapping, so a JIT may have got the place of a library that was closed.
// A program itself is never closed. A library counts only if the mapping is of whole huge pages.
func (m *Machine) restoreText(t *Thread, r *record.Mmap) bool {
	if r.Data || len(r.BuildID) > 0 || !IsAnonymous(r.Path) && !IsScratch(r.Path) {
		return false
	}
	text := t.Process.text
	if !text.covers(r) {
		library := t.Space.Mapping(r.Addr)
		if (r.Addr|r.Len)%hugePage != 0 || library == nil || library.Object.Kind != File || !library.covers(r) {
			return false
		}
		text = *library
	}
	if IsScratch(text.Object.Path) && !IsAnonymous(r.Path) {
		return false // One scratch file has taken the place of another.
	}
	text.Position += r.Addr - text.Start
	text.Start, text.End = r.Addr, min(text.End, r.Addr+r.Len)
	m.version++
	t.Space.place(text, m.version)
	return true
}

// covers reports whether a new mapping lies within m, but for rounding up to huge pages.
func (m *Mapping) covers(r *record.Mmap) bool {
	end := m.End
	if r.Len%hugePage == 0 {
		end += -end % hugePage
	}
	return m.Start <= r.Addr && r.Addr < m.End && r.Len <= end-r.Addr
}
