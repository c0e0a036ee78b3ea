package python

import (
	"encoding/binary"
	"path"
	"sort"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/language"
)

// A description is what is read of a code object.
type description struct {
	minor      uint16
	name, file string
	firstLine  int32
	lines      []byte // the table, in its version's form; nil if it could not be read
}

func (d *description) function() language.Function {
	module := path.Base(d.file)
	if strings.HasPrefix(module, "__") { // Every package has an __init__.py.
		module = path.Join(path.Base(path.Dir(d.file)), module)
	}
	return language.Function{Language: "python", Name: d.name, Module: module, File: d.file, FirstLine: d.firstLine}
}

// isShim reports whether the code is what the interpreter puts under a call of __init__, to check its result.
func (d *description) isShim() bool { return d.file == "__init__" }

// decodeText converts a string whose characters have a width in bytes.
func decodeText(data []byte, width int) string {
	if width != 1 && width != 2 && width != 4 {
		return ""
	}
	text := make([]rune, 0, len(data)/width)
	for ; len(data) >= width; data = data[width:] {
		var character [4]byte
		copy(character[:], data[:width])
		text = append(text, rune(binary.LittleEndian.Uint32(character[:])))
	}
	return string(text)
}

// A lineTable has runs of instructions that are of one line, in their order.
type lineTable []lineRun

type lineRun struct {
	end  int32 // the offset after its last instruction
	line int32
}

// at returns the line of the instruction at an offset in bytes, or 0 if that is unknown.
func (t lineTable) at(offset int32) int {
	i := sort.Search(len(t), func(i int) bool { return t[i].end > offset })
	if i == len(t) {
		return 0
	}
	return int(t[i].line)
}

// add appends instructions. Those that the compiler gave no line keep that of the ones before them.
func (t *lineTable) add(size, line int32) {
	last := &(*t)[len(*t)-1]
	if line <= 0 || line == last.line {
		last.end += size
	} else if size > 0 {
		*t = append(*t, lineRun{last.end + size, line})
	}
}

func (d *description) lineTable() lineTable {
	if d.lines == nil {
		return nil
	}
	t := lineTable{{0, d.firstLine}} // A frame that has not begun has a negative offset.
	switch d.minor {
	case 9:
		t.addIncrements(d.lines, d.firstLine)
	case 10:
		t.addRanges(d.lines, d.firstLine)
	default:
		t.addLocations(d.lines, d.firstLine)
	}
	return t
}

// addIncrements reads co_lnotab, whose pairs give the size of a line's code and the step to the next line.
func (t *lineTable) addIncrements(table []byte, line int32) {
	const rest = 1 << 30
	for ; len(table) >= 2; table = table[2:] {
		t.add(int32(table[0]), line)
		line += int32(int8(table[1]))
	}
	t.add(rest, line)
}

// addRanges reads the table of 3.10, whose pairs give the size of a line's code and the step to that line.
func (t *lineTable) addRanges(table []byte, line int32) {
	const noLine = -128
	for ; len(table) >= 2; table = table[2:] {
		if step := int32(int8(table[1])); step == noLine {
			t.add(int32(table[0]), 0)
		} else {
			line += step
			t.add(int32(table[0]), line)
		}
	}
}

// addLocations reads the table of 3.11 and later. Only an entry's first byte has its top bit set.
// That byte holds the entry's form, and how many units of two bytes it covers.
func (t *lineTable) addLocations(table []byte, line int32) {
	const oneLine, noColumns, long, noLine = 10, 13, 14, 15
	for i, first := range table {
		if first < 0x80 {
			continue
		}
		size := 2 * int32(first&7+1)
		switch form := int32(first >> 3 & 15); {
		case form == noLine:
			t.add(size, 0)
			continue
		case form == noColumns, form == long:
			line += signedNumber(table[i+1:])
		case form >= oneLine:
			line += form - oneLine
		}
		t.add(size, line)
	}
}

// signedNumber reads six bits from each byte, the lowest first, for as long as the seventh is set.
// The lowest bit of all is the sign.
func signedNumber(data []byte) int32 {
	var value uint32
	for i, b := range data[:min(len(data), 6)] {
		value |= uint32(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -int32(value >> 1)
	}
	return int32(value >> 1)
}
