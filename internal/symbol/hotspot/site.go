package hotspot

import (
	"bytes"
	"slices"
	"strings"
)

type siteKey struct {
	pc     uint64
	called bool // pc is a return address
}

// A site is what is known of one address in a blob.
type site struct {
	frames []Frame // nil until all have been named
	shapes []shape // how the frame may lie on the stack, the likeliest first; none if no call returns here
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
	if called {
		s.shapes = vm.shapesAtReturn(b, pc)
	} else {
		s.shapes = vm.shapesAtSample(b, pc)
	}
	b.sites[key] = s
	vm.held += 256
	return s
}

// instructions returns the code before and after an address, or nothing if that cannot be read any more.
func (vm *VM) instructions(b *blob, pc uint64) (before, after []byte) {
	const reach = 256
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
	if b.frameSize == 0 {
		// The stub that checks a method before it is entered keeps a word above its frame pointer.
		return []shape{framed, {framed: true, depth: 8}}
	}
	whole := b.wholeFrame()
	if !b.isMethod() {
		return []shape{whole, framed}
	}
	if saved := savedAroundCall(after); saved > 0 && saved != b.frameSize-16 {
		return []shape{whole, {depth: whole.depth + saved, savedFP: true}}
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

// savedAroundCall returns how much the code after a call takes off the stack. The slow path
// of a collector's barrier saves registers below its method's frame.
func savedAroundCall(code block) (size uint64) {
	for at := uint64(0); at < uint64(len(code)); {
		switch op := code.u32(at); {
		case op&0xf8 == 0x58: // pop
			size += 8
			at++
		case op&0xf8ff == 0x5841: // pop of r8 to r15
			size += 8
			at += 2
		case op&0xffffff == 0xc48348: // add rsp, byte
			size += code.u8(at + 3)
			at += 4
		case op&0xffffff == 0xc48148: // add rsp, word
			size += code.u32(at + 3)
			at += 7
		case size > 0 && op&0xff == 0xe9: // the jump back
			return size
		default:
			at++
		}
	}
	return 0
}

// The instructions with which compiled code makes and ends a frame.
var (
	pushFP     = []byte{0x55}
	popFP      = []byte{0x5d}
	ret        = []byte{0xc3}
	growSmall  = []byte{0x48, 0x83, 0xec} // sub rsp
	growLarge  = []byte{0x48, 0x81, 0xec}
	storeFP    = []byte{0x48, 0x89} // mov [rsp+n], rbp
	pollReturn = []byte{0x49, 0x3b} // cmp rsp, [r15+n]
	jumpAbove  = []byte{0x0f, 0x87}
)

func (vm *VM) shapesAtSample(b *blob, pc uint64) []shape {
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
