package unwind

import (
	"debug/elf"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
)

// NewGeneratedTable returns the table of one function of a jitdump, given its .eh_frame,
// or nil if the machine cannot be unwound. Its offsets are the addresses of the code.
func NewGeneratedTable(m elf.Machine, code Extent, ehFrame []byte) *Table {
	// The format has the section follow the code, at the next multiple of 8 bytes.
	section := Section{Data: ehFrame, Addr: code.Start + (code.End-code.Start+7)&^7}
	// Not every JIT keeps to that, but a single description can only be of this function.
	if functions := Functions(m, section, Section{}); len(functions) == 1 && functions[0].End-functions[0].Start >= code.End-code.Start {
		section.Addr += code.Start - functions[0].Start
	}
	return NewTable(Binary{Machine: m, Frames: section})
}

// leaveGenerated moves to the caller of generated code, if more is known of that code than its frame pointer.
func (u *Unwinder) leaveGenerated(space *machine.Space, called bool) bool {
	pc := u.frame.values[u.arch.pc]
	if called {
		pc--
	}
	m := space.Mapping(pc)
	if m == nil || m.Object.Kind != machine.Anonymous {
		return false
	}
	if u.leaveTrampoline(space, m) {
		return true
	}
	if u.Generated == nil || m.Object.Dump() == nil {
		return false
	}
	t := u.Generated(m.Object, pc)
	if t == resumed {
		return u.leaveResumed(space)
	}
	if t == nil || t.arch.pc != u.arch.pc {
		return false
	}
	r := t.rule(place{pc, called})
	if r.kind != described {
		return false
	}
	u.last = r
	// If the caller lies beyond the dump, a frame pointer would only lead past it.
	if u.follow(r, called) != Unexamined {
		u.frame.known &^= 1 << u.arch.fp
		return false
	}
	return true
}

var resumed = new(Table)

// Resumed stands for the table of a method that .NET has compiled anew while one of its loops ran
// (on-stack replacement). It is only for [Unwinder.Generated] to return.
func Resumed() *Table { return resumed }

// leaveResumed steps out of such a method on amd64. It goes on in the frame of its first compilation, below
// which it makes a record with the caller's frame pointer and an address in that first compilation. So frame
// pointers show it twice, and skip its caller. The true record is the next with the same frame pointer.
func (u *Unwinder) leaveResumed(space *machine.Space) bool {
	f := &u.frame
	fp, ok := f.get(amd64FP)
	if !ok || u.arch.link || f.narrow {
		return false
	}
	const recordSize = 16 // and its alignment
	callerFP, ok := f.load(fp)
	for at := fp + recordSize; ok && at < callerFP; at += recordSize {
		saved, _ := f.load(at)
		var pc uint64
		pc, ok = f.load(at + 8)
		if ok && saved == callerFP && space.Mapping(pc) != nil {
			Frame{unwinder: u}.Return(pc, at+recordSize, callerFP)
			return true
		}
	}
	if !ok { // The true record lies beyond the dump.
		f.known &^= 1 << amd64FP
	}
	return false // In its first and last instructions, the frame pointer is at the true record.
}

// trampolineArena is how much memory CPython maps for its trampolines at a time.
const trampolineArena = 64 << 10

// leaveTrampoline steps out of the code that CPython puts between two calls of its interpreter,
// under -X perf or -X perf_jit. Before 3.14 that has no frame pointer on amd64, and its jitdump
// comes too late to unwind by. It pushes one word, so the stack's alignment tells whether it has.
func (u *Unwinder) leaveTrampoline(space *machine.Space, m *machine.Mapping) bool {
	f := &u.frame
	if u.arch.link || f.narrow || (m.End-m.Start)%trampolineArena != 0 {
		return false
	}
	sp := f.values[amd64SP]
	if fp, ok := f.get(amd64FP); ok && fp == sp { // It has made a frame.
		return false
	}
	slot := sp | 8
	missed := f.miss
	pc, ok := f.load(slot)
	f.miss = missed // This is only a guess, so it must not explain why a stack ends.
	if caller, _ := space.Find(pc); !ok || caller == nil || !isPython(caller) {
		return false
	}
	f.set(amd64SP, slot+8)
	f.set(amd64PC, pc)
	return true
}

func isPython(o *machine.Object) bool {
	return o.Kind == machine.File && strings.HasPrefix(strings.TrimPrefix(o.Name, "lib"), "python")
}
