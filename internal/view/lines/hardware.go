package lines

import (
	"strconv"
	"strings"
)

// registerName names a bit of an attr's register mask.
func registerName(arch string, bit int) string {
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
type branchFlags uint64

func (b branchFlags) mispredicted() bool  { return b&1 != 0 }
func (b branchFlags) predicted() bool     { return b&2 != 0 }
func (b branchFlags) inTransaction() bool { return b&4 != 0 }
func (b branchFlags) aborted() bool       { return b&8 != 0 }
func (b branchFlags) cycles() uint64      { return uint64(uint16(b >> 4)) }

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

// DescribeSource spells out a perf_mem_data_src.
func DescribeSource(source uint64) string {
	field := func(shift, width int) uint64 { return source >> shift & (1<<width - 1) }
	operation := "No"
	if names := named(field(0, 5), "N/A", "LOAD", "STORE", "PFETCH", "EXEC"); names != nil {
		operation = names[0]
	}
	snoop := append(named(field(19, 5), "N/A", "None", "Hit", "Miss", "HitM"), named(field(38, 2), "Fwd", "Peer")...)
	blocked := " N/A"
	if bits := field(40, 3); bits != 0 && bits&1 == 0 {
		blocked = strings.Join(named(bits, "", " Data", " Addr"), "")
	}
	return "|OP " + operation +
		"|LVL " + describeLevel(field(5, 14), field(33, 4), field(37, 1) != 0, field(43, 3)) +
		"|SNP " + either(snoop) +
		"|TLB " + either(named(field(26, 7), "N/A", "", "", "L1", "L2", "Walker", "Fault")) + outcome(field(26, 7)) +
		"|LCK " + [...]string{"No", "N/A", "Yes", "N/A"}[field(24, 2)] +
		"|BLK " + blocked
}

func describeLevel(bits, number uint64, remote bool, hops uint64) string {
	var levels []string
	if hops == 0 {
		levels = named(bits, "N/A", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)",
			"Remote RAM (2 hops)", "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached")
	}
	if number != 0 {
		name := [16]string{9: "CXL", "I/O", "Any cache", "LFB/MAB", "RAM", "PMEM", "N/A"}[number]
		levels = append(levels, pick(name != "", name, "L"+strconv.FormatUint(number, 10)))
	}
	distance := [8]string{1: "core, same node ", "node, same socket ", "socket, same board ", "board "}[hops]
	text := pick(remote, "Remote ", "") + distance + strings.Join(levels, " or ")
	return pick(text == "", "N/A", text) + outcome(bits)
}

// named returns the names of the bits that are set, but for those that have none.
func named(bits uint64, names ...string) (set []string) {
	for i, name := range names {
		if bits>>i&1 != 0 && name != "" {
			set = append(set, name)
		}
	}
	return set
}

func either(names []string) string { return pick(names == nil, "N/A", strings.Join(names, " or ")) }

func outcome(bits uint64) string {
	return pick(bits&2 != 0, " hit", "") + pick(bits&4 != 0, " miss", "")
}
