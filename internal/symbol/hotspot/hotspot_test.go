package hotspot

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// walkAll steps up to native code, or as far as it can.
func walkAll(vm *VM, regs Registers, stack Stack) Step {
	step := Step{Caller: regs}
	for step.Outcome == Found && vm.Holds(step.Caller.PC) {
		step = vm.Step(step.Frames, step.Caller, stack)
	}
	return step
}

func describe(w Step) string {
	var words []string
	for _, f := range w.Frames {
		word := fmt.Sprintf("%s:%d", f.Function, f.Line)
		if f.Function == "" {
			word = "?"
		}
		if f.Inlined {
			word += "*"
		}
		words = append(words, word)
	}
	ending := [...]string{Found: "native", BeyondDump: "beyond", Unreadable: "unreadable", Suspended: "suspended"}
	return strings.Join(append(words, ending[w.Outcome]), " ")
}

func expect(t *testing.T, what string, w Step, want string) {
	t.Helper()
	if got := describe(w); got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func TestWalk(t *testing.T) {
	m := newMock(21)
	main, outer, inner := m.method("p/Main", "main"), m.method("p/A", "outer"), m.method("p/A$B", "inner")
	code := m.compile(2, 1, outer, inner)
	vm := m.mustOpen(t)
	back := m.interpreter + 100
	const (
		whole = "p.A$B.inner:300* p.A.outer:302 p.Main.main:300 native"
		entry = "p.A.outer:300 p.Main.main:300 native"
		bare  = "p.A.outer:0 p.Main.main:300 native"
	)
	for _, c := range []struct {
		name  string
		regs  Registers
		words []uint64
		want  string
	}{
		{"in the body", Registers{PC: code + 10}, []uint64{0, 0, mainFP, back}, whole},
		{"with an old return address on top", Registers{PC: code + 10, FP: mainFP}, []uint64{back, 0, mainFP, back}, whole},
		{"at the entry", Registers{PC: code, FP: mainFP}, []uint64{back}, entry},
		{"after the push", Registers{PC: code + 1}, []uint64{mainFP, back}, entry},
		{"at the pop", Registers{PC: code + 44}, []uint64{mainFP, back}, bare},
		{"at the return", Registers{PC: code + 45, FP: mainFP}, []uint64{back}, bare},
		{"in a call", Registers{PC: code + 32, Called: true}, []uint64{0, 0, mainFP, back}, whole},
		{"thrown away", Registers{PC: code + 60, Called: true}, []uint64{0, code + 32, mainFP, back}, whole},
		{"interpreted", Registers{PC: back, FP: mainFP, R13: main.code + 9}, nil, "p.Main.main:302 native"},
		{
			"entering the interpreter from compiled code",
			Registers{PC: back, FP: mainFP, BX: inner.addr, R13: mockStack + 8},
			[]uint64{code + 32, 0, 0, mainFP, back},
			"p.A$B.inner:300 " + whole,
		},
		{
			"with a return address that follows no call", Registers{PC: code + 10},
			[]uint64{0, 0, 0, code + 20, 0, 0, mainFP, back}, "p.A$B.inner:300* p.A.outer:302 unreadable",
		},
	} {
		c.regs.SP = mockStack
		w := walkAll(vm, c.regs, m.sample(main, c.words...))
		expect(t, c.name, w, c.want)
		if w.Outcome == Found && (w.Caller.PC != mockNative || w.Frames[0].File != "p/Source.java") {
			t.Errorf("%s: called from %#x, in %s", c.name, w.Caller.PC, w.Frames[0].File)
		}
	}

	short := m.sample(main, 0, 0, mainFP, back)
	short.Bytes = short.Bytes[:64]
	expect(t, "a short dump", walkAll(vm, Registers{PC: code + 10, SP: mockStack}, short), "p.A$B.inner:300* p.A.outer:302 beyond")
}

func TestReplacedCodeIsNeverMisnamed(t *testing.T) {
	const (
		first   = "A.b:300* A.a:302 Main.main:300 native"
		second  = "C.d:300* C.c:302 Main.main:300 native"
		unknown = "? Main.main:300 native"
	)
	m := newMock(21)
	main := m.method("Main", "main")
	code := m.compile(2, 1, m.method("A", "a"), m.method("A", "b"))
	vm := m.mustOpen(t)
	sample := func() Stack { return m.sample(main, 0, 0, mainFP, m.interpreter) }
	walk := func(s Stack) Step { return walkAll(vm, Registers{PC: code + 10, SP: mockStack}, s) }

	early := sample()
	expect(t, "before", walk(sample()), first)
	late := sample()
	m.collect()
	m.compile(2, 2, m.method("C", "c"), m.method("C", "d"))
	expect(t, "sampled just before the change", walk(late), unknown)
	expect(t, "after", walk(sample()), second)
	expect(t, "sampled before it was last seen", walk(early), first)

	missed := sample()
	m.collect()
	expect(t, "kept by a collection", walk(missed), second)

	// Code that was never read while it was there must not be taken for its successor.
	code = m.compile(9, 3, m.method("A", "a"), m.method("A", "b"))
	unread := sample()
	m.collect()
	m.compile(9, 4, m.method("C", "c"), m.method("C", "d"))
	expect(t, "never read", walk(unread), unknown)
}

func TestAnInterpretedMethodThatIsReplaced(t *testing.T) {
	m := newMock(21)
	method := m.method("A", "a")
	vm := m.mustOpen(t)
	walk := func(s Stack) Step { return walkAll(vm, Registers{PC: m.interpreter, SP: mockStack, FP: mainFP}, s) }
	replace := func(class string) {
		next := m.method(class, "a")
		m.set(method.addr, "Method::_constMethod", next.code-m.sizes["ConstMethod"])
		method.code = next.code
	}
	expect(t, "at first", walk(m.sample(method)), "A.a:300 native")
	late := m.sample(method)
	m.collect()
	replace("B")
	expect(t, "just before it was unloaded", walk(late), "? native")
	expect(t, "after that", walk(m.sample(method)), "B.a:300 native")
	replace("C")
	m.clock = m.clock.Add(time.Minute)
	expect(t, "redefined, which nothing counts", walk(m.sample(method)), "C.a:300 native")
}

func TestWhatWasReadOutlastsTheProcess(t *testing.T) {
	m := newMock(21)
	main, a := m.method("Main", "main"), m.method("A", "a")
	known, other := m.compile(2, 1, a, a), m.compile(9, 2, a, a)
	vm := m.mustOpen(t)
	walk := func(code uint64) Step {
		return walkAll(vm, Registers{PC: code + 10, SP: mockStack}, m.sample(main, 0, 0, mainFP, m.interpreter))
	}
	want := describe(walk(known))
	before := m.reads
	walk(known)
	if reads := m.reads - before; reads > 2 {
		t.Errorf("a known stack took %d reads", reads)
	}
	m.gone = true
	expect(t, "known code", walk(known), want)
	expect(t, "other code", walk(other), "? unreadable")
	m.clock = m.clock.Add(time.Hour)
	expect(t, "much later", walk(known), "? ? native")
}

func TestOpenRefuses(t *testing.T) {
	openJ9 := newMock(21)
	clear(openJ9.symbols)
	for want, m := range map[string]*mock{
		"HotSpot 11": newMock(11), "not HotSpot": openJ9, "nmethod::_immutable_data": newMock(25),
	} {
		_, err := m.open()
		if _, ok := errors.AsType[*UnsupportedError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := newMock(0).open(); !errors.Is(err, ErrStarting) {
		t.Errorf("before the version is set: %v", err)
	}
}

func TestDamagedMemoryCostsLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 500 {
		m := newMock(21)
		tablesEnd := m.free
		main := m.method("Main", "main")
		code := m.compile(2, 1, main, m.method("A", "b"))
		stack := m.sample(main, 0, 0, 0, code+32, 0, 0, mainFP, m.interpreter)
		areas := [][2]uint64{{m.code + 2*mockSegment, 240}, {tablesEnd, m.free - tablesEnd}, {m.segmentMap, 8}}
		if round%4 == 0 {
			areas = append(areas, [2]uint64{m.pauses, tablesEnd - m.pauses})
		}
		for range 1 + random.IntN(6) {
			area := areas[random.IntN(len(areas))]
			addr := area[0] + random.Uint64N(area[1])&^7
			values := []uint64{0, 1, ^uint64(0), 1<<31 - 1, addr, code, random.Uint64(), 0x0202020202020202}
			m.put(addr, values[random.IntN(len(values))])
			stack.Bytes[random.IntN(len(stack.Bytes))] = byte(random.Uint32())
		}
		vm, err := m.open()
		if err != nil {
			continue
		}
		m.reads = 0
		stack.When = Period{m.now(), m.now()}
		pc := []uint64{code + random.Uint64N(64), m.interpreter}[round%2]
		w := walkAll(vm, Registers{PC: pc, SP: mockStack, FP: mainFP, R13: mockStack}, stack)
		if m.reads > 1000 || len(w.Frames) > 2*maxInlined {
			t.Fatalf("round %d: %d reads gave %d frames", round, m.reads, len(w.Frames))
		}
	}
}

func TestNames(t *testing.T) {
	for internal, want := range map[string]string{
		"java/util/Map$Entry":                "java.util.Map$Entry",
		"a/B$$Lambda$14+0x0000000800c01200":  "a.B$$Lambda",
		"a/B$$Lambda+0x00007f0a1c0009f8":     "a.B$$Lambda",
		"a/\xc3\xa9\xed\xa0\xbd\xed\xb8\x80": "a.é😀",
	} {
		name, ok := decodeName(block(internal))
		if got := className(name); !ok || got != want {
			t.Errorf("%q is %q, want %q", internal, got, want)
		}
	}
	if _, ok := decodeName(block("a\x00\xff")); ok {
		t.Error("bytes that are no name were taken for one")
	}
}

func TestNumbersOfJDK17(t *testing.T) {
	s := (&layout{version: 17}).stream(block("\x00\xbf\xd8\x06\x03"))
	if got := fmt.Sprint(s.unsigned(), s.unsigned(), s.unsigned(), s.signed(), s.failed); got != "0 191 600 -2 false" {
		t.Error(got)
	}
}
