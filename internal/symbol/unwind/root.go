package unwind

import "encoding/binary"

// Root is where a stack begins. The zero Root is unknown.
type Root struct {
	Top        uint64 // unwinding reads nothing from this address up
	slot, word uint64 // where the return address into the first frame is, and its value
}

// IsIn reports whether a dump from the address sp holds the root.
func (r Root) IsIn(dump []byte, sp uint64) bool {
	return r.Top != 0 && sp <= r.slot && r.Top-sp <= uint64(len(dump)) &&
		binary.LittleEndian.Uint64(dump[r.slot-sp:]) == r.word
}

// Root returns that of the stack which Unwind last found, if it was whole.
func (u *Unwinder) Root() Root { return u.root }

// noteRoot follows the step to the first frame of a stack.
func (u *Unwinder) noteRoot() {
	f, last := &u.frame, u.last
	if u.walked || f.narrow || last.kind != described || last.pc.method != atCFA || last.pc.offset > -8 {
		return
	}
	top := f.values[u.arch.sp]
	slot := top + uint64(last.pc.offset)
	if word, ok := f.load(slot); ok && slot < top {
		u.root = Root{top, slot, word}
	}
}
