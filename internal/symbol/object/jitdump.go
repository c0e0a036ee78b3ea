package object

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/perfdata"
)

const (
	dumpMagic      = 0x4a695444
	dumpHeaderSize = 40
	dumpPrefixSize = 16 // of each record: kind, size and time
	maxDumpLines   = 16 << 20

	dumpLoad      = 0
	dumpMove      = 1
	dumpLines     = 2
	dumpUnwinding = 4

	maxDumpUnwinding = 1 << 20

	// V8 and LLVM add to the address of each line the size of the ELF header that perf inject
	// would put before the code. V8 signs its header; LLVM shows only in its lines.
	v8Signature   = 0xdeadbeef
	elfHeaderSize = 0x40
)

// Period is a span of CLOCK_MONOTONIC. The zero value stands for any time.
type Period struct{ From, To uint64 }

// Around returns the period in which a JIT writes the header of a jitdump that it maps at a time.
func Around(mapped uint64) Period {
	const slack = uint64(time.Second)
	return Period{From: mapped - min(mapped, slack), To: mapped + slack}
}

func (p Period) has(t uint64) bool { return p == Period{} || p.From <= t && t <= p.To }

// jitDump parses the jitdump format. Of the code itself it notes only the place.
type jitDump struct {
	begun      Period // in which the header was written, if the dump has the samples' clock
	offset     int64
	big        bool
	otherClock bool   // its times cannot be compared with those of samples
	lineOffset uint32 // how far its lines lie past their code
	knowsLines bool   // lineOffset is settled
	memory     int

	isV8         bool // its code always has a frame pointer, so its unwinding records are passed over
	hasUnwinding bool
	unwinding    []byte // the .eh_frame of the code that is loaded next

	strayHeader uint64 // the header's time if that is not within begun, until the first code comes

	byIndex map[uint64]perfdata.Symbol       // for moves
	lines   map[uint64][]perfdata.SymbolLine // by the address of code that is yet to be loaded
	codeAt  map[compilation]int64            // offsets in the file
	files   map[string]string
	body    []byte
}

func (d *jitDump) parseHeader(file io.ReaderAt) error {
	header := make([]byte, dumpHeaderSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	d.big = header[0] == dumpMagic>>24
	c := wire.New(header, d.big)
	magic, version, size := c.U32(), c.U32(), c.U32()
	c.U32() // the machine
	signature := c.U32()
	c.U32() // the process
	written := c.U64()
	flags := c.U64()
	switch {
	case magic != dumpMagic || size < dumpHeaderSize:
		return errors.New("it is not a jitdump")
	case version > 2:
		return fmt.Errorf("it is a jitdump of version %d, and sideband reads up to 2", version)
	case signature == v8Signature:
		d.lineOffset, d.knowsLines, d.isV8 = elfHeaderSize, true, true
	}
	const cycles = 1 // a flag: its times are the CPU's counter
	d.offset = int64(size)
	d.otherClock = flags&cycles != 0
	if !d.begun.has(written) {
		d.strayHeader = written
	}
	d.byIndex = map[uint64]perfdata.Symbol{}
	d.lines = map[uint64][]perfdata.SymbolLine{}
	d.codeAt = map[compilation]int64{}
	d.files = map[string]string{}
	return nil
}

// parse stops before a record that is not whole, which a JIT that was killed leaves too.
func (d *jitDump) parse(file io.ReaderAt, size int64, _ bool, add func(perfdata.Symbol)) error {
	if d.offset == 0 && size >= dumpHeaderSize {
		if err := d.parseHeader(file); err != nil {
			return err
		}
	}
	if d.offset == 0 || size-d.offset < dumpPrefixSize {
		return nil
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, d.offset, size-d.offset), 64<<10)
	for size-d.offset >= dumpPrefixSize {
		prefix, err := in.Peek(dumpPrefixSize)
		if err != nil {
			return err
		}
		c := wire.New(prefix, d.big)
		kind, total, time := c.U32(), int(c.U32()), c.U64()
		if total < dumpPrefixSize {
			return fmt.Errorf("the record at offset %#x claims a size of %d", d.offset, total)
		}
		if int64(total) > size-d.offset {
			break
		}
		if err := d.parseRecord(in, kind, total, time, add); err != nil {
			return fmt.Errorf("the record at offset %#x: %w", d.offset, err)
		}
		d.offset += int64(total)
		if d.memory > maxJITMemory {
			return errJITLimit
		}
	}
	return nil
}

func (d *jitDump) parseRecord(in *bufio.Reader, kind uint32, total int, time uint64, add func(perfdata.Symbol)) error {
	wanted := dumpPrefixSize
	switch {
	case kind == dumpLoad || kind == dumpMove:
		wanted = min(total, maxJITName)
	case kind == dumpLines && total <= maxDumpLines, kind == dumpUnwinding && total <= maxDumpUnwinding && !d.isV8:
		wanted = total
	}
	d.body = slices.Grow(d.body[:0], wanted)[:wanted]
	if _, err := io.ReadFull(in, d.body); err != nil {
		return err
	}
	if _, err := in.Discard(total - wanted); err != nil || wanted == dumpPrefixSize {
		return err
	}
	c := wire.New(d.body[dumpPrefixSize:], d.big)
	if kind == dumpLines {
		d.parseLines(&c)
		return nil
	}
	if kind == dumpUnwinding {
		d.parseUnwinding(&c)
		return nil
	}
	c.Bytes(16) // the process, the thread and the mapping's address
	var s perfdata.Symbol
	var size, index uint64
	var codeAt int64 // 0 if the dump lacks the code
	if kind == dumpLoad {
		s.Start, size, index = c.U64(), c.U64(), c.U64()
		s.Name, s.Lines = string(cutName(&c, d.body)), d.placeLines(d.lines[s.Start], size)
		delete(d.lines, s.Start)
		s.Unwinding, d.unwinding = d.unwinding, nil
		if described := wanted - c.Len(); size <= uint64(total-described) {
			codeAt = d.offset + int64(described)
		}
	} else {
		c.U64() // where it was
		s.Start, size, index = c.U64(), c.U64(), c.U64()
		old := d.byIndex[index]
		s.Name, s.Lines, s.Unwinding = old.Name, old.Lines, old.Unwinding
	}
	if c.Err() != nil {
		return c.Err()
	}
	s.End = s.Start + size
	d.checkClock(time)
	if !d.otherClock {
		s.Time = time
	}
	d.byIndex[index] = s
	if codeAt != 0 {
		d.codeAt[compilationOf(&s)] = codeAt
	}
	d.memory += 3*symbolMemory + len(s.Name)
	add(s)
	return nil
}

// parseUnwinding keeps the .eh_frame of a record, in which an .eh_frame_hdr follows it.
func (d *jitDump) parseUnwinding(c *wire.Cursor) {
	size, headerSize := c.U64(), c.U64()
	c.U64() // how much of it the process has in memory
	data := c.Bytes(size)
	d.unwinding = nil
	if c.Err() != nil || headerSize >= size {
		return
	}
	d.unwinding = slices.Clone(data[:size-headerSize])
	d.hasUnwinding = true
	d.memory += len(d.unwinding)
}

// checkClock takes in the time at which some code was loaded. The header's time counts only if the first
// code follows it: V8 and Python put the date there, in microseconds, and time their code by CLOCK_MONOTONIC.
func (d *jitDump) checkClock(loaded uint64) {
	const day = uint64(24 * time.Hour)
	followsHeader := d.strayHeader != 0 && loaded-d.strayHeader < day
	d.otherClock = d.otherClock || loaded < d.begun.From || followsHeader && !d.begun.has(loaded)
	d.strayHeader = 0
}

// placeLines takes the size of an ELF header off the lines of a JIT that adds it. Such a JIT has
// no line before that offset, and its first is right there, or its last lies past the code.
func (d *jitDump) placeLines(lines []perfdata.SymbolLine, size uint64) []perfdata.SymbolLine {
	if len(lines) == 0 {
		return nil
	}
	first, last := lines[0].Offset, lines[len(lines)-1].Offset
	switch {
	case d.knowsLines:
	case first < elfHeaderSize:
		d.lineOffset, d.knowsLines = 0, true
	case uint64(last) > size:
		d.lineOffset, d.knowsLines = elfHeaderSize, true
	case first == elfHeaderSize:
		d.lineOffset = elfHeaderSize
	}
	lines = slices.DeleteFunc(lines, func(l perfdata.SymbolLine) bool { return l.Offset < d.lineOffset })
	for i := range lines {
		lines[i].Offset -= d.lineOffset
	}
	return lines
}

// cutName reads a NUL-terminated name from a cursor over the end of body.
func cutName(c *wire.Cursor, body []byte) []byte {
	end := bytes.IndexByte(body[len(body)-c.Len():], 0)
	if end < 0 {
		c.Fail(errors.New("a name is cut off, or is over 64 KiB"))
		return nil
	}
	return c.Bytes(uint64(end) + 1)[:end]
}

// parseLines drops a table that does not make sense: Node.js 20 writes freed memory,
// NULs and all, in place of the files' names.
func (d *jitDump) parseLines(c *wire.Cursor) {
	code := c.U64()
	delete(d.lines, code)
	count := c.Count(c.U64(), 17)
	lines := make([]perfdata.SymbolLine, 0, count)
	var file string
	for range count {
		offset, line, _ := c.U64()-code, c.U32(), c.U32()
		if name := cutName(c, d.body); string(name) != "\xff" && string(name) != file { // the former repeats a name
			if len(name) == 0 || !utf8.Valid(name) || bytes.ContainsFunc(name, unicode.IsControl) {
				return
			}
			if file = d.files[string(name)]; file == "" {
				file = string(name)
				d.files[file], d.memory = file, d.memory+symbolMemory+len(file)
			}
		}
		if offset <= math.MaxUint32 {
			lines = append(lines, perfdata.SymbolLine{Offset: uint32(offset), Line: line, File: file})
		}
	}
	if c.Err() != nil || c.Len() >= 8 { // more than padding is left
		return
	}
	sorting.Stable(lines, func(a, b perfdata.SymbolLine) int { return cmp.Compare(a.Offset, b.Offset) })
	d.lines[code], d.memory = lines, d.memory+symbolMemory+lineMemory*count
}
