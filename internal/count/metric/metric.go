// Package metric derives figures from counts: rates, ratios, and the spread of repeated runs.
package metric

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Style says how a figure is written.
type Style uint8

// The styles of perf.
const (
	Rate    Style = iota // three decimals
	Ratio                // two decimals
	Percent              // two decimals and a percent sign
)

// Metric is a figure that follows from a count and its peers.
type Metric struct {
	Value float64
	Unit  string
	Style Style

	// A named metric has these too.
	Name       string
	Core       string // the kind of core that it is for, on a hybrid CPU
	Order      int    // among the metrics that were asked for
	Unknown    string // why there is no value, if there is none
	Node       *Node  // nil outside top-down analysis
	Bottleneck bool
}

// event identifies an event by what it counts.
type event struct {
	kind   record.PMUType
	config uint64
}

// key adds what two counts must share to be compared: the kind of core, and the
// privilege levels counted.
type key struct {
	event
	core    uint32
	exclude record.Flags
}

const exclusions = record.FlagExcludeUser | record.FlagExcludeKernel | record.FlagExcludeHypervisor |
	record.FlagExcludeHost | record.FlagExcludeIdle

func keyOf(attr record.Attr) key {
	k := key{event: event{attr.Type, attr.Config}, exclude: attr.Flags & exclusions}
	if attr.Type == record.PMUHardware || attr.Type == record.PMUCache {
		k.core = uint32(attr.Config >> 32)
		k.config = attr.Config & (1<<32 - 1)
	}
	return k
}

// cacheReadMiss turns the config of a cache's reads into that of their misses.
const cacheReadMiss = 1 << 16

// IsClock reports whether attr counts nanoseconds of CPU time.
func IsClock(attr record.Attr) bool {
	return attr.Type == record.PMUSoftware &&
		(attr.Config == record.SoftwareCPUClock || attr.Config == record.SoftwareTaskClock)
}

// Peers holds counts that were taken in one place over one span.
type Peers struct {
	Elapsed time.Duration
	Others  *Peers // stand in for the counts that these lack; may be nil
	clock   float64
	counts  map[key]float64
}

// Add records a count, scaled for multiplexing. Of two counts of one event, the first stands.
func (p *Peers) Add(attr record.Attr, count float64) {
	if IsClock(attr) && p.clock == 0 {
		p.clock = count
	}
	if p.counts == nil {
		p.counts = make(map[key]float64)
	}
	if k := keyOf(attr); p.counts[k] == 0 {
		p.counts[k] = count
	}
}

// Derive returns the figures for a count. There are none where a peer is missing or zero.
func (p *Peers) Derive(attr record.Attr, count float64) []Metric {
	k := keyOf(attr)
	peer := func(config uint64) float64 {
		other := k
		other.config = config
		if count, ok := p.counts[other]; ok || p.Others == nil {
			return count
		}
		return p.Others.counts[other]
	}
	clock := p.clock
	if clock == 0 && p.Others != nil {
		clock = p.Others.clock
	}
	if whole, unit, ok := k.share(); ok {
		return quotient(100*count, peer(whole), unit, Percent)
	}
	switch {
	case IsClock(attr):
		return quotient(count, float64(p.Elapsed), "CPUs utilized", Rate)
	case k.event == event{record.PMUHardware, record.HardwareCycles}:
		return quotient(count, clock, "GHz", Rate)
	case k.event == event{record.PMUHardware, record.HardwareInstructions}:
		figures := quotient(count, peer(record.HardwareCycles), "insn per cycle", Ratio)
		if stalled := max(peer(record.HardwareStalledFrontend), peer(record.HardwareStalledBackend)); stalled > 0 {
			figures = append(figures, quotient(stalled, count, "stalled cycles per insn", Ratio)...)
		}
		return figures
	}
	return PerSecond(count, clock)
}

// share returns the config of the event that this one is a part of.
func (e event) share() (whole uint64, unit string, ok bool) {
	switch e {
	case event{record.PMUHardware, record.HardwareBranchMisses}:
		return record.HardwareBranches, "of all branches", true
	case event{record.PMUHardware, record.HardwareCacheMisses}:
		return record.HardwareCacheReferences, "of all cache refs", true
	case event{record.PMUHardware, record.HardwareStalledFrontend}:
		return record.HardwareCycles, "frontend cycles idle", true
	case event{record.PMUHardware, record.HardwareStalledBackend}:
		return record.HardwareCycles, "backend cycles idle", true
	}
	for cache, name := range [...]string{"L1-dcache", "L1-icache", "LL-cache", "dTLB cache", "iTLB cache"} {
		if e == (event{record.PMUCache, uint64(cache) | cacheReadMiss}) {
			return uint64(cache), "of all " + name + " accesses", true
		}
	}
	return 0, "", false
}

// PerSecond returns the rate of count over some nanoseconds, in the unit that suits its size.
func PerSecond(count, nanoseconds float64) []Metric {
	unit := "/sec"
	count *= 1e9
	for _, larger := range [...]string{"K/sec", "M/sec", "G/sec"} {
		if count > 1000*nanoseconds {
			count /= 1000
			unit = larger
		}
	}
	return quotient(count, nanoseconds, unit, Rate)
}

// PerRun returns what one run of a BPF program costs, in unit.
func PerRun(count, runs float64, unit string) []Metric {
	if unit != "" {
		unit += " "
	}
	return quotient(count, runs, unit+"per run", Rate)
}

func quotient(part, whole float64, unit string, style Style) []Metric {
	if whole <= 0 {
		return nil
	}
	return []Metric{{Value: part / whole, Unit: unit, Style: style}}
}
