// Package unwind turns a sample's registers and stack dump into a call chain, by the
// call frame information of the binaries, Go's tables and frame pointers. It does no
// I/O and knows no symbols.
//
// It reads call frame information itself, since the standard library does not, and a profiler needs two
// things of such a reader. It must be fast: this one decodes only the functions that samples hit,
// in place, and keeps each rule. And it must never panic, whatever a binary holds.
package unwind

import (
	"debug/elf"
	"encoding/binary"
	"math/bits"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// maxFrames is more than any dump holds. It ends a chain that damaged rules lead in a circle.
const maxFrames = 1<<16/8 + 1

// Unwinder unwinds the samples of one machine. It is not safe for concurrent use.
type Unwinder struct {
	// Walker, if set, is offered the frames of generated code. It may change between samples.
	Walker Walker
	// Generated, if set, returns the table that a process's jitdump gives for an address, or nil.
	Generated func(code *machine.Object, addr uint64) *Table

	arch   *architecture // of the sample at hand
	native architecture
	compat *architecture // of 32-bit programs; nil if they cannot be unwound
	tables func(*machine.Object) *Table
	frame  frame
	hasFP  bool // the sample has the frame pointer, and so is not a look at a blocked thread

	// Unwind leaves these for Extend.
	firstFP  uint64 // the sampled frame pointer
	firstCFA uint64 // the end of the first frame that takes room
	last     *rule  // the rule of the last frame
	walked   bool   // the walker took that frame

	pointers []uint64 // the stack pointer of each frame
	root     Root

	// Most addresses repeat, so a cache spares them all searching. Each set has the newer entry first.
	recent     [1 << recentBits][2]recentRule
	prefetched uint64 // keeps the compiler from dropping the loads

	undescribed, unreadable, unmapped rule
}

const recentBits = 13

type recentRule struct {
	addr, context uint64
	rule          *rule
}

// New returns an unwinder, or nil if the machine is not amd64 or arm64. The function
// tables returns the table of a file, or nil if that is missing.
func New(m elf.Machine, tables func(*machine.Object) *Table) *Unwinder {
	arch, ok := architectureOf(m)
	if !ok {
		return nil
	}
	u := &Unwinder{
		native: arch, tables: tables,
		undescribed: rule{kind: undescribed}, unreadable: rule{kind: unreadable}, unmapped: rule{kind: unmapped},
	}
	u.arch = &u.native
	if m == elf.EM_X86_64 {
		compat, _ := architectureOf(elf.EM_386)
		u.compat = &compat
	}
	return u
}

// A frame is the registers of one function, and the dump that they point into.
type frame struct {
	values [registerCount + 1]uint64
	known  uint64 // a bit for each register

	narrow bool // words have 32 bits
	stack  []byte
	base   uint64 // the address of the dump
	miss   uint64 // the last address that was wanted and is not in the dump

	// An arm64 frame record does not say where its frame ends, so the stack pointer
	// of the caller is only known to be no less than this one.
	roughSP bool
}

func (f *frame) get(r register) (uint64, bool) { return f.values[r], f.known>>r&1 != 0 }

func (f *frame) set(r register, value uint64) {
	f.values[r] = value
	f.known |= 1 << r
}

func (f *frame) load(addr uint64) (uint64, bool) {
	switch at := addr - f.base; {
	case at >= uint64(len(f.stack)):
	case !f.narrow && len(f.stack[at:]) >= 8:
		return binary.LittleEndian.Uint64(f.stack[at:]), true
	case f.narrow && len(f.stack[at:]) >= 4:
		return uint64(binary.LittleEndian.Uint32(f.stack[at:])), true
	}
	f.miss = addr
	return 0, false
}

func (f *frame) value(s *source, cfa uint64) (uint64, bool) {
	switch s.method {
	case atCFA:
		return f.load(cfa + uint64(s.offset))
	case isCFA:
		return cfa + uint64(s.offset), true
	case isRegister:
		value, ok := f.get(s.from)
		return value + uint64(s.offset), ok
	case isExpression:
		return f.evaluate(s.expression, cfa)
	case atExpression:
		if addr, ok := f.evaluate(s.expression, cfa); ok {
			return f.load(addr)
		}
	case unchanged, undefined:
	}
	return 0, false
}

// pop is a faster [Unwinder.follow] for a plain rule. It does nothing unless the whole frame is in the dump.
func (f *frame) pop(r *rule) bool {
	from, ok := f.get(r.cfa.from)
	cfa := from + uint64(r.cfa.offset)
	end := cfa - f.base
	if !ok || cfa <= f.values[amd64SP] || end > uint64(len(f.stack)) || end < r.depth {
		return false
	}
	f.values[amd64SP] = cfa
	for i := range r.restores {
		s := &r.restores[i]
		f.set(s.to, binary.LittleEndian.Uint64(f.stack[end+uint64(s.offset):]))
	}
	f.values[amd64PC] = binary.LittleEndian.Uint64(f.stack[end-8:])
	f.known |= 1 << amd64SP
	return true
}

func (u *Unwinder) slot(pc, context uint64) *[2]recentRule {
	return &u.recent[(pc^context<<40)*0x9e3779b97f4a7c15>>(64-recentBits)]
}

// prefetch loads the slots of the return addresses that the kernel found by frame pointers. The
// CPU can wait for all of those at once, whereas unwinding needs each to find the next.
func (u *Unwinder) prefetch(space *machine.Space, walked []uint64) {
	context := space.Version()<<1 | 1
	var sum uint64
	for _, pc := range walked {
		set := u.slot(pc-1, context)
		sum += set[0].addr + set[1].context
	}
	u.prefetched = sum
}

func (u *Unwinder) rule(space *machine.Space, pc uint64, called bool) *rule {
	context := space.Version() << 1
	if called {
		pc--
		context |= 1
	}
	recent := u.slot(pc, context)
	for i := range recent {
		if e := &recent[i]; e.addr == pc && e.context == context && e.rule != nil {
			return e.rule
		}
	}
	r := &u.unreadable
	switch o, offset := space.Find(pc); {
	case o == nil:
		r = &u.unmapped
	case o.Kind != machine.File:
		r = &u.undescribed
	default:
		if t := u.tables(o); t != nil && t.arch.pc == u.arch.pc {
			r = t.rule(place{offset, called})
		}
	}
	recent[0], recent[1] = recentRule{pc, context, r}, recent[0]
	return r
}

// ABI32 marks the registers of a 32-bit program.
const ABI32 = 1

// start loads the sample's registers, which are those of mask, and its dump.
func (u *Unwinder) start(s *record.Sample, mask uint64) {
	u.arch = &u.native
	if s.UserRegs.ABI == ABI32 && u.compat != nil {
		u.arch = u.compat
	}
	f := &u.frame
	f.narrow = u.arch.word == 4
	f.known = 0
	f.roughSP = false
	for _, value := range s.UserRegs.Values {
		if number := bits.TrailingZeros64(mask); number < len(u.arch.sampled) {
			f.set(u.arch.sampled[number], value)
		}
		mask &= mask - 1
	}
	f.known &^= 1 << registerCount
	f.stack = s.UserStack
	f.base = f.values[u.arch.sp]
	u.firstFP, u.hasFP = f.get(u.arch.fp)
	u.firstCFA = 0
	u.root = Root{}
	u.pointers = append(u.pointers[:0], f.base)
}

// Unwind appends the user part of a sample's call chain, of at most limit frames, to
// chain. The sample's registers are those of mask. As in the kernel's chains, a context
// marker stands before each address that is not a return address.
func (u *Unwinder) Unwind(
	chain []uint64, space *machine.Space, s *record.Sample, mask uint64, limit int,
) ([]uint64, Ending) {
	u.start(s, mask)
	f := &u.frame
	pc, ok := f.get(u.arch.pc)
	if !ok {
		return chain, Unexamined // a kernel thread
	}
	chain = append(chain, record.ContextUser, pc)
	if _, ok := f.get(u.arch.sp); !ok || s.UserRegs.ABI == ABI32 && !f.narrow {
		return chain, NoInformation
	}
	u.prefetch(space, s.Callchain[UserPart(s.Callchain):])
	r := u.rule(space, pc, false)
	if u.isNewThread(r) {
		return chain, Whole
	}
	called := false
	for frames := 1; r.kind != outermost; frames++ {
		if frames >= min(limit, maxFrames) {
			return chain, TooDeep
		}
		f.miss = 0
		u.last = r
		if r.plain && f.pop(r) {
			u.walked = false
		} else {
			var ending Ending
			if chain, ending = u.leave(chain, space, r, called, s); ending != Unexamined {
				return chain, ending
			}
		}
		if u.firstCFA <= f.base {
			u.firstCFA = f.values[u.arch.sp]
		}
		pc = f.values[u.arch.pc]
		called = !r.interrupted
		if pc == 0 && r.kind == described {
			break // how some thread libraries mark the first frame
		}
		caller := u.rule(space, pc, called)
		if caller.kind == unmapped && u.walked {
			return chain, RuntimeUnread
		}
		if caller.kind == unmapped {
			return chain, u.explain(Unclear, r, s)
		}
		r = caller
		if !called || r.trampoline {
			chain = append(chain, record.ContextUser)
		}
		chain = append(chain, pc)
		u.pointers = append(u.pointers, f.values[u.arch.sp])
		if r.kind == outermost && !r.fiber {
			u.noteRoot()
		}
	}
	return chain, Whole
}

// leave moves to the caller's frame and returns Unexamined, or else why the chain ends.
func (u *Unwinder) leave(
	chain []uint64, space *machine.Space, r *rule, called bool, s *record.Sample,
) ([]uint64, Ending) {
	var ending Ending
	if u.Walker != nil && r == &u.undescribed {
		chain, ending, u.walked = u.walk(chain, called, s)
		if u.walked {
			return chain, ending
		}
	}
	u.walked = false
	switch ending = u.step(space, r, called); {
	case ending == Unexamined:
		return chain, ending
	case u.lacksRegister(r):
		return chain, NoRegister
	}
	return chain, u.explain(ending, r, s)
}

// lacksRegister reports whether a step failed for want of a register that was not sampled.
func (u *Unwinder) lacksRegister(r *rule) bool {
	f := &u.frame
	if u.hasFP || len(f.stack) == 0 {
		return false
	}
	if r.kind == undescribed {
		_, found := f.get(u.arch.fp)
		return !found
	}
	return r.kind == described && f.miss == 0 // It wanted no memory.
}

// nearby is how far above a dump an address is taken to be on the same stack.
const nearby = 1 << 20

// explain refines the reason why the frame with a rule has no caller.
func (u *Unwinder) explain(ending Ending, r *rule, s *record.Sample) Ending {
	f := &u.frame
	beyond := f.miss != 0 && f.miss-f.base < nearby
	switch {
	case r.kind == unreadable:
		return NoFile
	case r.kind == switching:
		return OtherStack
	case len(f.stack) == 0:
		return NoDump
	case beyond && uint64(len(f.stack)) == s.UserStackSize:
		return DumpTooSmall
	case r.kind == undescribed:
		return NoInformation
	case beyond:
		return NoDump // the copy stopped at a page that was not in memory
	case r.kind == described && f.miss != 0:
		return OtherStack
	}
	return ending
}

// step moves to the caller's frame and returns Unexamined, or else why it cannot.
func (u *Unwinder) step(space *machine.Space, r *rule, called bool) Ending {
	f := &u.frame
	switch {
	case r.kind == described:
		return u.follow(r, called)
	case r.kind == switching:
		return OtherStack
	case r == &u.undescribed && u.leaveGenerated(space, called):
		return Unexamined
	case u.arch.link && !called && u.returnByLink(space):
		return Unexamined
	}
	fp, ok := f.get(u.arch.fp)
	if !ok || fp%u.arch.word != 0 || fp < f.values[u.arch.sp] {
		return Unclear
	}
	callerFP, hasFP := f.load(fp)
	pc, hasPC := f.load(fp + u.arch.word)
	if !hasFP || !hasPC {
		return Unclear
	}
	// The function may have saved any other register, and nothing says where.
	f.known = 0
	f.roughSP = u.arch.link
	f.set(u.arch.fp, callerFP)
	f.set(u.arch.sp, fp+2*u.arch.word)
	f.set(u.arch.pc, u.stripped(pc))
	return Unexamined
}

// returnByLink steps out of an undescribed arm64 function that has made no frame, as
// those of the vDSO. Had it made a call, the link register would point into its own file.
func (u *Unwinder) returnByLink(space *machine.Space) bool {
	f := &u.frame
	link, ok := f.get(arm64LR)
	link = u.stripped(link)
	inFrame, _ := f.load(f.values[arm64FP] + 8)
	own, _ := space.Find(f.values[arm64PC])
	if caller, _ := space.Find(link); !ok || caller == nil || caller == own || link == u.stripped(inFrame) {
		return false
	}
	f.values[arm64PC] = link
	f.roughSP = true
	f.known &^= 1 << arm64LR
	return true
}

// stripped removes a pointer authentication code. Programs get 48 bits of addresses unless they ask for more.
func (u *Unwinder) stripped(pc uint64) uint64 {
	if u.arch.link {
		return pc & (1<<48 - 1)
	}
	return pc
}

func (u *Unwinder) cfa(r *rule) (uint64, bool) {
	f := &u.frame
	if !f.roughSP || r.cfa.method == isRegister && r.cfa.from != arm64SP {
		return f.value(&r.cfa, 0)
	}
	if offset, ok := r.slot(arm64FP); ok && !r.frameless && !r.trampoline {
		fp, ok := f.get(arm64FP)
		return fp - uint64(offset), ok
	}
	return f.value(&r.cfa, 0)
}

// follow applies a rule.
func (u *Unwinder) follow(r *rule, called bool) Ending {
	f := &u.frame
	sp := f.values[u.arch.sp]
	cfa, ok := u.cfa(r)
	if !ok {
		return Unclear
	}
	pc, ok := f.value(&r.pc, cfa)
	// Every frame that made a call takes room, and only a signal changes stacks.
	if !ok || !r.trampoline && (cfa < sp || cfa == sp && called) {
		return Unclear
	}
	var values [registerCount]uint64
	known := f.known
	for i := range r.restores {
		s := &r.restores[i]
		switch values[i], ok = f.value(&s.source, cfa); {
		case ok:
			known |= 1 << s.to
		case !called && !u.arch.link && s.method == atCFA && cfa+uint64(s.offset) < sp:
			values[i] = f.values[s.to] // popped already, which compilers do not note
		default:
			known &^= 1 << s.to
		}
	}
	f.values[u.arch.sp] = cfa
	for i := range r.restores {
		if to := r.restores[i].to; known>>to&1 != 0 {
			f.values[to] = values[i]
		}
	}
	if r.signed {
		pc = u.stripped(pc)
	}
	f.values[u.arch.pc] = pc
	f.known = known | 1<<u.arch.sp
	f.roughSP = false
	f.miss = 0
	return Unexamined
}
