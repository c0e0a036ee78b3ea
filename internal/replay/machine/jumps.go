package machine

import (
	"encoding/binary"
	"slices"

	"github.com/sideband-perf/sideband/record"
)

// A jump is one that the kernel patched into a BPF program, for a direct tail call.
type jump struct {
	addr   uint64
	target string
}

// maxJumps bounds what is kept of a program whose slots change without end.
const maxJumps = 1024

// IsJump reports whether code is x86-64's jump by a 32-bit distance.
func IsJump(code []byte) bool { return len(code) == 5 && code[0] == 0xe9 }

// patch names a jump's target now, since its address may be another program's later.
func (m *Machine) patch(r *record.TextPoke) {
	from, _ := m.Kernel.Find(r.Addr)
	if !IsJump(r.New) || from == nil || from.Kind != Generated {
		return
	}
	distance := int32(binary.LittleEndian.Uint32(r.New[1:]))
	to, _ := m.Kernel.Find(r.Addr + uint64(len(r.New)) + uint64(distance))
	if to == nil || to == from || !to.IsBPFProgram() {
		return
	}
	m.loads.mu.Lock()
	defer m.loads.mu.Unlock()
	if j := (jump{r.Addr, to.Name}); len(from.jumps) < maxJumps && !slices.Contains(from.jumps, j) {
		from.jumps = append(from.jumps, j)
	}
}

// JumpTargets returns the programs to which the kernel made the instruction at an address jump, in that order.
// Any goroutine may call it.
func (m *Machine) JumpTargets(o *Object, addr uint64) (names []string) {
	m.loads.mu.Lock()
	defer m.loads.mu.Unlock()
	for _, j := range o.jumps {
		if j.addr == addr {
			names = append(names, j.target)
		}
	}
	return names
}
