package object

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func TestLinesPastAnELFHeader(t *testing.T) {
	for _, shift := range []uint64{0, elfHeaderSize} {
		d := newDump(binary.LittleEndian, 0)
		d.record(dumpLines, 9, []uint64{0x1000, 2, 0x1000 + shift}, []uint32{3, 0}, []byte("a.c\x00"),
			0x1050+shift, []uint32{4, 0}, []byte("\xff\x00"))
		d.load(10, 0x1000, 0x100, 1, "f")
		jit, _ := supplied(t, "jit-7.dump", d.Bytes())
		for addr, want := range map[uint64]int{0x1000: 3, 0x104f: 3, 0x1050: 4} {
			if _, line, _ := jit.Symbol(Key{Path: "/jit-7.dump"}, addr, 20); line.Line != want {
				t.Errorf("lines shifted by %d: %#x is on line %d, want %d", shift, addr, line.Line, want)
			}
		}
	}
}

func TestJITDumpOfAnotherClock(t *testing.T) {
	const mapped = uint64(time.Hour) // The dump's own times are near 0.
	m := machine.New()
	for i, path := range []string{"/jit-7.dump", "//anon"} {
		m.Apply(&record.Mmap{Stamp: record.Stamp{Time: mapped}, Mode: record.ModeUser, PID: 7, TID: 7, Addr: uint64(i), Len: 1, Path: path})
	}
	jit, warnings := supplied(t, "jit-7.dump", eventful(binary.LittleEndian, 0))
	jit.code, _ = m.Thread(7, 7).Space.Find(1)
	for addr, want := range map[uint64]string{0x1000: "first", 0x1010: ""} {
		if symbol, _, _ := jit.Symbol(Key{Path: "/jit-7.dump"}, addr, mapped+1); symbol.Name != want {
			t.Errorf("%#x is in %q, want %q", addr, symbol.Name, want)
		}
	}
	if !strings.Contains(fmt.Sprint(*warnings), "CLOCK_MONOTONIC") {
		t.Errorf("warnings: %q", *warnings)
	}
}

func TestJITDumpHeaderWithADate(t *testing.T) {
	const (
		date   = uint64(1_798_284_743_000_000) // in microseconds, as V8 and Python write it
		hour   = uint64(time.Hour)
		timeAt = 24 // in the header
	)
	for name, c := range map[string]struct {
		mapped, header, loaded uint64
		wantOther              bool
	}{
		"a date":                   {hour, date, hour, false},
		"a date, and late code":    {hour, date, 2 * hour, false},
		"a date near the uptime":   {date + hour, date, date + hour, false},
		"a date, and long uptime":  {1000 * hour, date, 1001 * hour, false},
		"a clock that is ahead":    {hour, 2 * hour, 2*hour + 1, true},
		"a clock that lags behind": {2 * hour, hour, 3 * hour, true},
	} {
		d := newDump(binary.LittleEndian, 0)
		binary.LittleEndian.PutUint64(d.Bytes()[timeAt:], c.header)
		d.load(c.loaded, 0x1000, 0x10, 1, "old")
		d.load(c.loaded+10, 0x1000, 0x10, 2, "new")
		m := machine.New()
		for i, path := range []string{"/jit-7.dump", "//anon"} {
			stamp := record.Stamp{Time: c.mapped}
			m.Apply(&record.Mmap{Stamp: stamp, Mode: record.ModeUser, PID: 7, TID: 7, Addr: uint64(i), Len: 1, Path: path})
		}
		jit, warnings := supplied(t, "jit-7.dump", d.Bytes())
		jit.code, _ = m.Thread(7, 7).Space.Find(1)
		want := "old"
		if c.wantOther {
			want = ""
		}
		symbol, _, _ := jit.Symbol(Key{Path: "/jit-7.dump"}, 0x1000, c.loaded+5)
		if symbol.Name != want || (len(*warnings) > 0) != c.wantOther {
			t.Errorf("%s: got %q with the warnings %q, want %q", name, symbol.Name, *warnings, want)
		}
	}
}

func TestWhichPerfMapCounts(t *testing.T) {
	for name, c := range map[string]struct {
		oldSize    uint64
		file, want string
	}{
		"stale, and written anew":      {9, "10 10 later\n", "later"},
		"stale, and only grown":        {9, "10 10 carried\n10 10 later\n", "carried"},
		"written during the recording": {0, "10 10 later\n", "carried"},
	} {
		jit, warnings := supplied(t, "perf-7.map", []byte(c.file))
		list := []perfdata.Symbol{{Name: "carried", Start: 0x10, End: 0x20}}
		jit.carry(perfdata.Symbols{Source: perfdata.FromPerfMap, Size: c.oldSize, List: list})
		if symbol, _, _ := jit.Symbol(Key{}, 0x10, 0); symbol.Name != c.want || (len(*warnings) > 0) != (c.want == "later") {
			t.Errorf("%s: got %q with the warnings %q, want %q", name, symbol.Name, *warnings, c.want)
		}
	}
}
