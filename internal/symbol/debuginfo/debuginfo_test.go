package debuginfo

import (
	"slices"
	"testing"
)

// A unit in DWARF 4 with f at 0x1000 to 0x1020, which has g inlined from 0x1010 on, by line 7 of a.c.
const (
	smallAbbrev = "\x01\x11\x01\x11\x01\x12\x0b\x10\x17\x1b\x08\x00\x00" + "\x02\x2e\x00\x03\x08\x00\x00" +
		"\x03\x2e\x01\x03\x08\x11\x01\x12\x0b\x00\x00" + "\x04\x1d\x00\x31\x11\x55\x17\x58\x0b\x59\x0b\x00\x00\x00"
	smallInfo = "\x29\x00\x00\x00\x04\x00\x00\x00\x00\x00\x04" + "\x01\x00\x10\x00\x00\x20\x00\x00\x00\x00/s\x00" + "\x02g\x00" +
		"\x03f\x00\x00\x10\x00\x00\x20" + "\x04\x18\x00\x00\x00\x00\x01\x07" + "\x00\x00"
	smallRanges = "\x10\x00\x00\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	smallLine   = "\x30\x00\x00\x00\x04\x00\x1b\x00\x00\x00\x01\x01\x01\xfb\x0e\x0d\x00\x01\x01\x01\x01\x00\x00\x00\x01\x00\x00\x01\x00a.c\x00\x00\x00\x00\x00" +
		"\x00\x05\x02\x00\x10\x00\x00\x03\x02\x01\x02\x20\x00\x01\x01"
)

func infoOf(sections map[string]string) *Info {
	var d *Info
	d = New(func(name string) Section {
		data := []byte(sections[name])
		return func(offset, size uint64) []byte {
			rest := data[min(offset, uint64(len(data))):]
			return rest[:min(size, uint64(len(rest)))]
		}
	}, false, func() *Info { return d })
	return d
}

func TestFrames(t *testing.T) {
	d := infoOf(map[string]string{"abbrev": smallAbbrev, "info": smallInfo, "ranges": smallRanges, "line": smallLine})
	for addr, want := range map[uint64][]Frame{
		0x0fff: nil,
		0x100f: {{"f", "/s/a.c", 3}},
		0x1010: {{"g", "/s/a.c", 3}, {"f", "/s/a.c", 7}},
		0x1020: nil,
	} {
		if got, err := d.Frames(addr, true); err != nil || !slices.Equal(got, want) {
			t.Errorf("at %#x: got %v and %v, want %v", addr, got, err, want)
		}
	}
	if _, err := infoOf(map[string]string{"abbrev": smallAbbrev, "info": smallInfo[:30]}).Frames(0x1000, true); err == nil {
		t.Error("a unit that is cut short gave no error")
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(smallAbbrev, smallInfo, smallRanges, smallLine, "")
	f.Fuzz(func(_ *testing.T, abbrev, info, ranges, line, other string) {
		d := infoOf(map[string]string{
			"abbrev": abbrev, "info": info, "ranges": ranges, "rnglists": ranges, "line": line,
			"aranges": other, "str": other, "line_str": other, "str_offsets": other, "addr": other,
		})
		for _, addr := range []uint64{0x1000, 0x1010, 0x2000} {
			_, _ = d.Frames(addr, true)
		}
	})
}
