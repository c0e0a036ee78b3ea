package fleet

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/pmu"
)

func TestMetricsCoverTheTimeSinceTheLastScrape(t *testing.T) {
	testenv.NeedRoot(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file := filepath.Join(t.TempDir(), "metrics.json")
	check(os.WriteFile(file, []byte(`[{"MetricName": "twice", "MetricExpr": "2 * faults * (duration_time > 0)"}]`), 0o600))
	catalog, err := derive.NewCatalog(pmu.System(), []string{file})
	check(err)
	plan, err := catalog.Plan(derive.Request{Names: []string{"twice"}, NoGroups: true})
	check(err)
	cgroup := testenv.NewCgroup(t)
	options := Options{Cgroups: cgroup.Name, MaxCgroups: 1, Notice: func(text string) { t.Log(text) }}
	options.Registry = filepath.Join(t.TempDir(), "registry") // outside bpffs, so that nothing is pinned
	check(options.AddMetrics(plan))
	collector, err := Open(options)
	check(err)
	defer collector.Close()
	collector.Collect()
	name := "/" + strings.TrimPrefix(cgroup.Name, "/")
	before := 0.0
	for range 2 {
		check(cgroup.Enter(t, exec.Command("true")).Run())
		totals := collector.Collect().Events
		rows, figures := totals.Cgroups.Rows[name], totals.Figures[name]
		if len(rows) != 1 || len(figures) != 1 || len(totals.Machine) != 1 || len(totals.Figures[""]) != 1 {
			t.Fatalf("got %+v", totals)
		}
		if want := 2 * (rows[0].Value - before); want == 0 || figures[0].Value != want {
			t.Errorf("got %+v, want %v", figures[0], want)
		}
		before = rows[0].Value
	}
}
