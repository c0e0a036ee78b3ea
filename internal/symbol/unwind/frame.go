package unwind

// FrameAddress returns the register and offset that give the CFA at an instruction, if it is that simple.
// The address is the one that the code was linked for, and the register has DWARF's number.
func (t *Table) FrameAddress(addr uint64) (register uint8, offset int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.find(addr, false)
	return uint8(r.cfa.from), r.cfa.offset, r.kind == described && r.cfa.method == isRegister
}
