package hotspot

import "slices"

// Where an interpreted frame keeps things, in bytes below rbp.
const (
	senderSPSlot = 8
	lastSPSlot   = 16 // the stack pointer at its call of a method, or 0 if it is in none
	methodSlot   = 24
	bytecodeSlot = 64
	fixedPart    = 72
)

// maxVariables is more bytes than a method's variables can take.
const maxVariables = 1 << 20

type interpretedFrame struct {
	method   *method // nil if it has gone
	certain  bool
	bytecode uint64 // the address of the instruction, as last saved
	lastSP   uint64
	caller   Registers
}

// isCalling reports whether the frame can be the caller of one that ends at sp.
// An adapter copies a compiled method's arguments to just below the caller's own.
func (f *interpretedFrame) isCalling(sp uint64) bool {
	const maxArguments = 256 * 8
	return f.lastSP == 0 || f.lastSP-sp+16 <= maxArguments+16
}

// interpreted reads the frame that rbp points at.
func (w *walker) interpreted(regs Registers) (f interpretedFrame, ok bool) {
	if regs.FP%8 != 0 || regs.FP < regs.SP || regs.FP-regs.SP < fixedPart {
		return f, false
	}
	if f.caller, ok = w.pop(regs, framed); !ok {
		return f, false
	}
	// The caller's frame lies higher than it seems: this method's variables are between.
	senderSP, _ := w.load(regs.FP - senderSPSlot)
	// A method handle has taken its own argument off, so that the frames may also overlap by a word.
	if senderSP-regs.FP > maxVariables {
		return f, false
	}
	f.caller.SP = senderSP
	f.bytecode, _ = w.load(regs.FP - bytecodeSlot)
	f.lastSP, _ = w.load(regs.FP - lastSPSlot)
	if int64(f.lastSP) < 0 { // JDK 25 has it in words from rbp.
		f.lastSP = regs.FP + 8*f.lastSP
	}
	if f.lastSP > regs.FP || !w.vm.Holds(f.caller.PC) {
		return f, false
	}
	addr, _ := w.load(regs.FP - methodSlot)
	f.method, f.certain = w.vm.method(addr, w.stack.When)
	return f, true
}

// restoreSP has the instructions with which the interpreter takes its stack back when a call has returned.
var restoreSP = []string{
	"\x48\x8b\x65\xf0", // mov rsp, [rbp-16]
	"\x48\x8b\x4d\xf0", // mov rcx, [rbp-16]
	"\x48\x8d\x64\xcd", // lea rsp, [rbp+8*rcx]
}

// isAt reports whether the code at an address begins in one of some ways, which have one length.
func (w *walker) isAt(pc uint64, starts ...string) bool {
	code := (&reader{memory: w.vm.memory}).block(pc, uint64(len(starts[0])))
	return slices.Contains(starts, string(code))
}

func (w *walker) stepInterpreted(regs Registers) (Registers, bool) {
	f, ok := w.interpreted(regs)
	// While a method is entered or left, rbp is its caller's, and may be that of a frame far above.
	if !regs.Called && (!ok || f.lastSP != 0 && f.lastSP > regs.SP+8 && !w.isAt(regs.PC, restoreSP...)) {
		missing := w.Missing
		if caller, ok := w.stepHalfMade(regs); ok {
			return caller, true
		}
		w.Missing = missing
		ok = false
	}
	switch {
	case !ok:
		if !regs.Called {
			w.Frames = append(w.Frames, stubFrame("interpreter"))
		}
		return f.caller, false
	case !f.certain:
		w.addUnknown()
	case f.lastSP == 0 && regs.R13-f.method.code < f.method.codeSize:
		w.Frames = append(w.Frames, f.method.frame(int32(regs.R13-f.method.code)))
	case f.bytecode-f.method.code < f.method.codeSize:
		w.Frames = append(w.Frames, f.method.frame(int32(f.bytecode-f.method.code)))
	default:
		w.Frames = append(w.Frames, f.method.frame(-1))
	}
	return f.caller, w.isCaller(f.caller, 1)
}

// stepHalfMade steps out of an interpreted frame that is being made or taken down.
func (w *walker) stepHalfMade(regs Registers) (Registers, bool) {
	caller, ok := w.callerBySenderSP(regs)
	if !ok {
		caller, ok = w.callerInPrologue(regs)
	}
	if ok {
		// On entry rbx has the method.
		if m, certain := w.vm.method(regs.BX, w.stack.When); certain {
			w.Frames = append(w.Frames, m.frame(0))
			return caller, true
		}
	} else {
		caller, ok = w.callerInEpilogue(regs)
	}
	if ok {
		w.Frames = append(w.Frames, stubFrame("interpreter"))
	}
	return caller, ok
}

// callerBySenderSP is for code that has not changed rbp. It has the caller's
// stack pointer in r13, and the return address in rax or on the stack. The register
// comes first: while it is in use, the top of the stack may be an old return address.
func (w *walker) callerBySenderSP(regs Registers) (Registers, bool) {
	top, _ := w.load(regs.SP)
	next, _ := w.load(regs.SP + 8)
	return w.firstCaller(regs.SP,
		Registers{PC: regs.AX, SP: regs.R13, FP: regs.FP},
		Registers{PC: top, SP: regs.R13, FP: regs.FP},
		Registers{PC: next, SP: regs.R13, FP: regs.FP},
	)
}

// callerOfAdapter steps out of the code that moves arguments between compiled code and the interpreter.
func (w *walker) callerOfAdapter(regs Registers) (Registers, bool) {
	// While it has the JVM redirect its caller's call, r13 points at the return address.
	pc := block(w.stack.Bytes).u64(regs.R13 - w.stack.Base)
	if regs.Called || pc != 0 && pc == regs.AX {
		return w.firstCaller(regs.SP, Registers{PC: pc, SP: regs.R13 + 8, FP: regs.FP})
	}
	// Until it has taken the return address of compiled code into rax, r13 may be left from a frame far above.
	if top, _ := w.load(regs.SP); !w.isInterpreted(top) && !w.vm.Holds(regs.AX) {
		if caller, ok := w.firstCaller(regs.SP, Registers{PC: top, SP: regs.SP + 8, FP: regs.FP}); ok {
			return caller, true
		}
	}
	const setSenderSP = "\x4c\x8b\xec" // mov r13, rsp
	if w.isAt(regs.PC, setSenderSP) {
		regs.R13 = regs.SP
	}
	return w.callerBySenderSP(regs)
}

// callerInPrologue is for a frame that rbp points at, and that lacks some of its fixed part.
func (w *walker) callerInPrologue(regs Registers) (Registers, bool) {
	caller, ok := w.pop(regs, framed)
	if !ok || regs.FP-regs.SP >= fixedPart {
		return caller, false
	}
	caller.SP = regs.R13
	if regs.SP < regs.FP {
		caller.SP, _ = w.load(regs.FP - senderSPSlot)
	}
	return w.firstCaller(regs.SP, caller)
}

// callerInEpilogue is for code that has given the caller its rbp back. It has
// the caller's stack pointer in rbx, and moves the return address to r13.
func (w *walker) callerInEpilogue(regs Registers) (Registers, bool) {
	top, _ := w.load(regs.SP)
	return w.firstCaller(regs.SP,
		Registers{PC: regs.R13, SP: regs.BX, FP: regs.FP},
		Registers{PC: top, SP: regs.BX, FP: regs.FP},
	)
}

// firstCaller returns the first of some guesses that makes sense as the caller of a frame at sp.
func (w *walker) firstCaller(sp uint64, guesses ...Registers) (Registers, bool) {
	for _, caller := range guesses {
		caller.Called = true
		if caller.SP-sp < nearby && w.isCaller(caller, lookAhead) && w.canCallJava(caller) {
			return caller, true
		}
	}
	return Registers{}, false
}
