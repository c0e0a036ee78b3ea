package debuginfo

import (
	"fmt"
	"iter"
	"math"
)

// Sections gives the sections of a file by name, such as "info".
type Sections func(name string) Section

// Split yields the .dwp and .dwo files that may hold a unit, given the name of its .dwo
// file and the folder in which it was compiled. The names of their sections lack ".dwo".
type Split func(name, folder string) iter.Seq[Sections]

func missingSplit(name string) error {
	return fmt.Errorf("its inlined functions are in %s, which is missing or of another build.\n"+
		"Put that, or the program's .dwp file, beside the program", name)
}

// readSplit finds the unit that a skeleton stands for, and reads its scopes. Its lines stay with the skeleton.
func (u *unit) readSplit() error {
	if u.root[splitName].form == 0 {
		return nil
	}
	name := u.text(u.root[splitName])
	if u.Split == nil {
		return missingSplit(name)
	}
	for sections := range u.Split(name, u.text(u.root[folder])) {
		d := New(u.inPackage(sections), u.bigEndian, nil)
		d.addr = u.addr
		d.ranges = part(u.ranges, u.root[splitRangesBase].number, math.MaxUint32)
		d.walk(math.MaxUint64)
		for _, offset := range d.starts[:len(d.starts)-1] {
			if split, _ := d.unit(offset); split != nil && split.id == u.id { // A damaged one counts as missing.
				u.adopt(split)
				return split.readScopes()
			}
		}
	}
	return missingSplit(name)
}

// adopt gives a split unit the bases that it leaves to its skeleton, or to the sizes of headers.
func (u *unit) adopt(split *unit) {
	u.split = split
	split.root[addrBase] = u.root[addrBase]
	split.root[lowPC] = u.root[lowPC]
	if split.version >= 5 {
		length := uint64(2*split.offsetSize - 4) // the bytes of an initial length
		split.root[strOffsetsBase].number = length + 4
		split.root[rangeListsBase].number = length + 8
	}
}

// part returns some bytes of a section as a section.
func part(s Section, start, size uint64) Section {
	return func(offset, wanted uint64) []byte {
		if offset >= size {
			return nil
		}
		return s(start+offset, min(wanted, size-offset))
	}
}

// inPackage narrows the sections of a .dwp file to the parts that belong to a skeleton's unit.
// Those of a .dwo file, which has no index, stay whole.
func (u *unit) inPackage(sections Sections) Sections {
	index := sections("cu_index")
	word := func(offset uint64, size int) uint64 {
		c := u.cursor(index, offset, uint64(size))
		return c.Uint(size)
	}
	const header = 16
	columns, rows, slots := word(4, 4), word(8, 4), word(12, 4)
	if len(index(0, header)) == 0 {
		return sections
	}
	var row uint64 // counted from 1
	for tries, slot := uint64(0), u.id; tries < slots; tries, slot = tries+1, slot+(u.id>>32|1) {
		slot &= slots - 1
		found := word(header+8*slots+4*slot, 4)
		if found == 0 || word(header+8*slot, 8) == u.id {
			row = found
			break
		}
	}
	const maxColumns = 16
	offsets := header + 12*slots // The first row says which section each column is for.
	sizes := offsets + 4*columns*rows
	kinds := map[string]uint64{"info": 1, "abbrev": 3, "str_offsets": 6, "rnglists": 8}
	return func(name string) Section {
		if name == "str" {
			return sections(name)
		}
		for column := range min(columns, maxColumns) {
			if kind := kinds[name]; kind != 0 && row != 0 && word(offsets+4*column, 4) == kind {
				cell := 4 * (row*columns + column)
				return part(sections(name), word(offsets+cell, 4), word(sizes+cell, 4))
			}
		}
		return part(nil, 0, 0)
	}
}
