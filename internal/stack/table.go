// Package stack turns samples into small ids, one for each distinct place in the
// code and one for each distinct stack, so that each is named and counted once.
package stack

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/record"
)

// Location is a place in the code, wherever that code was mapped.
type Location struct {
	Object   *machine.Object // nil if nothing was mapped there
	Position uint64          // in the object, or else the address
	Time     uint64          // for JIT code whose address was reused, a time when it was there
	Mode     record.Mode
	Return   bool // a return address: the call that it stands for lies just before
}

// LocationID and ID number a Table's locations and stacks, from 0.
type (
	LocationID uint32
	ID         uint32
)

// Table interns locations and stacks.
type Table struct {
	// CodeTime, if set, gives Location.Time for the code of a JIT that has a jitdump, and
	// says whether another sample may get another.
	CodeTime func(Location) (time uint64, varies bool)

	kernel *machine.Space

	locations  []Location
	byLocation map[Location]LocationID
	recent     *recentAddresses

	frames  []LocationID // all stacks, end to end
	ends    []int        // of each stack in frames
	slots   []slot       // open addressing; the length is a power of two
	alone   []ID         // by location: the id, plus one, of the stack that holds only it
	scratch []LocationID
}

// Most addresses repeat, so a cache spares them the search of the address space and
// the map. Each set is one line of the CPU's cache, the newest address first.
type recentAddresses [1 << recentBits][4]recentAddress

const recentBits = 13

type recentAddress struct {
	addr    uint64
	context uint32 // the space's version, the mode and the Return bit
	next    LocationID
}

type slot struct {
	hash uint32
	next ID // the stack's id plus one; 0 is an empty slot
}

const golden = 0x9e3779b97f4a7c15

// NewTable returns an empty table for the samples of m.
func NewTable(m *machine.Machine) *Table {
	return &Table{
		kernel:     &m.Kernel,
		byLocation: map[Location]LocationID{},
		recent:     new(recentAddresses),
		slots:      make([]slot, 1<<10),
	}
}

// Locations returns all locations, indexed by LocationID.
func (t *Table) Locations() []Location { return t.locations }

// Stack returns a stack's locations, the sampled one first. It is never empty.
func (t *Table) Stack(id ID) []LocationID {
	start := 0
	if id > 0 {
		start = t.ends[id-1]
	}
	return t.frames[start:t.ends[id]:t.ends[id]]
}

// Locate returns the location of an address, as things are mapped now.
func (t *Table) Locate(user *machine.Space, mode record.Mode, addr uint64, isReturn bool) LocationID {
	var space *machine.Space
	var version uint64
	switch mode {
	case record.ModeKernel:
		space, version = t.kernel, t.kernel.Version()
	case record.ModeUser:
		space, version = user, user.Version()
	}
	context := version<<4 | uint64(mode)<<1
	if isReturn {
		context |= 1
	}
	set := &t.recent[(addr^context<<40)*golden>>(64-recentBits)]
	for i := range set {
		if recent := &set[i]; recent.addr == addr && uint64(recent.context) == context && recent.next != 0 {
			return recent.next - 1
		}
	}
	location := Location{Position: addr, Mode: mode, Return: isReturn}
	if space != nil {
		location.Object, location.Position = space.Find(addr)
	}
	varies := false
	if o := location.Object; o != nil && o.Dump() != nil && t.CodeTime != nil {
		location.Time, varies = t.CodeTime(location)
	}
	id, ok := t.byLocation[location]
	if !ok {
		id = LocationID(len(t.locations))
		t.locations, t.byLocation[location] = append(t.locations, location), id
	}
	if context>>32 == 0 && !varies {
		copy(set[1:], set[:])
		set[0] = recentAddress{addr, uint32(context), id + 1}
	}
	return id
}

// Intern returns the id of a sample's stack, cut to its innermost depth frames.
func (t *Table) Intern(user *machine.Space, s *record.Sample, depth int) ID {
	stack := append(t.scratch[:0], t.Locate(user, s.Mode, s.IP, false))
	mode, isReturn, first := s.Mode, false, true
	for i := 0; i < len(s.Callchain) && len(stack) < depth; i++ {
		addr := s.Callchain[i]
		if addr >= record.ContextFirst {
			if addr == record.ContextUserDeferred {
				i++ // a cookie, not an address
			}
			mode, isReturn = ContextMode(addr), false
			continue
		}
		// A chain starts with the interrupted address, which the sample's own
		// replaces: the two differ only for precise events.
		if !first || mode != s.Mode {
			stack = append(stack, t.Locate(user, mode, addr, isReturn))
		}
		isReturn, first = true, false
	}
	t.scratch = stack
	if len(stack) > 1 {
		return t.intern(stack)
	}
	// A flat profile has only these, and a small array spares it three cache misses a sample.
	leaf := stack[0]
	for int(leaf) >= len(t.alone) {
		t.alone = append(t.alone, 0)
	}
	if t.alone[leaf] == 0 {
		t.alone[leaf] = t.intern(stack) + 1
	}
	return t.alone[leaf] - 1
}

// ContextMode returns the mode of the addresses that follow a call chain's marker.
func ContextMode(marker uint64) record.Mode {
	switch marker {
	case record.ContextKernel:
		return record.ModeKernel
	case record.ContextUser, record.ContextUserDeferred:
		return record.ModeUser
	case record.ContextHypervisor:
		return record.ModeHypervisor
	case record.ContextGuestKernel:
		return record.ModeGuestKernel
	case record.ContextGuestUser:
		return record.ModeGuestUser
	}
	return record.ModeUnknown
}

func (t *Table) intern(stack []LocationID) ID {
	var sum uint64
	for _, id := range stack {
		sum = (sum ^ sum>>29 + uint64(id) + 1) * golden
	}
	hash, mask := uint32(sum>>32), uint32(len(t.slots)-1)
	i := hash & mask
	for ; t.slots[i].next != 0; i = (i + 1) & mask {
		if s := t.slots[i]; s.hash == hash && slices.Equal(t.Stack(s.next-1), stack) {
			return s.next - 1
		}
	}
	if len(t.frames)+len(stack) > cap(t.frames) {
		t.frames = slices.Grow(t.frames, len(t.frames)+len(stack)) // append's 25% steps copy too often
	}
	t.frames = append(t.frames, stack...)
	t.ends = append(t.ends, len(t.frames))
	t.slots[i] = slot{hash, ID(len(t.ends))}
	if 2*len(t.ends) > len(t.slots) {
		t.grow()
	}
	return ID(len(t.ends) - 1)
}

func (t *Table) grow() {
	old := t.slots
	t.slots = make([]slot, 4*len(old))
	mask := uint32(len(t.slots) - 1)
	for _, s := range old {
		if s.next != 0 {
			i := s.hash & mask
			for t.slots[i].next != 0 {
				i = (i + 1) & mask
			}
			t.slots[i] = s
		}
	}
}
