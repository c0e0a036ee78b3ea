package metric

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideband-perf/sideband/record"
)

func TestDerive(t *testing.T) {
	hardware := func(config uint64) record.Attr { return record.Attr{Config: config} }
	clock := record.Attr{Type: record.PMUSoftware, Config: record.SoftwareTaskClock}
	faults := record.Attr{Type: record.PMUSoftware, Config: record.SoftwarePageFaults}
	const atom = 8 << 32
	counts := []struct {
		attr  record.Attr
		count float64
		want  []Metric
	}{
		{clock, 5e8, []Metric{{Value: 0.25, Unit: "CPUs utilized", Style: Rate}}},
		{faults, 0, []Metric{{Value: 0, Unit: "/sec", Style: Rate}}},
		{faults, 500, []Metric{{Value: 1000, Unit: "/sec", Style: Rate}}},
		{faults, 600, []Metric{{Value: 1.2, Unit: "K/sec", Style: Rate}}},
		{hardware(record.HardwareCycles), 1e9, []Metric{{Value: 2, Unit: "GHz", Style: Rate}}},
		{hardware(record.HardwareInstructions), 2e9, []Metric{{Value: 2, Unit: "insn per cycle", Style: Ratio}, {Value: 0.05, Unit: "stalled cycles per insn", Style: Ratio}}},
		{hardware(record.HardwareStalledFrontend), 1e8, []Metric{{Value: 10, Unit: "frontend cycles idle", Style: Percent}}},
		{hardware(record.HardwareBranches), 1e8, []Metric{{Value: 200, Unit: "M/sec", Style: Rate}}},
		{hardware(record.HardwareBranchMisses), 3e6, []Metric{{Value: 3, Unit: "of all branches", Style: Percent}}},
		{hardware(record.HardwareCacheMisses), 7, nil},
		{record.Attr{Type: record.PMUCache, Config: 2}, 4e9, []Metric{{Value: 8, Unit: "G/sec", Style: Rate}}},
		{record.Attr{Type: record.PMUCache, Config: 0x10002}, 1e9, []Metric{{Value: 25, Unit: "of all LL-cache accesses", Style: Percent}}},
		{record.Attr{Config: record.HardwareInstructions, Flags: record.FlagExcludeKernel}, 5, nil},
		{hardware(atom | record.HardwareCycles), 100, []Metric{{Value: 2e-7, Unit: "GHz", Style: Rate}}},
		{hardware(atom | record.HardwareInstructions), 50, []Metric{{Value: 0.5, Unit: "insn per cycle", Style: Ratio}}},
	}
	peers := Peers{Elapsed: 2 * time.Second}
	for _, c := range counts {
		peers.Add(c.attr, c.count)
	}
	for _, c := range counts {
		if diff := cmp.Diff(c.want, peers.Derive(c.attr, c.count), cmpopts.EquateApprox(1e-12, 0)); diff != "" {
			t.Errorf("type %d, config %#x: %s", c.attr.Type, c.attr.Config, diff)
		}
	}
	if got := new(Peers).Derive(faults, 10); got != nil {
		t.Errorf("a rate without a clock: %v", got)
	}
}

func TestSeries(t *testing.T) {
	var s Series
	// Three runs for which perf printed 0.0012286 +- 0.0000572 (4.65%).
	for _, seconds := range []float64{0.0013407, 0.0011925, 0.0011527} {
		s.Add(seconds)
	}
	if math.Abs(s.Mean()-0.0012286) > 1e-7 || math.Abs(s.StandardError()-0.0000572) > 1e-7 ||
		math.Abs(s.Noise()-4.65) > 0.01 {
		t.Errorf("got %v +- %v (%v%%)", s.Mean(), s.StandardError(), s.Noise())
	}
}
