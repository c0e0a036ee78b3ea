package unwind

import (
	"debug/elf"
	"math/bits"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// LinkRegister returns the mask of the register in which a machine's calls leave their return address, or 0.
func LinkRegister(machine elf.Machine) (mask uint64) {
	if machine == elf.EM_AARCH64 {
		return 1 << arm64LR
	}
	return 0
}

// inLink reports whether the return address is still, or again, in the link register.
func (r *rule) inLink() bool {
	return r.kind == described && r.pc.method == isRegister && r.pc.from == arm64LR
}

// AddCaller completes a chain that the kernel made from frame pointers. That lacks the caller
// of a function that has made no frame, which is in the link register. It may change chain.
func (u *Unwinder) AddCaller(chain []uint64, space *machine.Space, s *record.Sample, mask uint64) []uint64 {
	u.start(s, mask)
	link, ok := u.frame.get(arm64LR)
	at := UserPart(chain) + 2
	if !ok || !u.arch.link || s.UserRegs.ABI == ABI32 || at > len(chain) || chain[at-2] != record.ContextUser {
		return chain
	}
	link = u.stripped(link)
	pc := chain[at-1]
	own, _ := space.Find(pc)
	caller, _ := space.Find(link)
	r := u.rule(space, pc, false)
	// Had a function that nothing describes made a call, the register would point into its own file.
	listed := at < len(chain) && chain[at] == link
	fromOutside := (r.kind == undescribed || r.kind == unreadable) && caller != own && !listed
	if caller == nil || !r.inLink() && !fromOutside {
		return chain
	}
	return slices.Insert(chain, at, link)
}

// StackPointer returns that of a sample, whose registers are those of mask.
func StackPointer(machine elf.Machine, s *record.Sample, mask uint64) (uint64, bool) {
	number := 7 // perf's, on x86
	if machine == elf.EM_AARCH64 {
		number = int(arm64SP)
	}
	i := bits.OnesCount64(mask & (1<<number - 1))
	if mask>>number&1 == 0 || i >= len(s.UserRegs.Values) {
		return 0, false
	}
	return s.UserRegs.Values[i], true
}
