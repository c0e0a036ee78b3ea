package unwind

import (
	"bytes"
	"debug/elf"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/gotable"
)

// Binary is what unwinding needs of a program or library. Any part may be missing.
type Binary struct {
	Machine elf.Machine
	Address func(offset uint64) uint64 // from a file offset to the address it was linked for
	Entry   uint64

	Frames, FramesHeader Section       // .eh_frame and .eh_frame_hdr
	DebugFrames          func() []byte // .debug_frame, which is asked for only if all else fails
	Go                   *gotable.Table

	Stubs [][2]uint64                    // the start and end of each procedure linkage table
	Code  func(addr, size uint64) []byte // up to size bytes
}

// Table has the rules for the addresses of one binary. It is safe for concurrent use.
type Table struct {
	mu sync.Mutex // guards the caches, which the unwinders of all cores share

	binary    Binary
	arch      architecture
	golang    *gotable.Table
	eh, debug frames
	rules     map[place]*rule
	shapes    map[shape]*rule
	in        interpreter
}

type place struct {
	offset uint64
	called bool // it is the last byte of a call, and not the start of an instruction
}

// NewTable returns the table of a binary, or nil if its machine is not amd64, 386 or arm64.
func NewTable(b Binary) *Table {
	arch, ok := architectureOf(b.Machine)
	if !ok {
		return nil
	}
	t := &Table{
		binary: b,
		arch:   arch,
		golang: b.Go,
		eh:     frames{Section: b.Frames, narrow: arch.word == 4},
		debug:  frames{debug: true, narrow: arch.word == 4},
		rules:  map[place]*rule{},
		shapes: map[shape]*rule{},
	}
	if addr, table, ok := readHeader(b.FramesHeader); ok && addr == b.Frames.Addr {
		t.eh.search = table
		t.eh.searchBase = b.FramesHeader.Addr
	}
	return t
}

func (t *Table) rule(p place) *rule {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rules[p]
	if r == nil {
		r = t.shared(t.find(t.address(p), p.called))
		t.rules[p] = r
	}
	return r
}

// shared returns an equal rule that is in use already, if there is one. Most frames have
// one of a few shapes, whose rules then stay in the CPU's cache.
func (t *Table) shared(r *rule) *rule {
	s, ok := r.shape(&t.arch)
	if !ok {
		return r
	}
	if known := t.shapes[s]; known != nil {
		return known
	}
	r.plain = true
	r.depth = 8 * uint64(max(1, slices.Max(s.slots[:])))
	t.shapes[s] = r
	return r
}

// ruleOnce is rule for a place that will not be asked for again. Go's rules then need neither the cache nor its lock.
func (t *Table) ruleOnce(p place) rule {
	if r, ok := t.goRule(t.address(p)); ok {
		return r
	}
	return *t.rule(p)
}

func (t *Table) address(p place) uint64 {
	if t.binary.Address == nil {
		return p.offset
	}
	return t.binary.Address(p.offset)
}

func (t *Table) find(addr uint64, called bool) *rule {
	if r, ok := t.goRule(addr); ok {
		return new(r)
	}
	r := t.described(&t.eh, addr)
	if r == nil {
		if read := t.binary.DebugFrames; read != nil {
			t.debug.Data = read()
			t.binary.DebugFrames = nil
		}
		r = t.described(&t.debug, addr)
	}
	// Where arm64's signal trampoline has a description, it skips the interrupted function.
	if r != nil && (!r.trampoline || !t.arch.link) {
		return r
	}
	if recognised := t.recognise(addr, called); recognised != nil {
		return recognised
	}
	if r == nil {
		r = &rule{kind: undescribed}
	}
	return r
}

func (t *Table) described(f *frames, addr uint64) *rule {
	d, ok := f.find(addr)
	if !ok {
		return nil
	}
	return t.in.rule(d, f.Addr, addr, &t.arch)
}

// entrySize bounds the code at a program's entry point, up to its call of the C library.
const entrySize = 64

// The code to which a signal handler returns.
const (
	amd64Sigreturn = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" // mov $15, %rax; syscall
	arm64Sigreturn = "\x68\x11\x80\xd2\x01\x00\x00\xd4"     // mov x8, #139; svc #0
)

// recognise makes a rule for code that nothing describes, if it is of a well-known form.
func (t *Table) recognise(addr uint64, called bool) *rule {
	if t.binary.Code == nil {
		return nil
	}
	next := addr
	if called {
		next++
	}
	code := t.binary.Code(next, 16)
	stub := slices.IndexFunc(t.binary.Stubs, func(s [2]uint64) bool { return s[0] <= addr && addr < s[1] })
	switch {
	case t.arch.link && bytes.HasPrefix(code, []byte(arm64Sigreturn)),
		t.arch.link && !called && bytes.Equal(t.binary.Code(addr-4, 8), []byte(arm64Sigreturn)):
		return arm64Signal()
	case !t.arch.link && bytes.HasPrefix(code, []byte(amd64Sigreturn)):
		return amd64Signal()
	case !t.arch.link && called && isFiberStart(code):
		return &rule{kind: outermost, fiber: true}
	case !t.arch.link && !called && t.justCloned(addr):
		r := amd64Pushed(0)
		r.cloning = true
		return r
	case called && t.binary.Entry != 0 && addr-t.binary.Entry < entrySize:
		return &rule{kind: outermost}
	case called:
		return nil
	case t.arch.word == 4:
		return nil
	case t.arch.link:
		return arm64Leaf(code, stub >= 0)
	case stub >= 0:
		return amd64Stub(code, addr-t.binary.Stubs[stub][0])
	}
	return amd64Leaf(code)
}

// amd64Signal is the rule for the kernel's signal frame: a ucontext at the stack pointer.
func amd64Signal() *rule {
	const context = 40
	order := []register{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, amd64FP, 3, 1, 0, 2, amd64SP, amd64PC}
	return signal(amd64SP, amd64PC, context, order)
}

// arm64Signal is the same for arm64, where a siginfo comes first.
func arm64Signal() *rule {
	const context = 128 + 176 + 8
	arch, _ := architectureOf(elf.EM_AARCH64)
	return signal(arm64SP, arm64PC, context, arch.sampled)
}

func signal(sp, pc register, offset int64, order []register) *rule {
	r := &rule{cfa: fromRegister(sp, 0), interrupted: true, trampoline: true}
	for i, to := range order {
		s := saved(offset + 8*int64(i))
		if to == pc {
			r.pc = s
		} else {
			r.restores = append(r.restores, restore{s, to})
		}
	}
	return r
}

// amd64Pushed is the rule for code that has pushed some words since it was called.
func amd64Pushed(words int64) *rule {
	return &rule{cfa: fromRegister(amd64SP, 8+8*words), pc: saved(-8), frameless: true}
}

// amd64Stub knows the entries of a linkage table, which some linkers do not describe.
// On its way to the dynamic linker, an entry pushes a word, and the table's head another.
func amd64Stub(code []byte, offset uint64) *rule {
	switch {
	case offset == 0 && bytes.HasPrefix(code, []byte("\xff\x35")), // push
		bytes.HasPrefix(code, []byte("\xe9")), bytes.HasPrefix(code, []byte("\xf2\xe9")): // jump to the head
		return amd64Pushed(1)
	case offset == 6 && (bytes.HasPrefix(code, []byte("\xff\x25")) || bytes.HasPrefix(code, []byte("\xf2\xff\x25"))):
		return amd64Pushed(2)
	}
	return amd64Pushed(0)
}

// amd64Leaf knows the instructions at which a frame pointer is not yet, or no longer, set.
func amd64Leaf(code []byte) *rule {
	const branchTarget, push, move, leave = "\xf3\x0f\x1e\xfa", "\x55", "\x48\x89\xe5", "\xc3"
	switch code = bytes.TrimPrefix(code, []byte(branchTarget)); {
	case bytes.HasPrefix(code, []byte(push+move)), bytes.HasPrefix(code, []byte(leave)):
		return amd64Pushed(0)
	case bytes.HasPrefix(code, []byte(move)):
		return amd64Pushed(1)
	}
	return nil
}

// arm64Leaf knows linkage tables, and the return instruction.
func arm64Leaf(code []byte, stub bool) *rule {
	if !stub && !bytes.HasPrefix(code, []byte("\xc0\x03\x5f\xd6")) {
		return nil
	}
	return &rule{cfa: fromRegister(arm64SP, 0), pc: fromRegister(arm64LR, 0), frameless: true}
}
