package unwind

import "github.com/sideband-perf/sideband/record"

// Walker steps through the code that a language's runtime has generated, which no file describes.
type Walker interface {
	// Step is called for each frame in memory that has no file. The chain ends in that frame's address.
	//
	// If the code is not the runtime's, it reports false, and frame pointers lead on. Otherwise it
	// appends the language's frames, innermost first. It then either calls [Frame.Return] and gives
	// the ending Unexamined, or says why the stack ends here.
	Step(chain []uint64, f Frame) (longer []uint64, ending Ending, ok bool)
}

// Frame is the registers of the frame that is being unwound, and the stack dump.
type Frame struct {
	// Called says that PC is a return address. If not, the thread was interrupted there.
	Called bool

	unwinder *Unwinder
}

// PC returns the address of the code.
func (f Frame) PC() uint64 { return f.unwinder.frame.values[f.unwinder.arch.pc] }

// SP returns the stack pointer.
func (f Frame) SP() uint64 { return f.unwinder.frame.values[f.unwinder.arch.sp] }

// FP returns the register that frame pointers are kept in, if it is known.
func (f Frame) FP() (uint64, bool) { return f.unwinder.frame.get(f.unwinder.arch.fp) }

// Register returns a register by its DWARF number, if it is known.
func (f Frame) Register(number uint8) (uint64, bool) {
	return f.unwinder.frame.get(register(min(number, registerCount)))
}

// Load returns a word of the stack as it was at the sample, if the dump has it.
func (f Frame) Load(addr uint64) (uint64, bool) { return f.unwinder.frame.load(addr) }

// Dump returns the stack dump and its address.
func (f Frame) Dump() (addr uint64, dump []byte) {
	return f.unwinder.frame.base, f.unwinder.frame.stack
}

// Return moves to the caller, of whose registers only these are then known.
func (f Frame) Return(pc, sp, fp uint64) {
	u := f.unwinder
	u.frame.known = 0
	u.frame.roughSP = false
	u.frame.miss = 0
	u.frame.set(u.arch.pc, u.stripped(pc))
	u.frame.set(u.arch.sp, sp)
	u.frame.set(u.arch.fp, fp)
}

// walk offers a frame to the walker. If that gives Unclear after it missed the dump, the dump is why.
func (u *Unwinder) walk(chain []uint64, called bool, s *record.Sample) ([]uint64, Ending, bool) {
	chain, ending, ok := u.Walker.Step(chain, Frame{called, u})
	if !ok {
		u.frame.miss = 0
		return chain, Unexamined, false
	}
	if ending == Unclear {
		ending = u.explain(ending, &u.undescribed, s)
	}
	if ending == NoInformation {
		ending = RuntimeUnread
	}
	return chain, ending, true
}

// StackPointers returns the stack pointer of each native frame that Unwind last found, innermost first.
func (u *Unwinder) StackPointers() []uint64 { return u.pointers }
