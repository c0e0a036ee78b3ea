package unwind

import "debug/elf"

// A register is numbered as DWARF does, but for arm64's program counter.
type register uint8

const (
	amd64FP register = 6
	amd64SP register = 7
	amd64PC register = 16

	i386SP register = 4
	i386FP register = 5
	i386PC register = 8

	arm64FP register = 29
	arm64LR register = 30
	arm64SP register = 31
	arm64PC register = 32

	registerCount = 33
)

// An architecture names the registers that unwinding relies on.
type architecture struct {
	fp, sp, pc register
	word       uint64     // the bytes of an address
	link       bool       // calls leave the return address in a register
	sampled    []register // by perf's number; registerCount for those that DWARF lacks
}

func architectureOf(machine elf.Machine) (architecture, bool) {
	const no = registerCount
	switch machine {
	case elf.EM_X86_64:
		return architecture{fp: amd64FP, sp: amd64SP, pc: amd64PC, word: 8, sampled: []register{
			0, 3, 2, 1, 4, 5, amd64FP, amd64SP, amd64PC, no, no, no, no, no, no, no, 8, 9, 10, 11, 12, 13, 14, 15,
		}}, true
	case elf.EM_386:
		sampled := []register{0, 3, 1, 2, 6, 7, i386FP, i386SP, i386PC}
		return architecture{fp: i386FP, sp: i386SP, pc: i386PC, word: 4, sampled: sampled}, true
	case elf.EM_AARCH64:
		a := architecture{fp: arm64FP, sp: arm64SP, pc: arm64PC, word: 8, link: true}
		for r := range register(registerCount) {
			a.sampled = append(a.sampled, r)
		}
		return a, true
	}
	return architecture{}, false
}

// SampledRegisters returns the registers that samples must carry to be unwound, as a
// mask for the attr. It is perf's, and 0 for a machine that cannot be unwound.
func SampledRegisters(machine elf.Machine) (mask uint64) {
	switch machine {
	case elf.EM_X86_64:
		return 0xff0fff
	case elf.EM_AARCH64:
		return 1<<registerCount - 1
	}
	return 0
}

// A method is a way to find a value of the caller's. The CFA is the caller's stack pointer.
type method uint8

const (
	unchanged    method = iota
	undefined           // it is lost
	atCFA               // in memory at the CFA plus offset
	isCFA               // the CFA plus offset
	isRegister          // the register from, plus offset
	atExpression        // in memory, where the expression says
	isExpression
)

type source struct {
	expression []byte
	offset     int64
	method     method
	from       register
}

type restore struct {
	source
	to register
}

// A kind says what is known of the code at an address.
type kind uint8

const (
	described   kind = iota // the rule's other fields lead to the caller
	undescribed             // the file has no rule for it, or there is no file
	unreadable              // its file is missing
	unmapped
	outermost // it has no caller
	switching // Go's runtime moves to another stack here
)

// A rule leads from the frame of the code at one address to its caller's.
type rule struct {
	kind        kind
	interrupted bool // the caller did not call: its address is that of the next instruction to run
	trampoline  bool // a signal handler returns here, though no call came before
	signed      bool // the return address carries a pointer authentication code
	framed      bool // the frame pointer is known to point at this frame
	frameless   bool // it is known not to
	fiber       bool // it is the first frame of a stack that may lie within another
	plain       bool // it has a shape
	cfa, pc     source
	restores    []restore
	depth       uint64 // how far below the CFA a plain rule reads
	cloning     bool   // it holds only in the thread that called clone
}

func fromRegister(r register, offset int64) source {
	return source{method: isRegister, from: r, offset: offset}
}

func saved(offset int64) source { return source{method: atCFA, offset: offset} }

// slot returns where, from the CFA, a register was saved.
func (r *rule) slot(of register) (offset int64, ok bool) {
	for i := range r.restores {
		if s := &r.restores[i]; s.to == of {
			return s.offset, s.method == atCFA
		}
	}
	return 0, false
}

// A shape is all of a plain rule, which is the rule of an ordinary frame on amd64: the CFA
// counts from a register, the return address is just below it, and registers were pushed.
type shape struct {
	offset            int64
	from              register
	framed, frameless bool
	slots             [amd64PC]uint8 // by register: how many words below the CFA it is, or 0
}

func (r *rule) shape(arch *architecture) (s shape, ok bool) {
	if arch.pc != amd64PC || r.kind != described || r.interrupted || r.trampoline || r.cloning ||
		r.cfa.method != isRegister || r.pc.method != atCFA || r.pc.offset != -8 {
		return s, false
	}
	s = shape{offset: r.cfa.offset, from: r.cfa.from, framed: r.framed, frameless: r.frameless}
	for i := range r.restores {
		saved := &r.restores[i]
		words := uint8(-saved.offset / 8)
		if saved.method != atCFA || saved.to >= amd64PC || words == 0 || saved.offset != -8*int64(words) {
			return s, false
		}
		s.slots[saved.to] = words
	}
	return s, true
}
