package stat

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// checkQuotient checks that each row with a metric has the quotient of its own count and the next row's.
func checkQuotient(t *testing.T, r report, metrics int) {
	t.Helper()
	for i, row := range r.rows {
		if row.MetricUnit == "quotient" {
			metrics--
			want := row.value() / r.rows[i+1].value()
			within(t, "the metric", row.Metric, want-1e-5, want+1e-5)
		}
	}
	if metrics != 0 {
		t.Errorf("%d metrics are missing from %+v", metrics, r)
	}
}

func TestMetricOfRealCounters(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	file := tempFile(t, `[{"MetricName": "quotient", "MetricExpr": "instructions / cycles"}]`)
	checkQuotient(t, count(t, "--metrics-file", file, "-M", "quotient", "true"), 1)
}

func TestMetricOfEachCgroup(t *testing.T) {
	testenv.NeedRoot(t)
	busy := testenv.NewCgroup(t)
	idle := testenv.NewCgroup(t)
	file := tempFile(t, `[{"MetricName": "quotient", "MetricExpr": "minor\\-faults / page\\-faults"}]`)
	for _, sharing := range []string{"--no-inherit", "--bpf-counters"} {
		cmd := stat(t, "-j", sharing, "--metrics-file", file, "-M", "quotient",
			"--for-each-cgroup", busy.Name+","+idle.Name, "true")
		r := parse(t, stderrOf(t, busy.Enter(t, cmd)))
		if len(r.rows) != 4 || r.rows[2].Cgroup == r.rows[0].Cgroup || r.rows[2].MetricUnit != "quotient" {
			t.Fatalf("%s: want two rows for each cgroup, got %+v", sharing, r)
		}
		r.rows = r.rows[:2]
		checkQuotient(t, r, 1)
	}
}
