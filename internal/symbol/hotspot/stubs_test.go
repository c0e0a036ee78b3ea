package hotspot

import (
	"cmp"
	"encoding/binary"
	"testing"
)

// stub puts one of the JVM's stubs in a segment, and returns its code.
func (m *mock) stub(segment uint64, name string, frameWords uint64) (code uint64) {
	code = m.compile(segment, 0, mockMethod{}, mockMethod{})
	start := code - m.sizes["nmethod"]
	m.set(start, "CodeBlob::_name", m.text(name))
	m.set(start, "CodeBlob::_frame_size", frameWords)
	return code
}

// Each stack here has an old return address or frame pointer that would lead to a caller too.
func TestWhatIsLeftOnAStackIsNoCaller(t *testing.T) {
	m := newMock(21)
	main, a, b := m.method("Main", "main"), m.method("A", "a"), m.method("A", "b")
	code, other := m.compile(2, 1, a, b), m.compile(5, 2, b, b)
	adapter, check := m.stub(8, "I2C/C2I adapters", 0), m.stub(11, "slow_subtype_check", 0)
	unknown, allocate := m.stub(14, "odd", 0), m.stub(17, "new_instance", 2)
	m.write(code+9, "\xe8\x00\x00\x00\x00"+"\x58\x59\x74\x00")   // call; pop rax; pop rcx; je
	m.write(other+46, "\x48\xbb12345678"+"\xe9\x00\x10\x00\x00") // mov rbx, method; jmp
	m.write(m.interpreter+200, "\x48\x8b\x65\xf0")               // mov rsp, [rbp-16]
	checksum := m.stub(20, "StubRoutines (final stubs)", 0)
	m.write(other+9, string(binary.LittleEndian.AppendUint32([]byte{0xe8}, uint32(checksum-other-14)))+"\xc3")
	vm := m.mustOpen(t)
	back := m.interpreter + 100
	const (
		outer    = "Main.main:300 native"
		whole    = "A.b:300* A.a:302 " + outer
		adapters = "[JVM I2C/C2I adapters]:0 "
	)
	for _, c := range []struct {
		name  string
		regs  Registers
		words []uint64
		want  string
	}{
		{
			"an adapter that has the return address in rax", Registers{PC: adapter, AX: back, R13: mockStack + 8},
			[]uint64{code + 32, 0, 0, mainFP, back}, adapters + outer,
		},
		{
			"an adapter that has not set r13", Registers{PC: adapter, R13: mockStack + 40},
			[]uint64{code + 32, 0, 0, mainFP, other + 32, 0, 0, mainFP, back}, adapters + "A.b:300* A.a:302 A.b:300* A.b:302 " + outer,
		},
		{
			"an adapter that calls the JVM", Registers{PC: adapter + 32, R13: mockStack + 16, Called: true},
			[]uint64{0, 0, code + 32, 0, 0, mainFP, back}, adapters + whole,
		},
		{
			"a stub that pushes registers, as its caller does", Registers{PC: check + 10},
			[]uint64{0, 0, 0, 0, code + 14, 0, 0, mainFP, back, mainFP, back}, "[JVM slow_subtype_check]:0 " + whole,
		},
		{
			"a stub with scratch space", Registers{PC: checksum + 10, FP: mockStack + 24},
			[]uint64{code + 32, 0, 0, mainFP, other + 14, 0, 0, mainFP, back}, "[JVM StubRoutines (final stubs)]:0 A.b:300* A.b:302 " + outer,
		},
		{"a stub of unknown shape", Registers{PC: unknown + 10}, []uint64{0, 0, 0, 0}, "[JVM odd]:0 unreadable"},
		{
			"a method that seems to return to a stub", Registers{PC: code + 32, Called: true},
			[]uint64{0, 0, 0, allocate + 32, mainFP, back}, "A.b:300* A.a:302 unreadable",
		},
		{
			"a method's own stub for a call", Registers{PC: other + 56},
			[]uint64{other + 32, 0, 0, mainFP, back}, "[JVM call to the interpreter]:0 A.b:300* A.b:302 " + outer,
		},
		{
			"the interpreter just after a return", Registers{PC: m.interpreter + 200, BX: b.addr, R13: mockStack + 16},
			[]uint64{back, 0}, outer,
		},
	} {
		c.regs.SP, c.regs.FP = mockStack, cmp.Or(c.regs.FP, mainFP)
		stack := m.sample(main, c.words...)
		stack.IsNative = func(pc uint64) bool { return pc == mockNative }
		expect(t, c.name, walkAll(vm, c.regs, stack), c.want)
	}
}

func TestSavedAroundCall(t *testing.T) {
	const frameSize = 48
	for _, c := range []struct {
		name, code string
		want       uint64
	}{
		{"an offset that looks like a pop", "\xc5\xfb\x10\x44\x24\x58" + "\x48\x83\xc4\x60\x41\x5a\x5f\xe9\x00\x00\x00\x00", 112},
		{"as much as the frame has", "\x48\x83\xc4\x20\x58\xeb\x00", 40},
		{"the method's end", "\x48\x83\xc4\x20\x5d\xc3", 0},
		{"padding, and then the method's end", "\x48\x83\xc4\x08\x48\x83\xc4\x20\x5d\xc3", 8},
		{"a pop after a branch", "\x74\x00\x58\xe9\x00\x00\x00\x00", 0},
	} {
		if got := savedAroundCall([]byte(c.code), frameSize); got != c.want {
			t.Errorf("%s: %d bytes, want %d", c.name, got, c.want)
		}
	}
}
