package machines

import (
	"maps"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
)

const ownMetrics = `[
{"MetricName": "ipc", "MetricExpr": "instructions / cycles", "MetricGroup": "Mine"},
{"MetricName": "miss_rate", "MetricExpr": "d_ratio(branch\\-misses, branches)", "ScaleUnit": "100%",
 "MetricGroup": "Mine"},
{"MetricName": "half", "MetricExpr": "ipc / 2 if #smt_on else no.such_event"},
{"MetricName": "rare", "MetricExpr": "r7 / instructions"},
{"MetricName": "absent", "MetricExpr": "no.such_event / cycles"},
{"MetricName": "unsupported", "MetricExpr": "bus\\-cycles / cycles"},
{"MetricName": "by_zero", "MetricExpr": "d_ratio(cycles, r8)"},
{"MetricName": "per_unit", "MetricExpr": "imc@cas_count_read@ / source_count(imc@cas_count_read@) / #num_packages"},
{"MetricName": "six", "MetricExpr": "r1 + r2 + r3 + r4 + r5 + r6"},
{"MetricName": "loop", "MetricExpr": "loop + 1"}
]`

func withOwnMetrics(t *testing.T, m *simulated.Machine) (b *bed, stat string) {
	t.Helper()
	b = boot(t, m)
	b.Counts = map[string]uint64{
		"cpu/0x3c": 4000, "cpu/0xc0": 10000, "cpu/0xc4": 800, "cpu/0xc5": 24, "cpu/0x7": 3, "cpu/0x8": 0,
		"uncore_imc_0/0xcf05": 100, "uncore_imc_1/0xcf05": 500,
	}
	return b, "stat --metrics-file " + b.write("own.json", ownMetrics)
}

func TestOwnMetrics(t *testing.T) {
	b, stat := withOwnMetrics(t, simulated.IntelServer(8))
	b.expect(stat+" -M mine,half /bin/true", "10000 instructions # 2.50 ipc", "# 1.25 half", "3.00 % miss_rate", "!clock")
	members := 0
	for _, o := range b.opened() {
		if o.Member {
			members++
		}
	}
	if len(b.opened()) != 4 || members != 2 {
		t.Errorf("want two groups of two, got %+v", b.opened())
	}
	b.expect(stat+" -x, -M IPC,rare -r 2 /bin/true", "2.50,ipc", "0.0003,rare")
	b.expect(stat+" -j -M ipc /bin/true", `"metric-value" : 2.500000, "metric-unit" : "ipc"`)
	b.expect(stat+" -x, -a -M per_unit /bin/true", "300.00,per_unit")
	b.expect(stat+" -x, -a --no-merge -M per_unit /bin/true", "300.00,per_unit")
	b.expect(stat+" -x, -a --per-socket --metric-only -M mine /bin/true",
		"socket,cpus,ipc,% miss_rate\nS0,4,2.50,3.00\nS1,4,2.50,3.00\n")
	b.expect(stat+" -x, -a -I 10 --interval-count 2 --metric-only -M ipc", "time,ipc\n", ",2.50\n", ",2.50\n")
	b.expect(stat+" -j --metric-only -M mine /bin/true", `{"ipc" : 2.500000, "% miss_rate" : 3.000000}`)
	b.expect("stat --metric-only -e cycles,instructions /bin/true", "insn per cycle", "2.50", "!10000")
	b.expect("list metric --details --metrics-file own.json ipc", "ipc [Metric]", "[instructions / cycles]", "!rare")
	b.expect("list metricgroup --metrics-file own.json", "Mine:\nipc\nmiss_rate\n", "TopdownL1:")
	b.refuses(stat+" -M loop /bin/true", "refers to itself")
	b.refuses(stat+" -M mis_rate /bin/true", "Did you mean miss_rate?")
	b.write("own.json", `[{"MetricName": "bad", "MetricExpr": "cycles / * 2"}]`)
	b.refuses(stat+" -M bad /bin/true", "own.json: metric bad: expected a number or a name at column 10")
}

func TestMetricsAsPeopleWriteThem(t *testing.T) {
	b, stat := withOwnMetrics(t, simulated.IntelServer(8))
	b.write("own.json", "\ufeff[\r\n\r\n"+`
{"metricname": " IPC ", "MetricExpr": " Instructions / CYCLES ", "MetricGroup": "Mine, Other"},
{"MetricName": "twice", "MetricExpr": "2 * ipc", "MetricGroup": "mine"},
{"MetricName": "hyphen", "MetricExpr": "branch-misses / branches"},
{"MetricName": "huge", "MetricExpr": "cycles * 1e300", "ScaleUnit": "1e300x"}]`)
	b.expect(stat+" -x, -M ipc /bin/true", "2.50,IPC\n")
	b.expect(stat+" -x, -M mine /bin/true", "2.50,IPC\n", "5.00,twice")
	b.expect(stat+" -M hyphen /bin/true", "unknown hyphen", "a hyphen subtracts")
	b.expect(stat+" -j -M huge /bin/true", `"metric-value" : null`, "too large")
	b.refuses(stat+" -M ipc, /bin/true", "empty name")

	b.write("own.json", `[{"MetricName": "long", "MetricExpr": "cycles`+strings.Repeat(" ", 100_000)+`"},
{"MetricName": "many", "MetricExpr": "long`+strings.Repeat("+long", 50)+`"}]`)
	b.refuses(stat+" -M many /bin/true", "over 2 MiB")
}

func TestAMetricWithoutAnInputIsUnknown(t *testing.T) {
	b, stat := withOwnMetrics(t, simulated.IntelServer(8))
	b.expect(stat+" -M absent,ipc /bin/true", `unknown absent (unknown event "no.such_event")`, "2.50 ipc")
	b.expect(stat+" -x, -M unsupported /bin/true", "unknown,unsupported", "bus-cycles is not supported")
	b.expect(stat+" -j -M by_zero /bin/true", `"metric-value" : null`, "divides by a count of 0")
	b.expect(stat+" -j --metric-only -M by_zero /bin/true", `{"by_zero" : null}`)
}

func TestMetricsMakeRoomForTheWatchdog(t *testing.T) {
	b, stat := withOwnMetrics(t, simulated.AMD(simulated.Zen3))
	b.expect(stat+" -M six /bin/true", "6000.00 six", "!estimate")
	b.Watchdog = true
	b.expect(stat+" -M six /bin/true", "NMI watchdog", "6000.00 six")
	b.expect(stat+" -M ipc /bin/true", "!watchdog")
}

func TestMetricsOfEachKindOfCore(t *testing.T) {
	b, stat := withOwnMetrics(t, simulated.IntelHybrid())
	b.Counts = map[string]uint64{
		"cpu_core/0xc0": 3000, "cpu_atom/0xc0": 500,
		"cpu_atom/0xc2": 100, "cpu_atom/0x73": 200, "cpu_atom/0x71": 600, "cpu_atom/0x74": 100,
	}
	maps.Copy(b.Counts, shares("cpu_core"))
	b.expect(stat+" -M ipc /bin/true", "3.00 ipc [cpu_core]", "0.50 ipc [cpu_atom]")
	b.expect(stat+" -x, -a -A --metric-only -M ipc /bin/true", "CPU1,3.00,\n", "CPU2,,0.50\n")
	b.expect("stat --topdown /bin/true", "55.00 % tma_backend_bound [cpu_core] <==", "-e cpu_core/cache-misses/",
		"60.00 % tma_frontend_bound [cpu_atom] <==")
	b.expect("stat --topdown --cputype atom /bin/true", "cpu_atom", "!cpu_core")
}

func TestNoRateOfACountThatWasScaledForAnotherKindOfCore(t *testing.T) {
	b := boot(t, simulated.IntelHybrid())
	stat := "stat -M rate,mixed --metrics-file " + b.write("own.json", `[
		{"MetricName": "rate", "MetricExpr": "instructions / duration_time"},
		{"MetricName": "mixed", "MetricExpr": "instructions / cycles * duration_time / duration_time"}]`)
	b.Counts = map[string]uint64{"cpu_core/0xc0": 3000, "cpu_atom/0xc0": 500, "cpu_core/0x3c": 1000, "cpu_atom/0x3c": 1000}
	b.expect(stat+" /bin/true", "rate [cpu_core]", "!unknown")
	b.Roaming = true
	b.expect(stat+" /bin/true", "other kind of core", "3.00 mixed [cpu_core]")
	b.expect(stat+" --no-scale /bin/true", "rate [cpu_core]", "!unknown")
	b.expect(stat+" -a /bin/true", "rate [cpu_core]", "!unknown")
}

func TestTopdownOnIntel(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.Counts = shares("cpu")
	b.expect("stat --topdown /bin/true", "20.00 % tma_frontend_bound\n15.00 % tma_bad_speculation\n"+
		"55.00 % tma_backend_bound <== bottleneck\n10.00 % tma_retiring\n",
		"wait for data", "sideband record -g -e cache-misses -- /bin/true")
	b.expect("stat --td-level 2 /bin/true", "12.00 % tma_fetch_latency", "8.00 % tma_fetch_bandwidth",
		"14.00 % tma_branch_mispredicts", "1.00 % tma_machine_clears", "40.00 % tma_memory_bound <==",
		"15.00 % tma_core_bound", "3.00 % tma_heavy_operations", "7.00 % tma_light_operations")
	b.expect("stat --topdown -j /bin/true", `"% tma_retiring" : 10.000000, "bottleneck" : ["% tma_backend_bound"]`)
	b.expect("stat --topdown -a -I 10 --interval-count 1", "time % tma_frontend_bound", "20.00 15.00 * 55.00 10.00")
	b.expect("stat -M TopdownL1 --metric-no-group /bin/true", "55.00 % tma_backend_bound")
	b.expect("stat --td-level 3 /bin/true", "reaches level 2, not 3", "list --fetch", "tma_memory_bound")

	b.useTables(b.writeIntelTables("tables"))
	b.Counts["cpu/0x20020d1"] = 660
	b.expect("stat --td-level 3 /bin/true", "40.00 % tma_memory_bound", "33.00 % tma_far_bound <==",
		"tma_far_bound: Loads wait for far memory.\n", "-e loads.far")
}

func TestTopdownOnAMD(t *testing.T) {
	for cpuid, cycles := range map[string]uint64{simulated.Zen4: 4000, simulated.Zen5: 3000} {
		b := boot(t, simulated.AMD(cpuid))
		b.Counts = map[string]uint64{
			"cpu/0x76": cycles, "cpu/0x1000001a0": 9600, "cpu/0x100001ea0": 4800, "cpu/0x1000060a0": 1200,
			"cpu/0x7aa": 8400, "cpu/0xc1": 6000,
		}
		b.expect("stat --topdown /bin/true", "40.00 % frontend_bound <==", "10.00 % bad_speculation",
			"20.00 % backend_bound", "5.00 % smt_contention", "25.00 % retiring")
	}
	boot(t, simulated.AMD(simulated.Zen3)).refuses("stat --topdown /bin/true", "no top-down events")
}

func TestTopdownOnArm(t *testing.T) {
	b := boot(t, simulated.ArmServer())
	b.Counts = map[string]uint64{}
	for code, count := range map[string]uint64{
		"0x11": 1000, "0x3e": 1200, "0x3d": 2800, "0x3f": 4000, "0x3a": 4500, "0x3b": 5000,
	} {
		b.Counts["armv8_pmuv3_0/"+code] = count
	}
	b.expect("stat --topdown /bin/true", "15.00 % frontend_bound", "5.00 % bad_speculation", "35.00 % backend_bound",
		"45.00 % retiring <==")
	b.env = append(b.env, "PERF_CPUID=0x00000000410fd490") // an early N2, which counts a slot too many
	b.expect("stat --topdown /bin/true", "2.50 % frontend_bound")
}
