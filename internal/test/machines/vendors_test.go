package machines

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/formula"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/test/simulated"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/pmu"
)

// intelsTables returns Intel's own files, which lie beside the corpus.
func intelsTables(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(testenv.Corpus(t), "../event-tables")
	if _, err := os.Stat(dir); err != nil {
		t.Skip(testenv.NoCorpus)
	}
	return dir
}

// perfsTables returns the tables that Debian's perf was built from, which .ci/run unpacks.
func perfsTables(t *testing.T) string {
	t.Helper()
	testenv.NeedHost(t)
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "sideband-ci/pmu-events")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("needs tools/perf/pmu-events of Debian's linux-source-6.1 in " + dir)
	}
	return dir
}

// perfsAttrs returns the type, config and config1 that perf gives each event.
func perfsAttrs(t *testing.T, perf string, names []string) map[string][3]uint64 {
	t.Helper()
	attrs := map[string][3]uint64{}
	out := testenv.Try(t, exec.Command(perf, "stat", "-vv", "-e", strings.Join(names, ","), "/bin/true")).Stderr
	field := regexp.MustCompile(`^  (type|config|\{ bp_addr, config1 \}) +(\w+)`)
	var attr [3]uint64
	for line := range strings.Lines(out) {
		if line == "perf_event_attr:\n" {
			attr = [3]uint64{}
		} else if match := field.FindStringSubmatch(line); match != nil {
			attr[strings.IndexByte("tc{", match[1][0])], _ = strconv.ParseUint(match[2], 0, 64)
		} else if name, _, found := strings.Cut(line, " event is not supported by the kernel"); found {
			attrs[name] = attr
		}
	}
	return attrs
}

func TestEveryCoreEventAgreesWithPerf(t *testing.T) {
	tables := perfsTables(t)
	perf := testenv.Tool(t, "perf")
	for _, m := range []*simulated.Machine{simulated.IntelServer(4), simulated.AMD(simulated.Zen3)} {
		t.Run(m.CPUID, func(t *testing.T) {
			m.Units = m.Units[:1]
			m.Units[0].Type = 4000 // no kernel has it, so perf reports each event in turn
			b := boot(t, m)
			b.useTables(tables)
			b.enter()
			table, err := new(eventtable.Library).For(m.CPUID)
			must(t, err)
			events, err := table.Events()
			must(t, err)
			var names []string
			for _, e := range events {
				if e.Unit == "" {
					names = append(names, e.Name)
				}
			}
			want := perfsAttrs(t, perf, names)
			catalog := pmu.System()
			for _, name := range names {
				specs, err := catalog.Parse(name)
				must(t, err)
				a := specs[0].Attr
				if got := [3]uint64{uint64(a.Type), a.Config, a.Config1}; got != want[name] {
					t.Errorf("%s: got %#x, perf has %#x", name, got, want[name])
				}
			}
			t.Log(len(names), "events")
			if len(names) < 200 {
				t.Error("too few events")
			}
		})
	}
}

func TestAnInstalledPerfIsAsked(t *testing.T) {
	b := boot(t, simulated.IntelServer(4))
	must(t, os.Symlink(testenv.Tool(t, "perf"), b.dir+"/perf"))
	b.Counts = map[string]uint64{"cpu/0x20d1": 17, "cpu/0x12a/0x3fbfc00001": 19}
	b.expect("stat -x, -e mem_load_retired.l3_miss,ocr.demand_data_rd.l3_miss /bin/true", "17,,mem", "19,,ocr")
}

func TestIntelsEventsEncodeAsTheirFieldsSay(t *testing.T) {
	tables := intelsTables(t)
	server := simulated.IntelServer(4)
	server.Units = server.Units[:1]
	for i, name := range strings.Fields("cha pcu irp m2pcie iio imc m2m m3upi upi cxlcm cxldp mchbm m2hbm mdf") {
		unit := simulated.Unit{Name: "uncore_" + name + "_0", Type: uint32(20 + i), Driver: simulated.Uncore}
		unit.CPUs = []int{0}
		unit.Files = simulated.UncoreFiles
		server.Units = append(server.Units, unit)
	}
	for _, c := range []struct {
		machine      *simulated.Machine
		file, format string
	}{
		{server, "SPR/events/sapphirerapids_core.json", "%s"},
		{server, "SPR/events/sapphirerapids_uncore.json", "%s"},
		{simulated.IntelHybrid(), "ADL/events/alderlake_goldencove_core.json", "cpu_core/%s/"},
		{simulated.IntelHybrid(), "ADL/events/alderlake_gracemont_core.json", "cpu_atom/%s/"},
	} {
		b := boot(t, c.machine)
		b.useTables(tables)
		b.enter()
		text, err := os.ReadFile(filepath.Join(tables, c.file))
		must(t, err)
		var file struct{ Events []map[string]string }
		must(t, json.Unmarshal(text, &file))
		catalog := pmu.System()
		for _, e := range file.Events {
			specs, err := catalog.Parse(fmt.Sprintf(c.format, e["EventName"]))
			if e["CounterType"] == "FREERUN" && err != nil {
				continue
			}
			must(t, err)
			if a := specs[0].Attr; [2]uint64{a.Config, a.Config1} != configsOf(e) {
				t.Errorf("%s: got %#x and %#x, want %#x", e["EventName"], a.Config, a.Config1, configsOf(e))
			}
		}
	}
}

// configsOf lays an event's fields out as the control registers have them.
func configsOf(e map[string]string) [2]uint64 {
	field := func(name string) uint64 {
		first, _, _ := strings.Cut(e[name], ",")
		n, _ := strconv.ParseUint(first, 0, 64)
		return n
	}
	switch e["EventName"] {
	case "INST_RETIRED.ANY":
		return [2]uint64{0xc0}
	case "CPU_CLK_UNHALTED.THREAD", "CPU_CLK_UNHALTED.CORE":
		return [2]uint64{0x3c}
	}
	high := field("PortMask")<<36 | field("FCMask")<<48
	if high == 0 {
		high = field("UMaskExt") << 32
	}
	low := field("EventCode") | field("UMask")<<8 | field("EdgeDetect")<<18 | field("Invert")<<23
	return [2]uint64{high | field("CounterMask")<<24 | low, field("MSRValue")}
}

func parsesEveryMetric(t *testing.T, dir string) {
	t.Helper()
	parsed := 0
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".json") {
			return err
		}
		metrics, err := eventtable.OfFile(path).Metrics()
		for _, m := range metrics {
			parsed++
			if _, err := formula.Parse(m.Formula); err != nil {
				t.Errorf("%s: %s: %v", path, m.Name, err)
			}
		}
		return err
	}))
	if parsed < 500 {
		t.Errorf("only %d metrics", parsed)
	}
}

// plansEveryMetric checks that most metrics have a value. The rest need units that the simulation lacks.
func plansEveryMetric(t *testing.T, m *simulated.Machine, tables string) {
	t.Helper()
	b := boot(t, m)
	b.useTables(tables)
	b.enter()
	catalog, err := derive.NewCatalog(pmu.System(), nil)
	must(t, err)
	all, err := catalog.All()
	must(t, err)
	var names []string
	for _, m := range all {
		names = append(names, m.Name)
	}
	plan, err := catalog.Plan(derive.Request{Names: names})
	must(t, err)
	unknown := map[string]string{}
	for _, m := range plan.Metrics {
		figure := m.Compute(func(spec int) (float64, string) { return float64(1000 + spec*spec), "" })
		if figure.Unknown != "" {
			unknown[figure.Name] = figure.Unknown
		}
	}
	t.Logf("%d metrics, of which these are unknown: %v", len(plan.Metrics), unknown)
	if len(unknown) > len(plan.Metrics)/4 {
		t.Error("too many are unknown")
	}
}

func TestIntelsMetrics(t *testing.T) {
	tables := intelsTables(t)
	parsesEveryMetric(t, tables)
	plansEveryMetric(t, simulated.IntelServer(4), tables)
	plansEveryMetric(t, simulated.IntelHybrid(), tables)
	b := boot(t, simulated.IntelServer(4))
	b.useTables(tables)
	b.Counts = shares("cpu")
	b.Counts["cpu/0x10ad"] = 100 // dropped operations, which the table takes from the front end's share
	b.expect("stat --td-level 4 /bin/true", "19.00 % tma_frontend_bound", "40.00 % tma_memory_bound <==",
		"tma_l3_bound", "tma_mem_latency", "To find the code")
}

func TestPerfsMetrics(t *testing.T) {
	tables := perfsTables(t)
	parsesEveryMetric(t, tables+"/arch/x86")
	plansEveryMetric(t, simulated.IntelServer(4), tables)
	b := boot(t, simulated.IntelServer(4))
	b.useTables(tables)
	b.Counts = map[string]uint64{"cpu/0xc0": 8000, "cpu/0x3c": 5000, "cpu/0x8d1": 200}
	b.expect("stat -x, --metric-only -M IPC,L1MPKI /bin/true", "IPC,L1MPKI\n1.60,25.00\n")
}
