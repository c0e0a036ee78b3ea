// Package stack turns samples into small ids, one for each distinct place in the
// code and one for each distinct stack, so that each is named and counted once.
package stack

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/grow"
)

// ID numbers a Table's stacks from 0, in the order that they were first seen.
type ID uint32

// optionalID is an ID, or nothing if it is zero.
type optionalID uint32

func some(id ID) optionalID  { return optionalID(id + 1) }
func (o optionalID) get() ID { return ID(o - 1) }

// Table interns stacks. The zero value is empty.
type Table struct {
	blocks [][]LocationID // all stacks, end to end. One long slice would be copied as it grew.
	ends   []place        // of each stack
	slots  []slot         // open addressing; the length is a power of two
	alone  []optionalID   // by location: the stack that holds only it
}

type place struct{ block, offset uint32 }

// Blocks double in size between these numbers of frames.
const leastBlock, largestBlock = 1 << 8, 1 << 17

type slot struct {
	hash uint32
	id   optionalID
}

// golden spreads keys over a table when they are multiplied by it.
const golden = 0x9e3779b97f4a7c15

// Len returns the number of stacks.
func (t *Table) Len() int { return len(t.ends) }

// Stack returns a stack's locations, the sampled one first. It is never empty.
func (t *Table) Stack(id ID) []LocationID {
	start, end := uint32(0), t.ends[id]
	if id > 0 && t.ends[id-1].block == end.block {
		start = t.ends[id-1].offset
	}
	return t.blocks[end.block][start:end.offset:end.offset]
}

// Intern returns the id of a stack, which must not be empty.
func (t *Table) Intern(stack []LocationID) ID {
	if len(stack) > 1 {
		return t.find(stack)
	}
	// A flat profile has only these, and a small array spares it three cache misses a sample.
	leaf := stack[0]
	t.alone = grow.To(t.alone, int(leaf))
	if t.alone[leaf] == 0 {
		t.alone[leaf] = some(t.add(stack))
	}
	return t.alone[leaf].get()
}

func (t *Table) find(stack []LocationID) ID {
	if 3*len(t.ends) >= 2*len(t.slots) {
		t.growSlots()
	}
	var sum uint64
	for _, id := range stack {
		sum = (sum ^ sum>>29 + uint64(id) + 1) * golden
	}
	hash := uint32(sum >> 32)
	mask := uint32(len(t.slots) - 1)
	i := hash & mask
	for ; t.slots[i].id != 0; i = (i + 1) & mask {
		if s := t.slots[i]; s.hash == hash && slices.Equal(t.Stack(s.id.get()), stack) {
			return s.id.get()
		}
	}
	id := t.add(stack)
	t.slots[i] = slot{hash, some(id)}
	return id
}

func (t *Table) add(stack []LocationID) ID {
	last := len(t.blocks) - 1
	if last < 0 || len(stack) > cap(t.blocks[last])-len(t.blocks[last]) {
		last++
		size := min(leastBlock<<min(last, 16), largestBlock)
		t.blocks = append(t.blocks, make([]LocationID, 0, max(size, len(stack))))
	}
	t.blocks[last] = append(t.blocks[last], stack...)
	t.ends = grow.Append(t.ends, place{uint32(last), uint32(len(t.blocks[last]))})
	return ID(len(t.ends) - 1)
}

func (t *Table) growSlots() {
	old := t.slots
	const large = 1 << 17 // Past that many slots, memory matters more than rehashing.
	t.slots = make([]slot, max(1<<10, min(4*len(old), large), 2*len(old)))
	clear(t.slots) // Reading fresh pages before writing them would fault each twice.
	mask := uint32(len(t.slots) - 1)
	for _, s := range old {
		if s.id == 0 {
			continue
		}
		i := s.hash & mask
		for t.slots[i].id != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = s
	}
}

// Renumber ends the interning. Given the locations that the stacks refer to, it returns
// only those that are used, in the order of their first use, and has the stacks refer to
// them. The result no longer depends on which core met a location first.
func (t *Table) Renumber(all []Location) []Location {
	const unused = ^LocationID(0)
	moved := slices.Repeat([]LocationID{unused}, len(all))
	used := make([]Location, 0, len(all))
	for _, block := range t.blocks {
		for i, old := range block {
			if moved[old] == unused {
				moved[old] = LocationID(len(used))
				used = append(used, all[old])
			}
			block[i] = moved[old]
		}
	}
	t.slots, t.alone = nil, nil
	return used
}
