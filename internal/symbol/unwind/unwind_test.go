package unwind

import (
	"debug/elf"
	"encoding/binary"
	"math/bits"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/gotable"
	"github.com/sideband-perf/sideband/record"
)

const (
	user     = record.ContextUser
	stackTop = 0x7000_0000
)

// describe returns an .eh_frame with a program for each 0x100 bytes of code from 0x1000 on.
// An empty program leaves its code undescribed.
func describe(m elf.Machine, programs ...string) []byte {
	common := "\x00\x00\x00\x00\x01\x00\x01\x78\x10" + "\x0c\x07\x08\x90\x01"
	if m == elf.EM_AARCH64 {
		common = "\x00\x00\x00\x00\x01\x00\x04\x78\x1e" + "\x0c\x1f\x00"
	}
	le := binary.LittleEndian
	data := append(le.AppendUint32(nil, uint32(len(common))), common...)
	for i, program := range programs {
		if program != "" {
			data = le.AppendUint32(data, uint32(20+len(program)))
			data = le.AppendUint32(data, uint32(len(data)))
			data = append(le.AppendUint64(le.AppendUint64(data, uint64(0x1000+0x100*i)), 0x100), program...)
		}
	}
	return data
}

// run unwinds a stack of words. The binary is mapped at 0x1000 and an undescribed vDSO at 0x9000.
func run(b Binary, registers map[register]uint64, words []uint64, walked ...uint64) ([]uint64, Ending) {
	return runWith(SampledRegisters(b.Machine), b, registers, words, walked)
}

// runWith is run for a sample that has only some registers.
func runWith(sampled uint64, b Binary, registers map[register]uint64, words, walked []uint64) ([]uint64, Ending) {
	m := machine.New()
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x1000, FileOffset: 0x1000, Len: 0x1000, Path: "/a"})
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Addr: 0x9000, Len: 0x1000, Path: "[vdso]"})
	tables := map[string]*Table{"/a": NewTable(b), "[vdso]": NewTable(Binary{Machine: b.Machine})}
	u := New(b.Machine, func(o *machine.Object) *Table { return tables[o.Path] })
	s := &record.Sample{UserRegs: record.Registers{ABI: 2}, UserStackSize: uint64(8 * len(words))}
	registers[u.arch.sp] = stackTop
	for mask := sampled; mask != 0; mask &= mask - 1 {
		s.UserRegs.Values = append(s.UserRegs.Values, registers[u.arch.sampled[bits.TrailingZeros64(mask)]])
	}
	s.UserStack, _ = binary.Append(nil, binary.LittleEndian, words)
	space := m.Thread(1, 1).Space
	chain, ending := u.Unwind(nil, space, s, sampled, maxFrames)
	return u.Extend(chain, ending, space, walked, maxFrames)
}

const (
	amd64Leafy  = "\x00"
	amd64Framed = "\x0c\x06\x10\x86\x02"
	amd64First  = "\x07\x10"
	// The linker's rule for its table: an entry has pushed a word from its byte 11 on.
	amd64Table = "\x0f\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"

	arm64Signed = "\x2d\x0e\x20\x9d\x04\x9e\x03" // a frame of 32 bytes, with its record at the bottom
	arm64First  = "\x07\x1e"
)

func TestUnwind(t *testing.T) {
	const code = 0x7f << 48 // of pointer authentication
	amd64 := Binary{Machine: elf.EM_X86_64, Stubs: [][2]uint64{{0x1600, 0x1700}}}
	amd64.Frames.Data = describe(amd64.Machine, amd64Leafy, amd64Framed, amd64First, amd64Table, "", "\x0f\x03\x2f\xfd\xff")
	amd64.Code = func(addr, _ uint64) []byte {
		return map[uint64][]byte{0x1800: []byte("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"), 0x161b: {0xe9}}[addr]
	}
	arm64 := Binary{Machine: elf.EM_AARCH64}
	arm64.Frames.Data = describe(arm64.Machine, "\x00", arm64Signed, arm64First)
	arm64.Code = func(addr, _ uint64) []byte {
		return map[uint64][]byte{0x1800: []byte("\x68\x11\x80\xd2\x01\x00\x00\xd4")}[addr]
	}
	// sparse returns n words, of which pairs give the index and the value of some.
	sparse := func(n int, pairs ...uint64) []uint64 {
		words := make([]uint64, n)
		for pair := range slices.Chunk(pairs, 2) {
			words[pair[0]] = pair[1]
		}
		return words
	}
	type registers = map[register]uint64
	for _, c := range []struct {
		name          string
		binary        Binary
		registers     registers
		stack, walked []uint64
		want          []uint64
		ending        Ending
	}{
		{"a frameless leaf", amd64, registers{amd64PC: 0x1000, amd64FP: stackTop + 16}, []uint64{0x1110, 0, 0, 0x1210}, nil, []uint64{0x1000, 0x1110, 0x1210}, Whole},
		{"a call that ends its function", amd64, registers{amd64PC: 0x1000}, []uint64{0x1300}, nil, []uint64{0x1000, 0x1300}, Whole},
		{"before a stub's push", amd64, registers{amd64PC: 0x1310}, []uint64{0x1210, 0}, nil, []uint64{0x1310, 0x1210}, Whole},
		{"after it", amd64, registers{amd64PC: 0x131b}, []uint64{7, 0x1210}, nil, []uint64{0x131b, 0x1210}, Whole},
		{"in an undescribed stub", amd64, registers{amd64PC: 0x161b}, []uint64{7, 0x1210}, nil, []uint64{0x161b, 0x1210}, Whole},
		{"only a frame pointer", amd64, registers{amd64PC: 0x1400, amd64FP: stackTop}, []uint64{0, 0x1210}, nil, []uint64{0x1400, 0x1210}, Whole},
		{"not even that", amd64, registers{amd64PC: 0x1400, amd64FP: 3}, []uint64{0, 0x1210}, nil, []uint64{0x1400}, NoInformation},
		{"a short dump", amd64, registers{amd64PC: 0x1000}, []uint64{0x1010}, nil, []uint64{0x1000, 0x1010}, DumpTooSmall},
		{"no dump", amd64, registers{amd64PC: 0x1000}, nil, nil, []uint64{0x1000}, NoDump},
		{"a return into nothing", amd64, registers{amd64PC: 0x1000}, []uint64{0x5000}, nil, []uint64{0x1000}, Unclear},
		{"an endless expression", amd64, registers{amd64PC: 0x1500}, []uint64{0x1210}, nil, []uint64{0x1500}, Unclear},
		{
			"the kernel's walk goes on", amd64, registers{amd64PC: 0x1100, amd64FP: stackTop}, []uint64{stackTop + 64, 0x1110},
			[]uint64{0x1100, 0x1110, 0x1110, 0x1210}, []uint64{0x1100, 0x1110, 0x1110, 0x1210}, Whole,
		},
		{
			"but not past frameless code", amd64, registers{amd64PC: 0x1100, amd64FP: stackTop + 64}, []uint64{0},
			[]uint64{0x1100, 0x1010, 0x1210}, []uint64{0x1100, 0x1010}, DumpTooSmall,
		},
		{
			"an undescribed signal frame", amd64, registers{amd64PC: 0x1000}, sparse(41, 0, 0x1800, 21, stackTop+8*40, 22, 0x1000, 40, 0x1210), nil,
			[]uint64{0x1000, user, 0x1800, user, 0x1000, 0x1210}, Whole,
		},
		{
			"a signal on its own stack", amd64, registers{amd64PC: 0x1000}, sparse(41, 0, 0x1800, 21, 2*stackTop, 22, 0x1000), nil,
			[]uint64{0x1000, user, 0x1800, user, 0x1000}, OtherStack,
		},
		{"arm64: a signed return", arm64, registers{arm64PC: 0x1000, arm64LR: 0x1110}, []uint64{0, code | 0x1210}, nil, []uint64{0x1000, 0x1110, 0x1210}, Whole},
		{
			"arm64: the vDSO without a frame", arm64, registers{arm64PC: 0x9000, arm64LR: 0x1110, arm64FP: stackTop + 16}, []uint64{0, 0, 0, code | 0x1210}, nil,
			[]uint64{0x9000, 0x1110, 0x1210}, Whole,
		},
		{
			"arm64: with one", arm64, registers{arm64PC: 0x9000, arm64LR: 0x1110, arm64FP: stackTop}, []uint64{stackTop + 32, code | 0x1110, 0, 0, 0, 0x1210}, nil,
			[]uint64{0x9000, 0x1110, 0x1210}, Whole,
		},
		{
			"arm64: a signal frame", arm64, registers{arm64PC: 0x1000, arm64LR: 0x1800}, sparse(80, 39+30, 0x1210, 39+31, stackTop+8*80, 39+32, 0x1000), nil,
			[]uint64{0x1000, user, 0x1800, user, 0x1000, 0x1210}, Whole,
		},
	} {
		got, ending := run(c.binary, c.registers, c.stack, c.walked...)
		if !slices.Equal(got[1:], c.want) || ending != c.ending {
			t.Errorf("%s: got %x and ending %d, want %x and %d", c.name, got[1:], ending, c.want, c.ending)
		}
	}
}

func TestALookSaysWhereItLacksARegister(t *testing.T) {
	amd64 := Binary{Machine: elf.EM_X86_64}
	amd64.Frames.Data = describe(amd64.Machine, amd64Leafy, amd64Framed, amd64First)
	arm64 := Binary{Machine: elf.EM_AARCH64}
	arm64.Frames.Data = describe(arm64.Machine, "\x00", arm64Signed, arm64First)
	looked := map[elf.Machine]uint64{elf.EM_X86_64: 1<<7 | 1<<8, elf.EM_AARCH64: 1<<31 | 1<<32}
	type registers = map[register]uint64
	for name, c := range map[string]struct {
		binary    Binary
		registers registers
		stack     []uint64
		ending    Ending
	}{
		"no frame pointers": {amd64, registers{amd64PC: 0x1000}, []uint64{0x1210}, Whole},
		"a framed caller":   {amd64, registers{amd64PC: 0x1000}, []uint64{0x1110, 0, 0x1210}, NoRegister},
		"generated code":    {amd64, registers{amd64PC: 0x1000}, []uint64{0x9010, 0, 0x1210}, NoRegister},
		"a short dump":      {amd64, registers{amd64PC: 0x1000}, []uint64{0x1010}, DumpTooSmall},
		"an arm64 leaf":     {arm64, registers{arm64PC: 0x1000}, []uint64{0, 0x1210}, NoRegister},
	} {
		if _, ending := runWith(looked[c.binary.Machine], c.binary, c.registers, c.stack, nil); ending != c.ending {
			t.Errorf("%s: got ending %d, want %d", name, ending, c.ending)
		}
	}
}

func TestMarks(t *testing.T) {
	chain := []uint64{record.ContextKernel, 1, user, 2}
	for e := range Endings {
		if got, ending := Unmark(Mark(slices.Clone(chain), e)); !slices.Equal(got, chain) || ending != e {
			t.Errorf("ending %d came back as %d, with %x", e, ending, got)
		}
	}
	if got, ending := Unmark(chain[:3]); len(got) != 3 || ending != Unexamined {
		t.Errorf("the kernel's empty user part came back as %x with ending %d", got, ending)
	}
}

func FuzzUnwind(f *testing.F) {
	stack, _ := binary.Append(nil, binary.LittleEndian, []uint64{0x1110, stackTop + 24, 0x1310, 0, 0x1210})
	header := []byte("\x01\x03\x03\x3b\x00\x00\x00\x00\x01\x00\x00\x00\x00\x10\x00\x00\x12\x00\x00\x00")
	golang, _ := binary.Append([]byte("\xf1\xff\xff\xff\x00\x00\x01\x08"), binary.LittleEndian, []uint64{
		1, 0, 0, 72, 72, 72, 132, 72, 16 << 32, 0x100, 0, 0, 1, 0, 0, 0x7f_12_00 << 32,
	})
	f.Add(describe(elf.EM_X86_64, amd64Leafy, amd64Framed, amd64First, amd64Table), header, []byte{}, stack, uint8(0))
	f.Add(describe(elf.EM_AARCH64, "\x0a\x41\x0b", arm64Signed, arm64First), []byte{}, golang, stack, uint8(1))
	f.Add([]byte("\x10\x00\x00\x00\x00\x00\x00\x00\x01zRS\x00\x01\x78\x10\x01\x1b\x00\x00"), header, golang, stack, uint8(2))
	f.Fuzz(func(t *testing.T, frames, header, golang, stack []byte, choice uint8) {
		b := Binary{Machine: elf.EM_X86_64, FramesHeader: Section{Data: header}, Go: gotable.New(golang, 0x1000)}
		b.Code = func(_, _ uint64) []byte { return header }
		registers := map[register]uint64{amd64PC: 0x1000 + uint64(choice>>2)<<4, amd64FP: stackTop + 8}
		if choice&1 != 0 {
			b.Machine, registers = elf.EM_AARCH64, map[register]uint64{arm64PC: registers[amd64PC], arm64FP: stackTop + 8, arm64LR: 0x1110}
		}
		b.Frames.Data = frames
		if choice&2 != 0 {
			b.DebugFrames = func() []byte { return frames }
		}
		words := make([]uint64, len(stack)/8)
		_, _ = binary.Decode(stack, binary.LittleEndian, words)
		if chain, ending := run(b, registers, words, words...); len(chain) < 2 || len(chain) > 2*maxFrames || ending == Unexamined {
			t.Errorf("got %d addresses and ending %d", len(chain), ending)
		}
		if function, ok := b.Go.Find(0x1000); ok {
			function.Line(0x1000)
			function.Inlined(0x1000, stack)
		}
	})
}
