package hotspot

import "strings"

// Registers are those that lead from a frame to its caller's.
type Registers struct {
	PC, SP, FP uint64
	// The interpreter and its adapters use these too. Each is 0 if it is unknown.
	AX, BX, R13 uint64
	// Called is whether PC is a return address, and not the instruction that was interrupted.
	Called bool
}

// A Stack is a copy of the top of a thread's stack.
type Stack struct {
	Base  uint64 // the address of the first byte
	Bytes []byte
	When  Period
	// IsNative reports whether an address is in the code of a binary.
	IsNative func(pc uint64) bool
}

// An Outcome says whether a frame's caller was found.
type Outcome uint8

// The outcomes.
const (
	Found      Outcome = iota
	BeyondDump         // the caller's frame is not in the copy of the stack
	Unreadable         // the frame's code has gone, or the frame could not be made out
	Suspended          // the callers are a virtual thread's, and are kept in the Java heap
)

// A Step is the result of [VM.Step].
type Step struct {
	Frames  []Frame // innermost first; none for the stub through which the JVM calls Java
	Outcome Outcome
	Caller  Registers // if it was Found
	Missing uint64    // the address that was wanted, if the outcome is BeyondDump
}

// Step appends to frames the methods of one frame in generated code, and finds its caller.
func (vm *VM) Step(frames []Frame, regs Registers, stack Stack) Step {
	vm.mu.Lock()
	defer vm.mu.Unlock()
	if vm.held > maxHeld {
		vm.forget()
	}
	vm.code.update(stack.When.To)
	vm.classes.update(stack.When.To)
	w := walker{vm: vm, stack: stack, Step: Step{Frames: frames}}
	caller, ok := w.step(regs)
	switch {
	case ok:
		w.Caller = caller
	case w.Outcome == Suspended:
	case w.Missing != 0:
		w.Outcome = BeyondDump
	default:
		w.Outcome = Unreadable
	}
	return w.Step
}

type walker struct {
	Step
	vm    *VM
	stack Stack
}

// nearby is how far above a dump an address is taken to be on the same stack.
const nearby = 16 << 10

func (w *walker) load(addr uint64) (uint64, bool) {
	at := addr - w.stack.Base
	if block(w.stack.Bytes).has(at, 8) {
		return block(w.stack.Bytes).u64(at), true
	}
	if at < uint64(len(w.stack.Bytes))+nearby {
		w.Missing = addr
	}
	return 0, false
}

// pop returns the caller of a frame that has a shape.
func (w *walker) pop(regs Registers, s shape) (caller Registers, ok bool) {
	slot := regs.SP + s.depth
	if s.framed {
		if regs.FP < regs.SP || regs.FP%8 != 0 {
			return caller, false
		}
		slot = regs.FP + 8 + s.depth
	}
	caller = Registers{SP: slot + 8, FP: regs.FP, Called: true}
	caller.PC, ok = w.load(slot)
	if ok && s.framed {
		caller.FP, ok = w.load(regs.FP)
	} else if ok && s.savedFP {
		caller.FP, ok = w.load(slot - 8)
	}
	return caller, ok
}

func (w *walker) isInterpreted(pc uint64) bool { return pc-w.vm.interpreter < w.vm.interpreted }

// step names a frame, and returns its caller's.
func (w *walker) step(regs Registers) (caller Registers, ok bool) {
	if regs.PC == w.vm.callStubReturn {
		return w.pop(regs, framed)
	}
	if w.isInterpreted(regs.PC) {
		return w.stepInterpreted(regs)
	}
	b, key, certain := w.compiled(regs)
	if b == nil {
		w.addUnknown()
		return caller, false
	}
	if regs.Called && w.isReturnBarrier(b) {
		w.Outcome = Suspended
		return caller, false
	}
	if certain {
		w.Frames = w.vm.name(w.Frames, b, key, w.stack.When)
	} else {
		w.addUnknown()
	}
	return w.callerOf(b, key, regs, lookAhead)
}

// isReturnBarrier reports whether a blob that Java code returns into has the stub
// that brings back more of a virtual thread's frames.
func (w *walker) isReturnBarrier(b *blob) bool {
	return !b.isMethod() && strings.Contains(strings.ToLower(b.name), "continuation")
}

func (w *walker) addUnknown() { w.Frames = append(w.Frames, Frame{}) }

// compiled finds the blob of a frame, and the address in it.
func (w *walker) compiled(regs Registers) (b *blob, key siteKey, certain bool) {
	key = siteKey{regs.PC, regs.Called}
	b, certain = w.vm.blob(regs.PC, w.stack.When)
	if b == nil || !regs.Called || regs.PC != b.deoptHandlers[0] && regs.PC != b.deoptHandlers[1] {
		return b, key, certain
	}
	original, ok := w.load(regs.SP + b.originalPC)
	if !ok || !b.holds(original) {
		return nil, key, false
	}
	return b, siteKey{original, true}, certain
}

// lookAhead is how many callers must make sense, before one of several ways to step is taken.
// A stack is littered with old return addresses, so one is not enough.
const lookAhead = 3

func (w *walker) callerOf(b *blob, key siteKey, regs Registers, depth int) (caller Registers, ok bool) {
	shapes := w.vm.site(b, key.pc, key.called).shapes
	if len(shapes) == 1 && key.called && depth == lookAhead {
		depth = 1
	}
	if strings.Contains(b.name, "adapter") {
		if caller, ok = w.callerOfAdapter(regs); ok {
			return caller, true
		}
	}
	if b.name == "flush_icache_stub" { // Only native code calls it, and it makes no frame.
		caller, ok = w.pop(regs, frameless)
		return caller, ok && w.stack.IsNative(caller.PC)
	}
	if !key.called && strings.HasPrefix(b.name, "StubRoutines") && w.isFramedStub(b, regs) {
		return w.pop(regs, framed)
	}
	for _, s := range shapes {
		if s.framed && !b.isMethod() && w.isOthersFrame(regs) {
			continue
		}
		caller, ok = w.pop(regs, s)
		if ok && w.isCaller(caller, depth) && (!b.isMethod() || w.canCallJava(caller)) {
			return caller, true
		}
		if !ok && w.Missing != 0 && b.isMethod() {
			return caller, false // A less likely shape could only be wrong.
		}
	}
	// Native code calls some stubs, and they keep a frame pointer.
	if !b.isMethod() && w.Missing == 0 && !w.isOthersFrame(regs) {
		caller, ok = w.pop(regs, framed)
		return caller, ok && !w.vm.Holds(caller.PC) && w.stack.IsNative(caller.PC)
	}
	return caller, false
}

// isFramedStub reports whether rbp leads to a method's call of one of a blob's stubs.
// The top of the stack is then the stub's scratch space, whatever it seems to hold.
func (w *walker) isFramedStub(stubs *blob, regs Registers) bool {
	missing := w.Missing
	caller, ok := w.pop(regs, framed)
	w.Missing = missing
	if !ok || !w.vm.Holds(caller.PC) || w.isInterpreted(caller.PC) {
		return false
	}
	b, _ := w.vm.blob(caller.PC, w.stack.When)
	return b != nil && b.isMethod() && stubs.holds(w.vm.callee(b, caller.PC)) && w.isCaller(caller, lookAhead)
}

// isOthersFrame reports whether rbp is left from an interpreted method or the call stub. Compiled code
// and stubs need not change it, and to follow it would leave out all the frames between.
func (w *walker) isOthersFrame(regs Registers) bool {
	stack, at := block(w.stack.Bytes), regs.FP-w.stack.Base
	if regs.FP < regs.SP || !stack.has(at, 8) {
		return false
	}
	size := regs.FP - regs.SP
	if size >= fixedPart && stack.u64(at-senderSPSlot)-regs.FP < maxVariables {
		m, _ := w.vm.method(stack.u64(at-methodSlot), w.stack.When)
		if m != nil && stack.u64(at-bytecodeSlot)-m.code <= m.codeSize {
			return true
		}
	}
	const callStubFrame = 256 // with a dozen arguments
	for below := uint64(8); below <= min(size, callStubFrame); below += 8 {
		if stack.u64(at-below) == w.vm.callStubReturn {
			return true
		}
	}
	return false
}

// canCallJava reports whether a method may return to a frame. Stubs call the JVM, and old addresses in them stay on the stack.
func (w *walker) canCallJava(regs Registers) bool {
	if regs.PC == w.vm.callStubReturn || w.isInterpreted(regs.PC) {
		return true
	}
	b, _ := w.vm.blob(regs.PC, w.stack.When)
	return b == nil || b.isMethod() || w.isReturnBarrier(b) || strings.Contains(strings.ToLower(b.name), "upcall")
}

// isCaller reports whether a frame, and those above it to a depth, are such as a call leaves.
func (w *walker) isCaller(regs Registers, depth int) bool {
	missing := w.Missing
	defer func() { w.Missing = missing }()
	w.Missing = 0
	var caller Registers
	var ok bool
	switch {
	case regs.PC == w.vm.callStubReturn:
		return regs.FP >= regs.SP && regs.FP-regs.SP < nearby
	case w.isInterpreted(regs.PC):
		var f interpretedFrame
		if f, ok = w.interpreted(regs); !ok || !f.isCalling(regs.SP) {
			return w.Missing != 0
		}
		caller = f.caller
		return depth <= 1 || w.isCaller(caller, depth-1)
	case !w.vm.Holds(regs.PC):
		return false
	}
	b, key, _ := w.compiled(regs)
	switch {
	case b == nil:
		return depth == 1 // Its code may have gone. The walk ends there, with a frame that has no name.
	case w.isReturnBarrier(b):
		return true
	case len(w.vm.site(b, key.pc, true).shapes) == 0:
		return false
	case depth <= 1:
		return true
	}
	_, ok = w.callerOf(b, key, regs, depth-1)
	return ok || w.Missing != 0
}
