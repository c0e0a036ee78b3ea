package object

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

// smallBTF has an integer, a prototype, and the functions outer (3) and inner (4).
func smallBTF(order binary.AppendByteOrder) []byte {
	const text = "\x00outer\x00inner\x00a.c\x00return 1;\x00"
	types := []uint32{0, 1 << 24, 4, 32, 0, 13<<24 | 1, 1, 0, 1, 1, 12 << 24, 2, 7, 12 << 24, 2}
	data := append(order.AppendUint16(nil, 0xeb9f), 1, 0)
	size := uint32(4 * len(types))
	for _, word := range append([]uint32{24, 0, size, size, uint32(len(text))}, types...) {
		data = order.AppendUint32(data, word)
	}
	return append(data, text...)
}

func smallProgram() record.BPFProgram {
	return record.BPFProgram{
		Name: "short", Tag: [8]byte{1},
		Functions: []record.BPFFunction{
			{Addr: 0x2000, Code: []byte{1, 2, 3, 4}, TypeID: 3},
			{Addr: 0x1000, Code: []byte{5, 6, 7, 8}, Tag: [8]byte{2}, TypeID: 4},
		},
		Lines: []record.BPFLine{{Addr: 0x2002, File: 13, Source: 17, Line: 9}, {Addr: 0x1000, File: 13, Source: 17, Line: 3}},
	}
}

func TestBPF(t *testing.T) {
	const inner = "bpf_prog_0200000000000000_inner"
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		f := newTestStore(t, Options{Arch: "aarch64"}).BPF(smallProgram(), smallBTF(order))
		wantName(t, f, 0x2003, "bpf_prog_0100000000000000_outer")
		wantName(t, f, 0x1004, "")
		if code, err := f.Code(named(t, f, inner)); string(code) != "\x05\x06\x07\x08" || f.Machine() != elf.EM_AARCH64 {
			t.Errorf("the code is %x for %v: %v", code, f.Machine(), err)
		}
		if got := f.Lines(0x1003); !slices.Equal(got, []Line{{Function: inner, File: "a.c", Line: 3, Text: "return 1;"}}) {
			t.Errorf("lines are %v", got)
		}
		if got := f.Lines(0x2000); got != nil {
			t.Errorf("a function's prologue has the lines %v of another", got)
		}
	}
	s := newTestStore(t, Options{})
	f := s.BPF(smallProgram(), []byte("damaged"))
	wantName(t, f, 0x2000, "bpf_prog_0100000000000000_short")
	wantName(t, f, 0x1000, "bpf_prog_0200000000000000_F")
	if got := f.Lines(0x1000); got != nil {
		t.Errorf("without BTF, lines are %v", got)
	}
	s.wantWarning(t, "BTF")
}

func FuzzBTF(f *testing.F) {
	f.Add(smallBTF(binary.LittleEndian))
	f.Fuzz(func(t *testing.T, data []byte) {
		file := NewStore(Options{}).BPF(smallProgram(), data)
		file.Lines(0x1000)
		if len(file.Symbols()) != 2 {
			t.Errorf("the symbols are %v: %v", file.Symbols(), file.err)
		}
	})
}
