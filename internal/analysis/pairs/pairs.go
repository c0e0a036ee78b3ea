// Package pairs numbers pairs of small integers. Summing a profile is mostly that, and
// this table takes one cache miss and 12 bytes a slot where a map takes several and more.
package pairs

// Table gives each distinct pair the number that it was first offered. The zero value is empty.
type Table struct {
	slots []slot // open addressing; the length is a power of two
	used  int
}

type slot struct {
	a, b  int32
	taken uint32 // the number plus one, or 0 in an empty slot
}

// Number returns the number of a pair. If the pair is new it gets fresh, which must not be negative.
func (t *Table) Number(a, b, fresh int32) int32 {
	if 4*t.used >= 3*len(t.slots) {
		t.grow()
	}
	s := t.find(a, b)
	if s.taken == 0 {
		*s = slot{a, b, uint32(fresh) + 1}
		t.used++
	}
	return int32(s.taken - 1)
}

// Reset forgets all pairs. It keeps the slots, unless clearing them would cost more than filling them did.
func (t *Table) Reset() {
	if len(t.slots) > 16*t.used {
		t.slots = nil
	}
	clear(t.slots)
	t.used = 0
}

// find returns the slot that has a pair, or else the empty one where it belongs.
func (t *Table) find(a, b int32) *slot {
	const golden = 0x9e3779b97f4a7c15
	key := uint64(uint32(a))<<32 | uint64(uint32(b))
	mask := uint64(len(t.slots) - 1)
	for i := (key ^ key>>29) * golden >> 32; ; i++ {
		if s := &t.slots[i&mask]; s.taken == 0 || s.a == a && s.b == b {
			return s
		}
	}
}

func (t *Table) grow() {
	old := t.slots
	t.slots = make([]slot, max(256, 2*len(old)))
	clear(t.slots) // Reading fresh pages before writing them would fault each twice.
	for _, s := range old {
		if s.taken != 0 {
			*t.find(s.a, s.b) = s
		}
	}
}
