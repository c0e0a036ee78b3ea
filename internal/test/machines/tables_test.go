package machines

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/simulated"
)

// The tables of these tests are made up.
const intelEvents = `{"Header": {}, "Events": [
{"EventName": "LOADS.FAR", "EventCode": "0xd1", "UMask": "0x20", "BriefDescription": "Loads from afar."},
{"EventName": "STALLS.LONG", "EventCode": "0xa3", "UMask": "0x04", "CounterMask": "12", "Invert": "1"},
{"EventName": "REPLY.WIDE", "EventCode": "0x2A,0x2B", "UMask": "0x01", "MSRIndex": "0x1a6,0x1a7",
 "MSRValue": "0x3FBFC00001"},
{"EventName": "INST_RETIRED.ANY", "EventCode": "0x00", "UMask": "0x01", "Counter": "Fixed counter 0"},
{"EventName": "UNC_LOOKUPS", "Unit": "CHA", "EventCode": "0x35", "UMask": "0x01", "UMaskExt": "0x10C81682"},
{"EventName": "UNC_FLITS", "Unit": "UPI LL", "EventCode": "0x2"}
]}`

const intelMetrics = `{"Metrics": [
{"MetricName": "Backend_Bound", "Category": "TMA", "Level": 1, "UnitOfMeasure": "percent", "Formula": "100 * a / b",
 "Events": [{"Name": "PERF_METRICS.BACKEND_BOUND", "Alias": "a"}, {"Name": "slots:perf_metrics", "Alias": "b"}]},
{"MetricName": "Memory_Bound", "Category": "TMA", "Level": 2, "ParentCategory": "Backend_Bound",
 "UnitOfMeasure": "percent", "Formula": "100 * a / b",
 "Events": [{"Name": "PERF_METRICS.MEMORY_BOUND", "Alias": "a"}, {"Name": "slots", "Alias": "b"}]},
{"MetricName": "Far_Bound", "Category": "TMA", "Level": 3, "ParentCategory": "Memory_Bound",
 "UnitOfMeasure": "percent", "Formula": "100 * a / (b * c)", "LocateWith": "LOADS.FAR",
 "BriefDescription": "Loads wait for far memory. More words.",
 "Events": [{"Name": "LOADS.FAR:c2", "Alias": "a"}, {"Name": "INST_RETIRED.ANY", "Alias": "b"}],
 "Constants": [{"Name": "SOCKET_COUNT", "Alias": "c"}]}
]}`

const intelIndex = "Family-model,Version,Filename,EventType\r\n\r\n" +
	"GenuineIntel-6-8,V1,/other.json,core\r\n" +
	"GenuineIntel-6-8F-[89],V1,/X/events.json,core\r\nGenuineIntel-6-8F,V1,/X/metrics.json,metrics\r\n"

func (b *bed) writeIntelTables(folder string) string {
	b.write(folder+"/X/events.json", intelEvents)
	b.write(folder+"/X/metrics.json", intelMetrics)
	return filepath.Dir(b.write(folder+"/mapfile.csv", intelIndex))
}

func TestVendorEvents(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	b.refuses("stat -e loads.far /bin/true", "list --fetch")
	b.writeIntelTables(".local/share/sideband/event-tables")
	b.Counts = map[string]uint64{
		"cpu/0x20d1": 11, "cpu/0xc8004a3": 22, "cpu/0x12a/0x3fbfc00001": 33, "cpu/0xc0": 44, "cpu/0x10020d1": 55,
		"uncore_cha_0/0x10c8168200000135": 100, "uncore_cha_1/0x10c8168200000135": 5,
	}
	b.expect("stat -x, -e LOADS.far:u,stalls.long,reply.wide,inst_retired.any,cpu/loads.far,cmask=1/ /bin/true",
		"11,,loads.far:u", "22,,stalls.long", "33,,reply.wide", "44,,inst_retired.any", "55,,")
	b.expect("stat -x, -a -e unc_lookups /bin/true", "210,,unc_lookups")
	b.expect("stat -vv -e loads.far /bin/true", "perf_event_attr", "type 4\n", "config 0x20d1\n")
	b.expect("list --details loads.", "loads.far [Vendor event, cpu]", "[Loads from afar.]", "cpu/event=0xd1,umask=0x20/")
	b.expect("list -j unc_", `"Unit": "uncore_cha"`, "!unc_flits")
	b.refuses("stat -e loads.fra /bin/true", "Did you mean loads.far?")
	b.refuses("stat -e unc_flits /bin/true", "uncore_upi, which this machine lacks")
}

func TestPerfsFormatOnBigLittle(t *testing.T) {
	b := boot(t, simulated.BigLittle())
	b.write("t/arch/arm64/mapfile.csv",
		"# MIDR\n0x00000000410fd050,v1,arm/little,core\n0x00000000410fd0b0,v1,arm/big,core\n")
	b.write("t/arch/arm64/common.json", `[{"EventName": "WALKS", "EventCode": "0x34"}]`)
	b.write("t/arch/arm64/arm/little/tlb.json", `[{"ArchStdEvent": "WALKS"}]`)
	b.write("t/arch/arm64/arm/big/tlb.json", `[{"EventName": "WALKS", "EventCode": "0xc4"}]`)
	b.useTables(b.dir + "/t")
	b.Counts = map[string]uint64{"armv8_cortex_a55/0x34": 5, "armv8_cortex_a76/0xc4": 7}
	b.expect("stat -x, -e walks /bin/true", "5,,armv8_cortex_a55/walks/", "7,,armv8_cortex_a76/walks/")
}

func TestDamagedTables(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	for text, message := range map[string]string{
		"[\n{\"EventName\": \"a.b\",, }]":                     "t.json:2:21: invalid character",
		"[\n\n{\"EventName\": \"a.b\", \"UMask\": \"0xZZ\"}]": `t.json:3:15: a.b: "0xZZ" is not a number`,
		"[\n{\"EventName\": \"a.b\", \"UMask\": []}]":         "t.json:2:",
		"[{\"EventName\": \"a":                                "t.json:1:17: unexpected end",
		`[{"EventName": "a.b", "AnyThread": "1"}]`:            "the term any",
	} {
		b.useTables(b.write("t.json", text))
		b.refuses("stat -e a.b /bin/true", message)
	}
	b.expect("stat -x, -e cycles,slots /bin/true", "1000,,cycles") // no name needs the table
	b.useTables(filepath.Dir(b.write("t/mapfile.csv", "GenuineIntel-6-8F,V1,/../../x.json,core")))
	b.refuses("stat -e a.b /bin/true", "mapfile.csv: line 1")
	b.useTables(b.dir + "/absent")
	b.refuses("stat -e a.b /bin/true", "SIDEBAND_EVENT_TABLES")
}

func TestFetch(t *testing.T) {
	b := boot(t, simulated.IntelServer(8))
	published := b.writeIntelTables("published")
	server := httptest.NewServer(http.FileServer(http.Dir(published)))
	defer server.Close()
	b.env = append(b.env, "SIDEBAND_EVENT_TABLES_URL="+server.URL)
	b.expect("list --fetch", "saved 2 tables")
	b.expect("stat -x, -e loads.far /bin/true", "1000,,loads.far")

	b.write("published/X/events.json", strings.ReplaceAll(intelEvents, "LOADS.FAR", "LOADS.NEAR"))
	b.write("published/X/metrics.json", "<html>")
	b.refuses("list --fetch", "damaged")
	must(t, os.Remove(published+"/X/metrics.json"))
	b.refuses("list --fetch", "404")
	b.expect("stat -x, -e loads.far /bin/true", "1000,,loads.far")

	b.env = append(b.env, "PERF_CPUID=GenuineIntel-6-1-1")
	b.refuses("list --fetch", "no tables for this CPU")
	b.env = append(b.env, "PERF_CPUID="+simulated.Zen4)
	b.refuses("list --fetch", "only Intel's")
}
