package counts

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
)

// printed returns the output, with a bar for each line end so that padding shows.
func printed(t *testing.T, options Options, write func(*Printer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(NewPrinter(&out, options)); err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(out.String(), "\n", "|\n")
}

func TestTotal(t *testing.T) {
	total := result.Total{
		Subject: "'true'",
		Rows: []result.Row{
			{Event: "task-clock", Source: "bpf", Value: 1234.567, Unit: "msec", Fraction: true, Enabled: 9, Running: 9,
				Metrics: []metric.Metric{{Value: 0.755, Unit: "CPUs utilized"}}},
			{Event: "instructions", Source: "perf_event", Value: 1234567, Enabled: 8, Running: 2,
				Metrics: []metric.Metric{{Value: 0.5, Unit: "insn per cycle", Style: metric.Ratio}, {Value: 2, Unit: "stalled cycles per insn", Style: metric.Ratio}}},
			{Event: "cycles", Source: "perf_event", State: result.NotSupported},
		},
		Elapsed: []time.Duration{1504933},
		Usage:   &result.Usage{User: 1663000},
	}
	for options, want := range map[Options]string{
		{Thousands: true}: `|
 Performance counter stats for 'true':|
|
          1,234.57 msec task-clock                       #    0.755 CPUs utilized          |
         1,234,567      instructions                     #    0.50  insn per cycle         |
                                                         #    2.00  stalled cycles per insn  (25.00%)|
   <not supported>      cycles                                                      |
|
       0.001504933 seconds time elapsed|
|
       0.001663000 seconds user|
       0.000000000 seconds sys|
|
|
`,
		{Format: CSV, Separator: ";"}: `1234.57;msec;task-clock;9;100.00;0.755;CPUs utilized|
1234567;;instructions;2;25.00;0.50;insn per cycle|
;;;;;2.00;stalled cycles per insn|
<not supported>;;cycles;0;100.00;;|
`,
		{Format: JSON}: `{"counter-value" : "1234.567000", "unit" : "msec", "event" : "task-clock", "event-runtime" : 9, "pcnt-running" : 100.00, "metric-value" : 0.755000, "metric-unit" : "CPUs utilized", "source" : "bpf"}|
{"counter-value" : "1234567.000000", "unit" : "", "event" : "instructions", "event-runtime" : 2, "pcnt-running" : 25.00, "metric-value" : 0.500000, "metric-unit" : "insn per cycle", "source" : "perf_event"}|
{"metric-value" : 2.000000, "metric-unit" : "stalled cycles per insn", "source" : "perf_event"}|
{"counter-value" : "<not supported>", "unit" : "", "event" : "cycles", "event-runtime" : 0, "pcnt-running" : 100.00, "metric-value" : 0.000000, "metric-unit" : "", "source" : "perf_event"}|
`,
	} {
		if diff := cmp.Diff(want, printed(t, options, func(p *Printer) error { return p.Total(total) })); diff != "" {
			t.Errorf("%+v: %s", options, diff)
		}
	}
}

func TestTableOfRuns(t *testing.T) {
	got := printed(t, Options{Table: true}, func(p *Printer) error {
		return p.Total(result.Total{Subject: "'true'", Elapsed: []time.Duration{1340660, 1192540, 1152740}})
	})
	const want = `|
 Performance counter stats for 'true' (3 runs):|
|
         # Table of individual measurements:|
         0.0013407 (+0.0001120) ##|
         0.0011925 (-0.0000361) #|
         0.0011527 (-0.0000759) ##|
|
         # Final result:|
         0.0012286 +- 0.0000572 seconds time elapsed  ( +-  4.65% )|
|
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTextStaysText(t *testing.T) {
	const name = "#a,\"b\"\n\x1b[31m\\"
	rows := []result.Row{{Place: result.Place{Name: name, ID: 7}, Event: "cpu/a=1,b=2/", Cgroup: name, Program: result.Program{ID: 3, Name: name}}}
	write := func(format Format) string {
		out := printed(t, Options{Format: format, Separator: ",", Split: result.PerThread, Cgroups: true}, func(p *Printer) error {
			return p.Total(result.Total{Subject: name, Rows: rows, Elapsed: []time.Duration{1}})
		})
		if strings.Contains(out, "\x1b") {
			t.Errorf("format %d lets an escape through: %q", format, out)
		}
		return strings.TrimSuffix(out, "|\n")
	}
	write(Text)

	reader := csv.NewReader(strings.NewReader(write(CSV)))
	reader.Comment = '#'
	if fields, err := reader.Read(); err != nil || len(fields) != 11 || fields[3] != "cpu/a=1,b=2/" {
		t.Errorf("CSV: %q, %v", fields, err)
	}

	var object struct{ Thread, Cgroup string }
	if err := json.Unmarshal([]byte(write(JSON)), &object); err != nil || object.Thread != name+"-7" ||
		object.Cgroup != name {
		t.Errorf("JSON: %q, %v", object, err)
	}
}

func TestInexactCountsAreMarked(t *testing.T) {
	rate := []metric.Metric{{Value: 5, Unit: "/sec"}}
	total := result.Total{
		Rows:    []result.Row{{Event: "faults", Value: 5, Inexact: "a switch is missing", Metrics: rate}},
		Elapsed: []time.Duration{time.Second},
	}
	for options, want := range map[Options]string{
		{}:                            " (inexact: a switch is missing)",
		{Format: CSV, Separator: ","}: "# faults: inexact: a switch is missing|",
		{Format: JSON}:                `, "inexact" : "a switch is missing"}`,

		{MetricOnly: true}: "# inexact: a switch is missing|",
		{Topdown: true}:    "# inexact: a switch is missing|",
		{MetricOnly: true, Format: CSV, Separator: ","}: "# inexact: a switch is missing|",
		{MetricOnly: true, Format: JSON}:                `, "inexact" : "a switch is missing"}`,
	} {
		if got := printed(t, options, func(p *Printer) error { return p.Total(total) }); !strings.Contains(got, want) {
			t.Errorf("%+v: want %q in\n%s", options, want, got)
		}
	}
}
