package unwind

import (
	"debug/elf"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

func TestTheLinkRegisterGivesALeafsCaller(t *testing.T) {
	// One function at 0x100 saves its frame pointer and link register with its first instruction.
	ehFrame := []byte{
		12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 4, 0x78, 30, cfaDefine, 31, 0,
		28, 0, 0, 0, 20, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0, 0, 0, 0,
		cfaAdvance | 1, cfaDefineOffset, 16, cfaOffset | 29, 2, cfaOffset | 30, 1, cfaNop,
	}
	table := NewTable(Binary{Machine: elf.EM_AARCH64, Frames: Section{Data: ehFrame}})
	u := New(elf.EM_AARCH64, func(*machine.Object) *Table { return table })
	m := machine.New()
	m.Apply(&record.Mmap{Mode: record.ModeUser, PID: 1, TID: 1, Len: 0x1000, Path: "/app"})
	const signature = 0x55 << 48
	s := &record.Sample{UserRegs: record.Registers{ABI: 2, Values: []uint64{0x208 | signature}}}
	for pc, want := range map[uint64][]uint64{0x100: {0x208, 0x308}, 0x110: {0x308}} {
		got := u.AddCaller([]uint64{record.ContextUser, pc, 0x308}, m.Thread(1, 1).Space, s, LinkRegister(elf.EM_AARCH64))
		if !slices.Equal(got[2:], want) {
			t.Errorf("the callers of %#x are %#x, want %#x", pc, got[2:], want)
		}
	}
}
