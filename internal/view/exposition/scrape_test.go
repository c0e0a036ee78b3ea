package exposition

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

// series returns the lines of a scrape's page, less the comments.
func series(t *testing.T, scrape result.Scrape) string {
	t.Helper()
	var page Page
	page.AddScrape(scrape)
	var all, kept strings.Builder
	if err := page.Write(&all); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(all.String()) {
		if !strings.HasPrefix(line, "#") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func TestUnknownFiguresHaveNoSeries(t *testing.T) {
	got := series(t, result.Scrape{
		Events: &result.EventTotals{
			Machine: []result.Row{
				{Event: "cpu-clock", Source: "bpf", Unit: "msec", Value: 1500, Enabled: 2e9, Running: 2e9},
				{Event: "cycles", Source: "perf_event", Enabled: 2e9, ProbeMissed: &record.Figure{N: 3}},
			},
			Clocks: map[string]bool{"cpu-clock": true},
		},
		Programs: &result.ProgramTotals{
			Programs: []result.ProgramTotal{{ID: 7, Name: "f", Type: "xdp", Runs: 4, RunTime: time.Second / 2}},
		},
	})
	want := `sideband_event_info{event="cpu-clock",source="bpf",unit="seconds"} 1
sideband_event_info{event="cycles",source="perf_event"} 1
sideband_clock_seconds_total{event="cpu-clock"} 1.5
sideband_event_enabled_seconds_total{event="cpu-clock"} 2
sideband_event_enabled_seconds_total{event="cycles"} 2
sideband_event_running_seconds_total{event="cpu-clock"} 2
sideband_event_running_seconds_total{event="cycles"} 0
sideband_event_restarts_total 0
sideband_bpf_program_runs_total{id="7",name="f",type="xdp"} 4
sideband_bpf_program_run_seconds_total{id="7",name="f",type="xdp"} 0.5
sideband_bpf_programs_left_out 0
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCgroupsThatShareALabel(t *testing.T) {
	rows := []result.Row{{Event: "faults", Value: 1}}
	cgroups := &result.CgroupTotals{Rows: map[string][]result.Row{"/\xff": rows, "/\uFFFDff": rows}}
	got := series(t, result.Scrape{Events: &result.EventTotals{Cgroups: cgroups}})
	if strings.Count(got, "sideband_cgroup_events_total") != 1 || !strings.Contains(got, `{cause="error"} 1`) {
		t.Errorf("want one cgroup shown and one left out, got:\n%s", got)
	}
}

func TestInexactCountsAreMarked(t *testing.T) {
	rows := []result.Row{{Event: "faults", Value: 1, Inexact: "a switch is missing"}, {Event: "cs", Value: 1}}
	cgroups := &result.CgroupTotals{Rows: map[string][]result.Row{"/web": rows}}
	got := series(t, result.Scrape{Events: &result.EventTotals{Cgroups: cgroups}})
	const want = `sideband_cgroup_event_inexact{cgroup="/web",event="faults"} 1`
	if strings.Count(got, "_inexact") != 1 || !strings.Contains(got, want) {
		t.Errorf("want faults marked and cs not, got:\n%s", got)
	}
}
