package machine

import (
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestWhatAMappingOverCodeIs(t *testing.T) {
	const program, library, shared, jit = 0x400000, 0x7f0000000000, 1, "[JIT] tid 1"
	for name, c := range map[string]struct {
		r    record.Mmap
		want string
	}{
		"moved text":              {record.Mmap{Addr: program + 0x1000, Len: 0x1000, Path: "//anon"}, "app"},
		"on hugetlbfs":            {record.Mmap{Addr: program, Len: 2 * hugePage, Path: "/huge/text (deleted)"}, "app"},
		"a library's moved text":  {record.Mmap{Addr: library, Len: hugePage, Path: "//anon"}, "lib.so"},
		"after a library's close": {record.Mmap{Addr: library, Len: 0x4000, Path: "//anon"}, jit},
		"memfd":                   {record.Mmap{Addr: 0x1000, Len: 1, Flags: shared, Path: "/memfd:x (deleted)"}, jit},
		"unlinked":                {record.Mmap{Addr: 0x1000, Len: 1, Flags: shared, Path: "/tmp/x (deleted)"}, jit},
		"a library in a memfd":    {record.Mmap{Addr: 0x1000, Len: 1, Path: "/memfd:x (deleted)"}, "memfd:x (deleted)"},
	} {
		m := New()
		for addr, path := range [...]string{"/app", "/lib.so"} {
			start := []uint64{program, library}[addr]
			m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: start, Len: 3 << 20, FileOffset: start, Path: path})
		}
		c.r.Mode, c.r.PID, c.r.TID = record.ModeUser, 1, 1
		m.Apply(&c.r)
		o, position := m.Thread(1, 1).Space.Find(c.r.Addr)
		if o.Name != c.want || c.r.Addr >= program && position != c.r.Addr {
			t.Errorf("%s: got %s+%#x, want %s", name, o.Name, position, c.want)
		}
	}
}

func TestAReusedIDHasAnotherJIT(t *testing.T) {
	m := New()
	var lives []*Object
	for _, born := range []uint64{10, 20} {
		m.Apply(&record.Fork{PID: 2, TID: 2, ParentPID: 1, ParentTID: 1, Time: born})
		m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 2, TID: 2, Addr: 100, Len: 10, Path: "//anon"})
		o, _ := m.Thread(2, 2).Space.Find(100)
		if o.Life != born {
			t.Errorf("the life is %d, want %d", o.Life, born)
		}
		lives = append(lives, o)
	}
	if !lives[0].Replaced() || lives[1].Replaced() {
		t.Errorf("replaced: %v and %v, want only the first", lives[0].Replaced(), lives[1].Replaced())
	}
}
