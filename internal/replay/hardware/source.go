package hardware

import (
	"strconv"
	"strings"
)

// Source is a perf_mem_data_src: where a memory access found its data.
type Source uint64

func (s Source) field(shift, width int) uint64 { return uint64(s) >> shift & (1<<width - 1) }

// String spells out all the parts, as perf script does.
func (s Source) String() string {
	operation := "No"
	if names := named(s.field(0, 5), notAvailable, "LOAD", "STORE", "PFETCH", "EXEC"); names != nil {
		operation = names[0]
	}
	return "|OP " + operation + "|LVL " + s.bothLevels() + "|SNP " + s.snoop() + "|TLB " + s.tlb() +
		"|LCK " + s.locked() + "|BLK  " + s.blocked()
}

// bothLevels gives the level by its old bits and by its number. Kernels mostly fill in both.
func (s Source) bothLevels() string {
	var levels []string
	if s.hops() == 0 {
		levels = s.levelBits()
	}
	switch n := s.levelNumber(); {
	case n > 8:
		levels = append(levels, s.levelName())
	case n > 0: // perf 6.1's script takes all of these for caches.
		levels = append(levels, "L"+strconv.FormatUint(n, 10))
	}
	text := s.distance() + strings.Join(levels, " or ")
	if text == "" {
		text = notAvailable
	}
	return text + outcome(s.field(5, 14))
}

// level gives the level once: by its number if it has one.
func (s Source) level() string {
	const noNumber = 15
	if n := s.levelNumber(); n != 0 && n != noNumber {
		return s.distance() + s.levelName() + outcome(s.field(5, 14))
	}
	return either(s.levelBits()) + outcome(s.field(5, 14))
}

func (s Source) levelNumber() uint64 { return s.field(33, 4) }
func (s Source) hops() uint64        { return s.field(43, 3) }

func (s Source) levelBits() []string {
	return named(s.field(5, 14), notAvailable, "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)",
		"Remote RAM (2 hops)", "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached")
}

func (s Source) levelName() string {
	return [16]string{
		1: "L1", "L2", "L3", "L4", "L2 MHB", "Memory-side Cache", "L0", "Uncached",
		"CXL", "I/O", "Any cache", "LFB/MAB", "RAM", "PMEM", notAvailable,
	}[s.levelNumber()]
}

func (s Source) distance() string {
	hops := [8]string{1: "core, same node ", "node, same socket ", "socket, same board ", "board "}[s.hops()]
	if s.field(37, 1) != 0 {
		return "Remote " + hops
	}
	return hops
}

func (s Source) snoop() string {
	first := named(s.field(19, 5), notAvailable, "None", "Hit", "Miss", "HitM")
	return either(append(first, named(s.field(38, 2), "Fwd", "Peer")...))
}

func (s Source) tlb() string {
	bits := s.field(26, 7)
	return either(named(bits, notAvailable, "", "", "L1", "L2", "Walker", "Fault")) + outcome(bits)
}

func (s Source) locked() string {
	return [...]string{"No", notAvailable, "Yes", notAvailable}[s.field(24, 2)]
}

func (s Source) blocked() string {
	if bits := s.field(40, 3); bits != 0 && bits&1 == 0 {
		return strings.Join(named(bits, "", "Data", "Addr"), " ")
	}
	return notAvailable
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

func either(names []string) string {
	if names == nil {
		return notAvailable
	}
	return strings.Join(names, " or ")
}

func outcome(bits uint64) string { return [...]string{"", " hit", " miss", " hit miss"}[bits>>1&3] }
