package machines

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

const nineEvents = "r1,r2,r3,r4,r5,r6,r7,r8,r9"

func TestSlotsLeadsTopdownEvents(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.Counts = shares("cpu")
	for _, events := range []string{
		"{topdown-retiring,slots}", "topdown-retiring", "topdown-retiring,cycles,slots", "{cycles,topdown-retiring}:D",
		"{" + nineEvents + ",topdown-retiring,slots}:W",
	} {
		b.expect("stat -x, -e "+events+" /bin/true", "10000,,slots", "1000,,topdown-retiring", "!not supported")
	}
	b.expect("stat -x, -e topdown-retiring:u,topdown-be-bound:u /bin/true",
		"10000,,slots:u", "1000,,topdown-retiring:u", "5500,,topdown-be-bound:u")
}

func TestTheEventAfterSlotsSamples(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.run("record --no-bpf-event -e {slots,cycles,topdown-retiring}:S /bin/true")
	seen := 0
	for _, o := range b.opened() {
		if o.Attr.Type == record.PMUSoftware {
			continue
		}
		seen++
		if isCycles := o.Attr.Type == record.PMUHardware; (o.Attr.SamplePeriod != 0) != isCycles {
			t.Errorf("only cycles should sample: %+v", o.Attr)
		}
	}
	if seen != 3*8 {
		t.Errorf("opened %d hardware events, want three on each CPU", seen)
	}
	b.refuses("record -e topdown-retiring /bin/true", "{slots,cycles,topdown-retiring}:S")
	b.refuses("record -e intel_pt// /bin/true", "hardware trace")
}

func TestTopdownEventsAreReadThroughTheKernel(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.enter()
	specs, err := pmu.System().Parse("{topdown-retiring,instructions}")
	must(t, err)
	list, err := perf.OpenSelf(specs, perf.Options{})
	must(t, err)
	defer list.Close()
	var slow []string
	for _, f := range list.Fallbacks() {
		if f.Kind == perf.FallbackSystemCall && f.Message[:20] == "cannot read top-down" {
			slow = f.Events
		}
	}
	if !slices.Equal(slow, []string{"slots", "topdown-retiring"}) {
		t.Errorf("read with a system call: %v", slow)
	}
}

func TestSharedUnits(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.Counts = map[string]uint64{"power/0x2": 3 << 32, "uncore_imc_0/0xcf05": 1 << 14, "uncore_imc_1/0xcf05": 4 << 14}
	b.expect("stat -x, -C 1 -e power/energy-pkg/ /bin/true", "whole package", "3.00,Joules")
	b.expect("stat -x, -A -C 1-3,5 -e power/energy-pkg/ /bin/true", "CPU1,3.00", "CPU5,3.00", "!CPU2")
	b.expect("stat -x, -a -e power/energy-pkg/,imc/cas_count_read/ /bin/true", "6.00,Joules", "10.00,MiB", "!whole")
	b.expect("stat -x, -a --no-merge -e imc/cas_count_read/,cas_count_read /bin/true",
		"2.00,MiB,uncore_imc_0/cas_count_read/", "8.00,MiB,uncore_imc_1/cas_count_read/", "cas_count_read [uncore_imc_0]")
	boot(t, simulated.AMD(simulated.Zen3)).expect("stat -x, -A -C 1,2,6 -e amd_l3/event=1/ /bin/true",
		"last-level cache", "CPU1,1000", "CPU6,1000", "!CPU2")
}

func TestOldBigLittleCountsCycles(t *testing.T) {
	b := boot(t, simulated.BigLittle())
	b.Counts = map[string]uint64{
		"armv8_cortex_a55/0x11": 400, "armv8_cortex_a55/0x8": 200,
		"armv8_cortex_a76/0x11": 700, "armv8_cortex_a76/0x8": 2100,
	}
	b.expect("stat -x, -e cycles,instructions /bin/true", "400,,armv8_cortex_a55/cycles/",
		"700,,armv8_cortex_a76/cycles/", "0.50,insn per cycle", "3.00,insn per cycle")
	b.expect("record --no-bpf-event /bin/true", "!clock")
}

func TestAMDSamplesPreciselyThroughIBS(t *testing.T) {
	b := boot(t, simulated.AMD(simulated.Zen3))
	b.expect("record --no-bpf-event -e cycles:pp /bin/true", "!clock")
	if !slices.ContainsFunc(b.opened(), func(o simulated.Opened) bool { return o.Attr.Precise == 2 }) {
		t.Errorf("no precise event among %+v", b.opened())
	}
}

func TestWatchdogIsBlamed(t *testing.T) {
	b := boot(t, simulated.AMD(simulated.Zen3))
	const line = "stat -e {r1,r2,r3,r4,r5,r6} /bin/true"
	b.expect(line, "1000 r6", "!watchdog")
	b.Watchdog = true
	b.expect(line, "<not counted> r6", "kernel.nmi_watchdog=0")
}

func TestSplitsOfManyCPUs(t *testing.T) {
	b := boot(t, simulated.IntelServer(256))
	b.expect("stat -x, -a -e cycles /bin/true", "256000,,cycles")
	b.expect("stat -x, -a --per-cache -e cycles /bin/true", "S0-D0-L3-ID0,64,64000,", "S1-D0-L3-ID192,64,64000,")
	b.expect("stat -j -a --per-cache=l2 -e cycles /bin/true", `"cache" : "S1-D0-L2-ID254", "aggregate-number" : 2`)
	b.expect("stat -a --per-cluster -e cycles /bin/true", "S0-D0-CLS0 2 2000", "S1-D0-CLS127 2 2000")
	b.refuses("stat -a --per-cache=L5 /bin/true", "no such cache")
}

func TestOneKindOfCore(t *testing.T) {
	b := boot(t, simulated.IntelHybrid())
	b.expect("stat -x, --cputype Atom -e {cycles,instructions},cs /bin/true",
		"cpu_atom/cycles/", "cpu_atom/instructions/", "cs", "!cpu_core")
	b.refuses("stat --cputype big /bin/true", "cpu_core or cpu_atom")
	b.refuses("stat --cputype atom -e slots /bin/true", "no such event")
}
