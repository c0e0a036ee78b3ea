package pmu_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// describe spells what a spec has beyond the defaults. A member starts with +.
func describe(s record.Spec) string {
	text := fmt.Sprintf("%s %d:%#x", s.Name, s.Attr.Type, s.Attr.Config)
	add := func(set bool, format string, args ...any) {
		if set {
			text += " " + fmt.Sprintf(format, args...)
		}
	}
	a := s.Attr
	add(a.Config1|a.Config2|a.Config3 != 0, "%#x,%#x,%#x", a.Config1, a.Config2, a.Config3)
	add(a.BreakpointType != 0, "access=%d", a.BreakpointType)
	add(a.Flags&record.FlagExcludeKernel != 0, "nokernel")
	add(a.Flags&record.FlagPinned != 0, "pinned")
	add(a.Flags&record.FlagFreq != 0, "freq")
	add(a.SamplePeriod != 0, "every=%d", a.SamplePeriod)
	add(a.SampleType == record.SampleRead, "read")
	add(s.CallGraph != "", "%s,%d,%d", s.CallGraph, a.SampleStackUser, a.SampleMaxStack)
	add(s.PMU != "", "@%s", s.PMU)
	add(s.CPUs != nil, "%v", s.CPUs)
	add(s.CPUOnly, "cpuonly")
	add(s.Unit != "", "%.3g%s", s.Scale, s.Unit)
	add(s.PerPackage, "perpkg")
	add(s.Snapshot, "snapshot")
	add(s.Group != "", "in=%s", s.Group)
	add(s.Weak, "weak")
	add(s.MaxPrecise, "maxprecise")
	add(s.Shared, "shared")
	add(s.Tool != record.ToolNone, "tool=%d", s.Tool)
	if s.Member {
		return "+" + text
	}
	return text
}

var parseTests = []struct{ machine, input, want string }{
	{"", "cycles,branches,branch-misses", "cycles 0:0x0; branches 0:0x4; branch-misses 0:0x5"},
	{"", "minor-faults,major-faults,task-clock", "minor-faults 1:0x5; major-faults 1:0x6; task-clock 1:0x1 1e-06msec"},
	{"", "cpu-clock/config=3/", "cpu-clock/config=3/ 1:0x3"},
	{"", "LLC-store-misses,dTLB-loads,branch-load-misses,l1i-speculative-read", "LLC-store-misses 3:0x10102; dTLB-loads 3:0x3; branch-load-misses 3:0x10005; l1i-speculative-read 3:0x201"},
	{"", "r1a8:u,r0xFF", "r1a8:u 4:0x1a8 nokernel; r0xFF 4:0xff"},
	{"", "duration_time,user_time,system_time", "duration_time 1:0x9 0ns tool=1; user_time 1:0x9 0ns tool=2; system_time 1:0x9 0ns tool=3"},
	{"", "cs:b,cs:P,cs:S", "cs:b 1:0x3 shared; cs:P 1:0x3 maxprecise; cs:S 1:0x3 read"},
	{"", "cs/period=100/,cs/freq=0x10/u,cs/name='a, b/c'/", "cs/period=100/ 1:0x3 every=100; cs/freq=0x10/u 1:0x3 nokernel freq every=16; a, b/c 1:0x3"},
	{"", "cs/name=x,call-graph=DWARF,stack-size=1001,max-stack=9/", "x 1:0x3 dwarf,1008,9"},
	{"", "g{cs,faults}:WD,dummy", "cs 1:0x3 pinned in=g weak; +faults 1:0x2 in=g weak; dummy 1:0x9"},
	{"", "{duration_time,cs,faults}", "cs 1:0x3; +faults 1:0x2; duration_time 1:0x9 0ns tool=1"},
	{"", "mem:0x1000,mem:16/8:w:u", "mem:0x1000 5:0x0 0x1000,0x4,0x0 access=3; mem:16/8:w:u 5:0x0 0x10,0x8,0x0 access=2 nokernel"},
	{"", "mem:8/1/name=a/,mem:8:r/period=2/", "a 5:0x0 0x8,0x1,0x0 access=3; mem:8:r/period=2/ 5:0x0 0x8,0x4,0x0 access=1 every=2"},
	{"", "sched:sched_switch:u,rbd:rbd_lock", "sched:sched_switch:u 2:0x12c nokernel; rbd:rbd_lock 2:0x384"},
	{"", "{sched:*wakeup*/period=2/,cs}", "sched:sched_wakeup/period=2/ 2:0x12d every=2; +sched:sched_wakeup_new/period=2/ 2:0x12e every=2; +cs 1:0x3"},
	{"", "s*:sys_enter_rea?,ftrace:*", "syscalls:sys_enter_read 2:0x2bc; ftrace:print 2:0x5"},

	{server, "cycles", "cycles 0:0x0"},
	{server, "cpu/event=0x1c2,umask=3,inv/u", "cpu/event=0x1c2,umask=3,inv/u 4:0x1008003c2 nokernel @cpu"},
	{server, "cpu/mem-loads/,cpu/ldlat=4,mem-loads/", "cpu/mem-loads/ 4:0x1cd 0x3,0x0,0x0 @cpu; cpu/ldlat=4,mem-loads/ 4:0x1cd 0x4,0x0,0x0 @cpu"},
	{server, "cpu/r1a/,cpu/instructions/,cpu/config=7/", "cpu/r1a/ 4:0x1a @cpu; cpu/instructions/ 0:0x1 @cpu; cpu/config=7/ 4:0x7 @cpu"},
	{server, "{slots:u,cycles,cs}", "slots:u 4:0x400 nokernel @cpu; +cycles 0:0x0; +cs 1:0x3"},
	{server, "power/energy-pkg/", "power/energy-pkg/ 11:0x2 @power [0 28] cpuonly 2.33e-10Joules"},
	{server, "llc_occupancy", "llc_occupancy 12:0x1 @intel_cqm perpkg snapshot"},
	{server, "hv_24x7/ticks,core=2/", "hv_24x7/ticks,core=2/ 13:0x2000020000 @hv_24x7"},
	{server, "imc/event=1/", "imc/event=1/ 20:0x1 @uncore_imc_0 [0] cpuonly; imc/event=1/ 21:0x1 @uncore_imc_2 [0] cpuonly; imc/event=1/ 22:0x1 @uncore_imc_10 [0] cpuonly"},
	{server, "imc_2/cas_read/", "imc_2/cas_read/ 21:0x3 @uncore_imc_2 [0] cpuonly"},
	{server, "uncore_*/data_total/", "uncore_*/data_total/ 23:0xff @uncore_imc_free_running_0 [0] cpuonly"},
	{server, "{imc_?/cas_read/,imc_?/cas_write/}", "imc_?/cas_read/ 20:0x3 @uncore_imc_0 [0] cpuonly; +imc_?/cas_write/ 20:0xc @uncore_imc_0 [0] cpuonly; " +
		"imc_?/cas_read/ 21:0x3 @uncore_imc_2 [0] cpuonly; +imc_?/cas_write/ 21:0xc @uncore_imc_2 [0] cpuonly"},

	{hybrid, "cycles:u", "cpu_core/cycles/u 0:0x400000000 nokernel @cpu_core [0 1]; cpu_atom/cycles/u 0:0xa00000000 nokernel @cpu_atom [2 3]"},
	{hybrid, "LLC-loads", "cpu_core/LLC-loads/ 3:0x400000002 @cpu_core [0 1]; cpu_atom/LLC-loads/ 3:0xa00000002 @cpu_atom [2 3]"},
	{hybrid, "r3c", "cpu_core/r3c/ 4:0x3c @cpu_core [0 1]; cpu_atom/r3c/ 10:0x3c @cpu_atom [2 3]"},
	{hybrid, "mem-stores,slots", "cpu_atom/mem-stores/ 10:0xd0 @cpu_atom [2 3]; cpu_core/mem-stores/ 4:0xcd @cpu_core [0 1]; cpu_core/slots/ 4:0x4 @cpu_core [0 1]"},
	{hybrid, "{cpu_atom/cycles/,cs}", "cpu_atom/cycles/ 0:0xa00000000 @cpu_atom [2 3]; +cs 1:0x3"},
	{hybrid, "{cpu_atom/event=1/,cpu_core/event=2/}", "cpu_atom/event=1/ 10:0x1 @cpu_atom [2 3]; cpu_core/event=2/ 4:0x2 @cpu_core [0 1]"},
	{hybrid, "{cycles,cs,branches}:D", "cpu_core/cycles/ 0:0x400000000 pinned @cpu_core [0 1]; +cpu_core/branches/ 0:0x400000004 @cpu_core [0 1]; " +
		"cpu_atom/cycles/ 0:0xa00000000 pinned @cpu_atom [2 3]; +cpu_atom/branches/ 0:0xa00000004 @cpu_atom [2 3]; cs 1:0x3 pinned"},

	{arm, "cycles,r11,L1D_CACHE", "cycles 0:0x0; r11 4:0x11; l1d_cache 8:0x4 @armv8_pmuv3_0"},
	{arm, "armv8_pmuv3/cpu_cycles,long/", "armv8_pmuv3/cpu_cycles,long/ 8:0x11 0x1,0x0,0x0 @armv8_pmuv3_0"},
	{arm, "arm_spe/inv_event_filter=0xffffffffffffffff,name=s/", "s 9:0x0 0x0,0x0,0xffffffffffffffff @arm_spe_0 [0 1 2 3] cpuonly"},
	{arm, "smmuv3_pmcg/tlb_miss/", "smmuv3_pmcg/tlb_miss/ 14:0x2 @smmuv3_pmcg_27b8a [1] cpuonly"},
}

func mustParse(t *testing.T, c *pmu.Catalog, input string) []record.Spec {
	t.Helper()
	specs, err := c.Parse(input)
	if err != nil {
		t.Fatal(err)
	}
	return specs
}

func TestParse(t *testing.T) {
	for _, test := range parseTests {
		t.Run(test.input, func(t *testing.T) {
			var got []string
			for _, spec := range mustParse(t, catalog(test.machine), test.input) {
				got = append(got, describe(spec))
			}
			if diff := cmp.Diff(strings.Split(test.want, "; "), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAsPeopleType(t *testing.T) {
	c := catalog(server)
	for typed, clean := range map[string]string{
		" Cycles ,\tPAGE-FAULTS ,\r\n":     "cycles,page-faults",
		"{ cs , faults : u , } : k":        "{cs,faults:u}:k",
		"l1-DCACHE-Load-Misses":            "L1-dcache-load-misses",
		"CPU / Event = 0x3c , INV / u":     "cpu/event=0x3c,inv/u",
		"Power/Energy-PKG/,SLOTS":          "power/energy-pkg/,slots",
		"Sched : SCHED_SWITCH":             "sched:sched_switch",
		"MEM:0x10 / 8 : RW, mem:8:W":       "mem:0x10/8:rw,mem:8:w",
		"cs/Period=5/,Duration_Time,R1a":   "cs/period=5/,duration_time,r1a",
		"cycles:U,slots:UK,cs:d,\u00a0cs:": "cycles:u,slots:uk,cs:D,cs:",
	} {
		if diff := cmp.Diff(mustParse(t, c, clean), mustParse(t, c, typed)); diff != "" {
			t.Errorf("%q differs from %q:\n%s", typed, clean, diff)
		}
	}
}

// In an input, ‸ marks where the caret belongs.
var errorTests = []struct{ machine, input, reason, suggestion string }{
	{"", "‸", "expected an event", ""},
	{"", "cs,‸,faults", "expected an event", ""},
	{"", "cs ‸faults", "expected a comma", ""},
	{"", "cs,‸cylces:u", `unknown event "cylces"`, "cycles"},
	{"", "‸page faults", "unknown event", "page-faults"},
	{"", "‸task_clock", "unknown event", "task-clock"},
	{"", "‸instr", "unknown event", "instructions"},
	{"", "‸LLC-laod-misses", "unknown event", "LLC-load-misses"},
	{"", "‸sched_switch", "unknown event", "sched:sched_switch"},
	{"", "‸zzzzzzzz", "unknown event", ""},
	{"", "‸L1-icache-stores", "no such operation", ""},
	{"", "cycles:u‸x", "unknown modifier 'x'", ""},
	{"", "r1a:‸z", "unknown modifier", ""},
	{"", "cs:u‸u", "twice", ""},
	{"", "cs:ppp‸p", "highest precision", ""},
	{"", "{cs:pp}:‸pp", "highest precision", ""},
	{"", "{cs,faults‸", "} that ends the group", ""},
	{"", "{cs,‸{faults}}", "another group", ""},
	{"", "{‸}", "expected an event", ""},
	{"", "cs/period=1‸", "/ that ends the terms", ""},
	{"", "cs/‸perod=1/", "unknown term", "period"},
	{"", "cs/‸period/", "needs a value", ""},
	{"", "cs/period=‸0/", "from 1 to", ""},
	{"", "cs/period=‸1e6/", "expected a number", ""},
	{"", "cs/max-stack=‸65536/", "from 1 to 65535", ""},
	{"", "cs/call-graph=‸up/", "fp, dwarf", ""},
	{"", "cs/‸overwrite/", "not supported", ""},
	{"", "cs/name=‸'a/", "never closed", ""},
	{"", "mem:‸main", "expected a number", ""},
	{"", "mem:8/‸0", "length", ""},
	{"", "mem:8:‸rx", "r, w, rw or x", ""},
	{"", "sched:‸sched_swich", "unknown tracepoint", "sched:sched_switch"},
	{"", "‸shed:sched_switch", "unknown tracepoint", "sched:sched_switch"},
	{"", "sched:‸enable", "unknown tracepoint", ""},
	{"", "‸..:x*", "no tracepoint matches", ""},
	{server, "‸powr/energy-pkg/", "unknown PMU", "power"},
	{server, "power/‸energy-pgk/", "unknown term", "energy-pkg"},
	{server, "power/‸cycles/", "unknown term", ""},
	{server, "cpu/‸evnt=1/", "Its terms are event, inv, ldlat, umask, config", "event"},
	{server, "cpu/umask=‸256/", "the most is 0xff", ""},
	{server, "cpu/slots,‸mem-loads/", "two events", ""},
	{server, "cs,‸hv_24x7/ticks/", "needs a value for core", ""},
	{hybrid, "‸cpu/event=1/", "unknown PMU", "cpu_atom"},
	{damaged, "‸typeless/a/", "cannot read PMU typeless", ""},
	{damaged, "‸bad/wide=1/", "config:0-64", ""},
	{damaged, "‸bad/word=1/", "config9", ""},
	{damaged, "cs,‸bad/big/", "too big", ""},
	{damaged, "‸bad/garbled/", "not a list of terms", ""},
	{damaged, "‸bad/stranger/", "term umask", ""},
	{damaged, "‸bad/scaled/", "scale", ""},
}

func TestErrors(t *testing.T) {
	for _, test := range errorTests {
		before, after, _ := strings.Cut(test.input, "‸")
		specs, err := catalog(test.machine).Parse(before + after)
		var got *pmu.Error
		if !errors.As(err, &got) || specs != nil {
			t.Errorf("%s: got %v, %v", test.input, specs, err)
		} else if got.Offset != len(before) || got.Suggestion != test.suggestion || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%s: want %q and suggestion %q, got:\n%v", test.input, test.reason, test.suggestion, err)
		}
	}
}

func TestCaretInLongAndHostileText(t *testing.T) {
	_, err := catalog("").Parse(strings.Repeat("cs,\n", 500) + "cs/name=é\x1b/,oops" + strings.Repeat(",cs", 500))
	lines := strings.Split(fmt.Sprint(err), "\n")
	shown := []rune(lines[1])
	if at := strings.Index(lines[2], "^"); len(shown) > 120 || !strings.HasPrefix(string(shown[at:]), "oops") || slices.Contains(shown, '\x1b') {
		t.Errorf("got:\n%v", err)
	}
}

func TestLimits(t *testing.T) {
	testenv.NeedHost(t)
	for input, want := range map[string]string{
		strings.Repeat("cs,", 50000):                     "bytes long",
		strings.Repeat("*:*,", 20000):                    "at most 65536 events",
		"cs/" + strings.Repeat("period=1,", 100) + "/":   "at most 64 terms",
		strings.Repeat("x", 100000):                      "unknown event",
		"s:" + strings.Repeat("*a", 50000):               "no tracepoint",
		strings.Repeat("{", 100000):                      "another group",
		"sched:" + strings.Repeat("sched_switch", 10000): "unknown tracepoint",
	} {
		if _, err := catalog(server).Parse(input); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 1000 {
			t.Errorf("%.20s...: want a short error with %q, got %.300v", input, want, err)
		}
	}
}

type spy struct {
	fs.FS
	opened *[]string
}

func (s spy) Open(name string) (fs.File, error) {
	*s.opened = append(*s.opened, name)
	return s.FS.Open(name)
}

func TestPlainNamesReadNextToNothing(t *testing.T) {
	for input, most := range map[string]int{"task-clock,{faults:u,cs},duration_time,mem:8": 0, "cycles,instructions,LLC-loads": 4, "sched:sched_switch": 1} {
		var opened []string
		mustParse(t, pmu.New(spy{sysfs(server), &opened}, spy{files("events/", tracepoints), &opened}), input)
		if len(opened) > most {
			t.Errorf("%s opened %q", input, opened)
		}
	}
}

func TestWithoutFiles(t *testing.T) {
	for _, c := range []*pmu.Catalog{nil, {}, pmu.New(nil, nil)} {
		mustParse(t, c, "cycles,cs")
		if _, err := c.Parse("sched:sched_switch"); err == nil || !strings.Contains(err.Error(), "no tracefs") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSame(t *testing.T) {
	for _, test := range []struct {
		machine, pair string
		want          bool
	}{
		{"", "faults,page-faults:b", true},
		{"", "{cs/name=x,period=5/}:W,context-switches:ukh", true},
		{"", "l1d-miss,L1-dcache-load-misses", true},
		{"", "cycles,ref-cycles", false},
		{"", "cycles,cpu-clock", false},
		{"", "cycles,cycles:u", false},
		{"", "cycles,cycles:G", false},
		{"", "duration_time,dummy", false},
		{"", "duration_time,user_time", false},
		{"", "mem:8:r,mem:8:w", false},
		{server, "cycles:u,cpu/event=0x3c/u", true},
		{server, "cycles,cpu/event=0x3c/u", false},
		{server, "r400,slots", true},
		{server, "cycles,slots", false},
		{hybrid, "cpu_atom/cycles/,cpu_atom/cpu-cycles/", true},
		{hybrid, "cpu_atom/cycles/,cpu_core/cpu-cycles/", false},
		{arm, "cycles,cpu_cycles", true},
		{arm, "r11,cpu_cycles", true},
	} {
		c := catalog(test.machine)
		specs := mustParse(t, c, test.pair)
		if c.Same(specs[0], specs[1]) != test.want || c.Same(specs[1], specs[0]) != test.want {
			t.Errorf("Same(%s) is not %v", test.pair, test.want)
		}
	}
}

func TestEveryListedNameParses(t *testing.T) {
	c := catalog(server)
	for kind, want := range map[pmu.Kind]int{pmu.Hardware: 10, pmu.Software: 12, pmu.Tool: 3, pmu.Cache: 32, pmu.Sysfs: 13, pmu.Tracepoint: 6} {
		entries, err := c.List(kind)
		if err != nil || len(entries) != want {
			t.Errorf("kind %d: got %d entries, want %d: %v", kind, len(entries), want, err)
		}
		for _, e := range entries {
			if strings.Contains(e.Terms, "?") {
				continue
			}
			spec := mustParse(t, c, e.Name)[0]
			if spec.Name != e.Name || e.Alias != "" && !c.Same(spec, mustParse(t, c, e.Alias)[0]) {
				t.Errorf("%+v parses as %+v", e, spec)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, test := range parseTests {
		f.Add(test.input)
	}
	for _, test := range errorTests {
		f.Add(strings.Replace(test.input, "‸", "", 1))
	}
	catalogs := []*pmu.Catalog{catalog(server), catalog(hybrid), catalog(arm + damaged)}
	f.Fuzz(func(t *testing.T, input string) {
		for _, c := range catalogs {
			specs, err := c.Parse(input)
			if failure := (*pmu.Error)(nil); errors.As(err, &failure) {
				if failure.Offset < 0 || failure.Offset > len(input) || !strings.Contains(err.Error(), "^") {
					t.Fatalf("offset %d: %v", failure.Offset, err)
				}
				continue
			}
			if err != nil || len(specs) == 0 || specs[0].Member {
				t.Fatalf("got %+v, %v", specs, err)
			}
			// A name parses back to its event, unless a term or a group has come between.
			spec := specs[0]
			if !strings.Contains(strings.ToLower(input), "name") && !strings.Contains(input, "}") {
				if !slices.ContainsFunc(mustParse(t, c, spec.Name), func(s record.Spec) bool { return s.Attr == spec.Attr }) {
					t.Fatalf("the name of %+v is another event's", spec)
				}
			}
		}
	})
}

func FuzzSysfs(f *testing.F) {
	f.Add("4", "0-3,8", "config:0-7,32-35", "event=0x3c,period=3", "1e-3")
	f.Fuzz(func(t *testing.T, kind, cpus, format, alias, scale string) {
		fsys := sysfs("u/type\nu/cpumask\nu/format/event\nu/events/a\nu/events/a.scale")
		for name, text := range map[string]string{"type": kind, "cpumask": cpus, "format/event": format, "events/a": alias, "events/a.scale": scale} {
			fsys["bus/event_source/devices/u/"+name].Data = []byte(text)
		}
		if specs, err := pmu.New(fsys, nil).Parse("u/a/"); err == nil && (len(specs) != 1 || specs[0].Scale < 0 || !slices.IsSorted(specs[0].CPUs)) {
			t.Fatalf("got %+v", specs)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for _, input := range []string{"task-clock", "cycles,instructions", "sched:sched_switch"} {
		b.Run(input, func(b *testing.B) {
			for b.Loop() {
				if _, err := pmu.System().Parse(input); err != nil {
					b.Skip(err)
				}
			}
		})
	}
}
