// Package debuginfo finds the source line of an address, and the functions that were
// inlined there, in DWARF 2 to 5.
//
// It stands in for debug/dwarf for two reasons. That package needs whole sections in memory and
// allocates for every entry, where this one reads only the compilation units that are asked about,
// and only the attributes that it needs. And that package may panic on a damaged file, where this
// one returns an error. The tests compare the two at every address of real programs.
package debuginfo

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/sideband-perf/sideband/internal/wire"
)

var errDamaged = errors.New("its DWARF is damaged")

// A Section returns size of its bytes from offset on, or fewer at its end. They stay valid.
type Section func(offset, size uint64) []byte

// Frame is a function and a place in its source. What is unknown is left empty.
type Frame struct {
	Function, File string // the function's name is the linker's, if it has one
	Line           int
}

// Info is the debug information of one file. It is not safe for concurrent use.
type Info struct {
	info, abbrev, line, str, lineStr, strOffsets, addr, ranges, rangeLists, aranges Section

	bigEndian  bool
	supplement func() *Info

	// Split, if set, finds the files of units that were compiled with -gsplit-dwarf.
	Split Split

	listed, scanned spans // of units, by .debug_aranges and by their own entries
	hasListed       bool
	hasScanned      bool

	starts []uint64 // the offsets of the units that walk has found, and then where it goes on
	units  map[uint64]*unit
	tables map[uint64]*abbreviations
	names  map[uint64]string // by the offset of an entry
}

// New returns the information in the sections that section gives by name, such as "info".
// The function supplement, if any, returns what dwz moved to a shared file, or nil.
func New(section func(name string) Section, bigEndian bool, supplement func() *Info) *Info {
	return &Info{
		info: section("info"), abbrev: section("abbrev"), line: section("line"), str: section("str"),
		lineStr: section("line_str"), strOffsets: section("str_offsets"), addr: section("addr"),
		ranges: section("ranges"), rangeLists: section("rnglists"), aranges: section("aranges"),
		bigEndian: bigEndian, supplement: supplement,
		starts: []uint64{0}, units: map[uint64]*unit{}, tables: map[uint64]*abbreviations{}, names: map[uint64]string{},
	}
}

// Frames returns the functions at addr, the innermost first, with their places if lines
// is set: for all but the first, that of a call. Damage is reported once for each unit.
func (d *Info) Frames(addr uint64, lines bool) ([]Frame, error) {
	u, err := d.unitFor(addr)
	if u == nil {
		return nil, err
	}
	if !u.hasScopes {
		u.hasScopes = true
		scopesErr := u.readScopes()
		splitErr := u.readSplit()
		err = cmp.Or(err, scopesErr, splitErr)
	}
	scoped := cmp.Or(u.split, u)
	frames := make([]Frame, 1, 4)
	if lines {
		if !u.hasLines {
			u.hasLines = true
			linesErr := u.readLines()
			err = cmp.Or(err, linesErr)
		}
		frames[0].File, frames[0].Line = u.lineAt(addr)
	}
	for _, s := range slices.Backward(scoped.scopesAt(addr)) {
		frames[len(frames)-1].Function = scoped.name(s.offset)
		if !s.inlined {
			break
		}
		frames = append(frames, Frame{})
		if lines {
			frames[len(frames)-1] = Frame{File: u.path(uint64(s.file)), Line: int(s.line)}
		}
	}
	return frames, err
}

func (d *Info) cursor(s Section, offset, size uint64) wire.Cursor {
	return wire.New(s(offset, size), d.bigEndian)
}

// unbounded parses something whose size shows only at its end, with more data each time that runs out.
func (d *Info) unbounded(s Section, offset, size uint64, parse func(*wire.Cursor)) error {
	for ; ; size *= 4 {
		c := d.cursor(s, offset, size)
		whole := uint64(c.Len()) < size
		parse(&c)
		if c.Err() == nil {
			return nil
		}
		if whole || errors.Is(c.Err(), errDamaged) {
			return errDamaged
		}
	}
}

// table returns a cursor over the table at offset, after its length, and the size of its offsets.
func (d *Info) table(s Section, offset uint64) (c wire.Cursor, offsetSize int) {
	c = d.cursor(s, offset, 12)
	length, offsetSize := c.InitialLength()
	header := uint64(c.Pos())
	if c.Err() == nil {
		if c = d.cursor(s, offset, header+length); uint64(c.Len()) != header+length {
			c.Fail(errDamaged)
		}
		c.Bytes(header)
	}
	return c, offsetSize
}

// text returns the string at offset, or "" if it is damaged.
func (d *Info) text(s Section, offset uint64) (text string) {
	_ = d.unbounded(s, offset, 512, func(c *wire.Cursor) { text = string(c.Terminated()) })
	return text
}

// A span is a range of addresses that belongs to the unit or scope with an index.
type span struct{ start, end, index uint64 }

type spans []span

// isDiscarded reports whether an address is one that linkers give to code that they leave out.
func isDiscarded(addr uint64) bool { return addr <= 1 || addr == ^uint64(0) }

func (s spans) add(start, end, index uint64) spans {
	if !isDiscarded(start) && start < end {
		s = append(s, span{start, end, index})
	}
	return s
}

// sort puts the lowest index last among those of one start, for find to take it.
func (s spans) sort() {
	slices.SortFunc(s, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.index, a.index))
	})
}

func (s spans) find(addr uint64) (uint64, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].start > addr }) - 1
	if i < 0 || addr >= s[i].end {
		return 0, false
	}
	return s[i].index, true
}

// unitFor returns the unit that covers addr, or nil. Not every compiler lists its units.
func (d *Info) unitFor(addr uint64) (u *unit, err error) {
	if !d.hasListed {
		d.hasListed = true
		d.readListed()
	}
	offset, ok := d.listed.find(addr)
	if !ok {
		if !d.hasScanned {
			d.hasScanned = true
			err = d.scanUnits()
		}
		if offset, ok = d.scanned.find(addr); !ok {
			return nil, err
		}
	}
	u, unitErr := d.unit(offset)
	return u, cmp.Or(err, unitErr)
}

// readListed reads .debug_aranges. What damage leaves out, scanUnits finds.
func (d *Info) readListed() {
	defer func() { d.listed.sort() }()
	for offset := uint64(0); ; {
		c, offsetSize := d.table(d.aranges, offset)
		offset += uint64(c.Pos() + c.Len())
		c.U16() // the version
		start := c.Uint(offsetSize)
		size := int(c.U8())
		c.U8() // the size of a segment
		if c.Err() != nil || size != 4 && size != 8 {
			return
		}
		c.Bytes(uint64(-c.Pos() & (2*size - 1))) // padding, up to a multiple of a pair's size
		for c.Len() > 0 {
			addr := c.Uint(size)
			d.listed = d.listed.add(addr, addr+c.Uint(size), start)
		}
	}
}

func (d *Info) scanUnits() (err error) {
	d.walk(^uint64(0))
	listed := make(map[uint64]bool)
	for _, s := range d.listed {
		listed[s.index] = true
	}
	for _, offset := range d.starts[:len(d.starts)-1] {
		if listed[offset] {
			continue
		}
		u, unitErr := d.unit(offset)
		err = cmp.Or(err, unitErr)
		if u != nil {
			d.scanned = u.appendRanges(d.scanned, &u.root, offset)
		}
	}
	d.scanned.sort()
	if len(d.info(d.starts[len(d.starts)-1], 1)) > 0 {
		return errDamaged
	}
	return err
}

// walk finds where units start, up to the one that holds offset.
func (d *Info) walk(offset uint64) {
	for next := d.starts[len(d.starts)-1]; next <= offset; {
		c := d.cursor(d.info, next, 12)
		length, _ := c.InitialLength()
		end := next + uint64(c.Pos()) + length
		if c.Err() != nil || length == 0 || end <= next || len(d.info(end-1, 1)) == 0 {
			return
		}
		d.starts = append(d.starts, end)
		next = end
	}
}

// holder returns the unit that holds the entry at offset, or nil.
func (d *Info) holder(offset uint64) *unit {
	d.walk(offset)
	i := sort.Search(len(d.starts), func(i int) bool { return d.starts[i] > offset })
	if i == len(d.starts) {
		return nil
	}
	u, _ := d.unit(d.starts[i-1]) // the names in a damaged unit stay unknown
	return u
}

// name returns a function's linker name, or else its plain one. Either may
// stand in a declaration that its entry refers to.
func (d *Info) name(offset uint64) string {
	name, ok := d.names[offset]
	if !ok {
		name, _ = d.findName(offset, 0)
		d.names[offset] = name
	}
	return name
}

func (d *Info) findName(offset uint64, references int) (name string, linkage bool) {
	const maxReferences = 8
	u := d.holder(offset)
	if u == nil || references > maxReferences {
		return "", false
	}
	var e entry
	if d.unbounded(d.info, offset, 256, func(c *wire.Cursor) { u.readEntry(c, &e) }) != nil {
		return "", false
	}
	if e[linkageName].form != 0 {
		return u.text(e[linkageName]), true
	}
	if other, at := u.reference(e[origin]); other != nil {
		name, linkage = other.findName(at, references+1)
	}
	if !linkage && e[plainName].form != 0 {
		name = u.text(e[plainName])
	}
	return name, linkage
}

func (d *Info) shared() *Info {
	if d.supplement == nil {
		return nil
	}
	return d.supplement()
}
