package hotspot

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/disasm"
)

type siteKey struct {
	pc     uint64
	called bool // pc is a return address
}

// A site is what is known of one address in a blob.
type site struct {
	frames []Frame // nil until all have been named
	shapes []shape // how the frame may lie on the stack, the likeliest first; none if no call returns here
	callee uint64  // what the call before it goes to; 0 until that is needed
}

// A shape says where a frame ends.
type shape struct {
	depth   uint64 // how far above the stack pointer the return address is
	savedFP bool   // the caller's rbp lies below that, and is not still in the register
	framed  bool   // rbp points at the caller's rbp, and depth counts from just above that
}

var (
	frameless = shape{}
	pushedFP  = shape{depth: 8, savedFP: true}
	framed    = shape{framed: true}
)

func (vm *VM) site(b *blob, pc uint64, called bool) *site {
	key := siteKey{pc, called}
	s := b.sites[key]
	if s != nil {
		return s
	}
	s = &site{}
	switch {
	case called:
		s.shapes = vm.shapesAtReturn(b, pc)
	case vm.isCallStub(b, pc):
		s.shapes = []shape{frameless}
		s.frames = []Frame{stubFrame("call to the interpreter")}
	default:
		s.shapes = vm.shapesAtSample(b, pc)
	}
	b.sites[key] = s
	vm.held += 256
	return s
}

// instructions returns the code before and after an address, or nothing if that cannot be read any more.
func (vm *VM) instructions(b *blob, pc uint64) (before, after []byte) {
	const reach = 512
	if b.gone || vm.code.ended {
		return nil, nil
	}
	start := pc - min(pc-b.code, reach)
	code := (&reader{memory: vm.memory}).bytes(start, min(pc+reach, b.codeEnd), 2*reach)
	if code == nil {
		return nil, nil
	}
	return code[:pc-start], code[pc-start:]
}

// isCallStub reports whether an address is in one of the stubs at a method's end, through which it
// calls methods that are not compiled. The method is their caller, and must not be shown twice.
func (vm *VM) isCallStub(b *blob, pc uint64) bool {
	if _, more := b.placeAfter(pc); more || !b.isMethod() || len(b.places) == 0 {
		return false
	}
	const loadSize, stubSize = 10, 15
	before, after := vm.instructions(b, pc)
	stub := block(after)
	if bytes.HasPrefix(after, jump) && len(before) >= loadSize {
		pc -= loadSize
		stub = slices.Concat(before[len(before)-loadSize:], after)
	}
	target := pc + stubSize + stub.i32(loadSize+1)
	return bytes.HasPrefix(stub, loadMethod) && bytes.HasPrefix(stub.from(loadSize), jump) && !b.holds(target)
}

func (b *blob) wholeFrame() shape { return shape{depth: b.frameSize - 8, savedFP: true} }

func (vm *VM) shapesAtReturn(b *blob, pc uint64) []shape {
	if b.isSafepoint(pc) && b.frameSize > 0 && !vm.ExactLines {
		return []shape{b.wholeFrame()}
	}
	// A call that cannot stop for a collection has no place of its own.
	before, after := vm.instructions(b, pc)
	if before != nil && !endsInCall(before) && !b.isSafepoint(pc) && b.isMethod() {
		return nil
	}
	if b.frameSize == 0 && strings.Contains(b.name, "unwind_exception") { // It takes the place of a frame that has ended.
		return []shape{{depth: savedAroundCall(after, 0)}}
	}
	if b.frameSize == 0 {
		// The stub that checks a method before it is entered keeps a word above its frame pointer.
		return []shape{framed, {framed: true, depth: 8}}
	}
	whole := b.wholeFrame()
	if !b.isMethod() {
		return []shape{whole, framed}
	}
	if saved := savedAroundCall(after, b.frameSize); saved > 0 {
		return []shape{{depth: whole.depth + saved, savedFP: true}}
	}
	return []shape{whole}
}

// isSafepoint reports whether a thread may stop at an address, which then looks like a return address.
func (b *blob) isSafepoint(pc uint64) bool {
	p, ok := b.placeAfter(pc - 1)
	return ok && b.code+uint64(p.end) == pc
}

func endsInCall(code []byte) bool {
	n := len(code)
	direct := n >= 5 && code[n-5] == 0xe8
	byRegister := n >= 2 && code[n-2] == 0xff && code[n-1]&0xf8 == 0xd0
	return direct || byRegister
}

// callee returns the address that is called just before another, or that one itself if the code does not tell.
func (vm *VM) callee(b *blob, pc uint64) uint64 {
	s := vm.site(b, pc, true)
	if s.callee != 0 {
		return s.callee
	}
	before, _ := vm.instructions(b, pc)
	code, n := block(before), uint64(len(before))
	switch {
	case bytes.HasSuffix(code, callR10) && bytes.HasPrefix(code.from(n-13), loadR10):
		s.callee = code.u64(n - 11)
	case code.u8(n-5) == 0xe8:
		s.callee = pc + code.i32(n-4)
	default:
		s.callee = pc
	}
	return s.callee
}

// savedAroundCall returns how much the code after a call takes off the stack, before it branches or ends
// the method's frame. The slow paths of a collector's barriers and of type checks save registers below that frame.
func savedAroundCall(code []byte, frameSize uint64) (size uint64) {
	instructions, _ := disasm.Decode(elf.EM_X86_64, code, 0)
	var added uint64 // by the instruction before
	for _, in := range instructions {
		var adds uint64
		switch op := block(in.Bytes); {
		case in.Use == disasm.Jump || in.Mnemonic == "jmp" || in.Mnemonic == "call" || in.Mnemonic == "push" || in.Mnemonic == "ret":
			return size
		case bytes.Equal(op, popFP) && added+16 == frameSize:
			return size - added
		case in.Mnemonic == "pop":
			size += 8
		case bytes.HasPrefix(op, shrinkSmall):
			adds = op.u8(3)
		case bytes.HasPrefix(op, shrinkLarge):
			adds = op.u32(3)
		}
		size += adds
		added = adds
	}
	return size
}

// The instructions with which compiled code makes and ends a frame, and makes calls.
var (
	pushFP      = []byte{0x55}
	popFP       = []byte{0x5d}
	ret         = []byte{0xc3}
	growSmall   = []byte{0x48, 0x83, 0xec} // sub rsp
	growLarge   = []byte{0x48, 0x81, 0xec}
	shrinkSmall = []byte{0x48, 0x83, 0xc4} // add rsp
	shrinkLarge = []byte{0x48, 0x81, 0xc4}
	storeFP     = []byte{0x48, 0x89} // mov [rsp+n], rbp
	pollReturn  = []byte{0x49, 0x3b} // cmp rsp, [r15+n]
	jumpAbove   = []byte{0x0f, 0x87}
	jump        = []byte{0xe9}
	loadMethod  = []byte{0x48, 0xbb} // mov rbx, constant
	loadR10     = []byte{0x49, 0xba}
	callR10     = []byte{0x41, 0xff, 0xd2}
)

func (vm *VM) shapesAtSample(b *blob, pc uint64) []shape {
	if strings.Contains(b.name, "slow_subtype_check") { // It only pushes registers, so the nearest return address is its own.
		shapes := make([]shape, 16)
		for pushed := range shapes {
			shapes[pushed].depth = 8 * uint64(pushed)
		}
		return shapes
	}
	if b.frameSize == 0 {
		return []shape{frameless, pushedFP, framed, {framed: true, depth: 8}}
	}
	whole := b.wholeFrame()
	if !b.isMethod() {
		return []shape{frameless, pushedFP, whole, framed}
	}
	before, after := vm.instructions(b, pc)
	switch {
	case pc <= b.entry && pc < b.complete:
		return []shape{frameless, whole}
	case pc < b.complete:
		prologue := before[len(before)-int(min(uint64(len(before)), pc-b.entry)):]
		grown := bytes.Contains(prologue, growSmall) || bytes.Contains(prologue, growLarge)
		switch {
		case grown && bytes.HasPrefix(after, storeFP):
			return []shape{{depth: whole.depth}}
		case grown:
			return []shape{whole, framed}
		case bytes.HasSuffix(prologue, pushFP):
			return []shape{pushedFP, frameless}
		}
		// Code that has been thrown away has a jump in place of its first instruction.
		return []shape{frameless, pushedFP, whole}
	case bytes.HasPrefix(after, popFP):
		return []shape{pushedFP, whole}
	case bytes.HasPrefix(after, ret) || isReturnPoll(after) || endsInReturnPoll(before, after):
		return []shape{frameless}
	}
	return []shape{whole, frameless, pushedFP, {depth: whole.depth + 8, savedFP: true}}
}

func isReturnPoll(code block) bool {
	const operandSP = 0x27 // rsp and r15, with a displacement of either size
	return bytes.HasPrefix(code, pollReturn) && code.u8(2)&0x3f == operandSP
}

func endsInReturnPoll(before, after []byte) bool {
	n := len(before)
	return bytes.HasPrefix(after, jumpAbove) && n >= 7 && (isReturnPoll(before[n-4:]) || isReturnPoll(before[n-7:]))
}

// maxInlined is more methods than a compiler puts inside each other.
const maxInlined = 128

// name appends the frames at a site, innermost first.
func (vm *VM) name(frames []Frame, b *blob, key siteKey, p Period) []Frame {
	s := vm.site(b, key.pc, key.called)
	if s.frames != nil {
		return append(frames, s.frames...)
	}
	first := len(frames)
	named := true
	if b.isMethod() {
		frames, named = vm.nameScopes(frames, b, key, p)
	} else {
		frames = append(frames, stubFrame(b.name))
	}
	if named {
		s.frames = slices.Clone(frames[first:])
		vm.held += 64 * len(s.frames)
	}
	return frames
}

func stubFrame(name string) Frame {
	return Frame{Function: "[JVM " + strings.ToValidUTF8(name, "?") + "]", Stub: true}
}

func (vm *VM) nameScopes(frames []Frame, b *blob, key siteKey, p Period) (_ []Frame, named bool) {
	named = true
	add := func(addr uint64, index int32, inlined bool) {
		var f Frame
		m, certain := vm.method(addr, p)
		if certain {
			f = m.frame(index)
		}
		f.Compiled, f.Inlined = true, inlined
		named = named && certain
		frames = append(frames, f)
	}
	pc := key.pc
	if key.called {
		pc--
	}
	first := len(frames)
	place, ok := b.placeAfter(pc)
	for scope := place.scope; ok && pc >= b.complete && len(frames)-first < maxInlined; {
		s := vm.layout.stream(b.scopes.from(uint64(scope)))
		caller, method, index := s.unsigned(), s.unsigned(), int32(s.unsigned())-1
		if s.failed || caller >= scope { // A caller is written first.
			break
		}
		// An index of -1 is the method's entry.
		add(b.methods.u64(8*uint64(method-1)), max(index, 0), caller != 0)
		if caller == 0 {
			return frames, named
		}
		scope = caller
	}
	frames, named = frames[:first], true
	if pc < b.complete {
		add(b.method, 0, false)
	} else {
		add(b.method, -1, false)
	}
	return frames, named
}
