// Package hardware has the stages for what a CPU adds to a sample: the memory access that it
// stands for, and the branches that led to it.
package hardware

import (
	"math"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/record"
)

// Subject is what the events of a profile stand for.
type Subject uint8

// The subjects.
const (
	Samples  Subject = iota
	Accesses         // samples that weigh their latency
	Branches         // one event for each branch of a sample
	Paths            // samples whose branches stand in place of their callers
)

// The labels of a memory access, by perf's names.
const (
	Level              = "mem"
	TLB                = "tlb"
	Snoop              = "snoop"
	Locked             = "locked"
	Blocked            = "blocked"
	DataSymbol         = "symbol_daddr"
	DataObject         = "dso_daddr"
	Latency            = "local_weight"
	TotalLatency       = "weight" // a sample's is its latency, and a row shows the sum
	InstructionLatency = "local_ins_lat"
)

// The labels of a branch, by perf's names.
const (
	FromObject   = "dso_from"
	FromSymbol   = "symbol_from"
	ToObject     = "dso_to"
	ToSymbol     = "symbol_to"
	Mispredicted = "mispredict"
	Cycles       = "cycles"
)

// IsAccessLabel reports whether [LabelAccesses] makes a label.
func IsAccessLabel(name string) bool {
	return slices.Contains([]string{
		Level, TLB, Snoop, Locked, Blocked, DataSymbol, DataObject, Latency, TotalLatency, InstructionLatency,
	}, name)
}

// IsLabel reports whether a label is one of this package's.
func IsLabel(name string) bool {
	return IsAccessLabel(name) ||
		slices.Contains([]string{FromObject, FromSymbol, ToObject, ToSymbol, Mispredicted, Cycles}, name)
}

// NameFunc names a location. All cores call it.
type NameFunc func(stack.Location) stack.Frame

const notAvailable = "N/A"

// measured prints a figure for which the hardware writes 0 when it has none.
func measured(n uint64) string {
	if n == 0 {
		return notAvailable
	}
	return strconv.FormatUint(n, 10)
}

// modeOf returns the mode that an address belongs to, which need not be the sample's.
func modeOf(e *replay.Event, addr uint64) record.Mode {
	if e.Mode != record.ModeUser && e.Mode != record.ModeKernel {
		return e.Mode // A guest's addresses mean nothing in the host's mappings.
	}
	// A 32-bit kernel lies below the sign bit. One whose addresses were hidden is mapped from 0 on.
	if m := e.Task.Kernel.Mapping(addr); addr > math.MaxInt64 || m != nil && m.Start != 0 {
		return record.ModeKernel
	}
	return record.ModeUser
}

func locate(e *replay.Event, addr uint64) stack.Location {
	l := stack.Location{Mode: modeOf(e, addr)}
	l.Object, l.Position = e.Task.Space(l.Mode).Find(addr)
	return l
}
