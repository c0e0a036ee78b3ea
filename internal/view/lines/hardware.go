package lines

import (
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay/hardware"
)

// RegisterName names a bit of an attr's register mask.
func RegisterName(arch string, bit int) string {
	switch arch {
	case "x86_64", "i386", "i486", "i586", "i686":
		names := [...]string{"AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS"}
		switch {
		case bit < len(names):
			return names[bit]
		case bit < 24:
			return "R" + strconv.Itoa(bit-8)
		case bit >= 32:
			return "XMM" + strconv.Itoa((bit-32)/2)
		}
	case "aarch64", "arm64":
		switch {
		case bit < 30:
			return "x" + strconv.Itoa(bit)
		case bit < 33:
			return [...]string{"lr", "sp", "pc"}[bit-30]
		case bit == 46:
			return "vg"
		}
	}
	return "bit" + strconv.Itoa(bit)
}

// branchFlags holds the bit fields of a perf_branch_entry.
type branchFlags hardware.BranchFlags

func (b branchFlags) mispredicted() bool  { return hardware.BranchFlags(b).Mispredicted() }
func (b branchFlags) predicted() bool     { return hardware.BranchFlags(b).Predicted() }
func (b branchFlags) cycles() uint64      { return hardware.BranchFlags(b).Cycles() }
func (b branchFlags) inTransaction() bool { return b&4 != 0 }
func (b branchFlags) aborted() bool       { return b&8 != 0 }

// kind is empty if it was not recorded.
func (b branchFlags) kind() string {
	if kind := b >> 20 & 15; kind < 15 {
		return [...]string{
			"", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET",
			"COND_CALL", "COND_RET", "ERET", "IRQ", "SERROR", "NO_TX",
		}[kind]
	}
	return [16]string{"FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"}[b>>26&15]
}

func (b branchFlags) append(dst []byte) []byte {
	dst = append(dst, pick(b.predicted(), "/P", pick(b.mispredicted(), "/M", "/-"))...)
	dst = append(append(dst, pick(b.inTransaction(), "/X", "/-")...), pick(b.aborted(), "/A/", "/-/")...)
	return append(append(append(strconv.AppendUint(dst, b.cycles(), 10), '/'), b.kind()...), ' ')
}
