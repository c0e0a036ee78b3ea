package script

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// switched has a hit of each event in turn, a microsecond apart: 0 is the clock, 1 switches on and 2 off.
func switched(t *testing.T) string {
	t.Helper()
	on, off := synthetic.Faults(0), synthetic.Faults(0)
	on.Name, off.Name, off.IDs = "begin", "end/period=1/", []uint64{3}
	r := synthetic.New(t, synthetic.Clock(0), on, off).Add(synthetic.Comm(1, 1, "one"))
	for i, event := range []int{0, 2, 1, 0, 1, 2, 0, 1, 0} {
		s := synthetic.Sample(1, uint64(i+1)*1000, 0x1000)
		s.Event, s.ID = event, uint64(event)+1
		r.Add(s)
	}
	return r.Write()
}

func TestSwitches(t *testing.T) {
	path := switched(t)
	for args, want := range map[string]string{
		"--switch-on begin":                                       "456789",
		"--switch-on begin --switch-off end":                      "459",
		"--switch-on begin --switch-off end --show-on-off-events": "345689",
		"--switch-off end":                                        "1",
	} {
		got := script(path, "-F time "+args)
		if times := strings.NewReplacer("0", "", ".", "", ":", "", " ", "", "\n", "").Replace(got.Stdout); times != want {
			t.Errorf("%s keeps %s, want %s\n%s", args, times, want, got.Stderr)
		}
	}
}

func TestSwitchesAndDumpsAgreeWithPerf(t *testing.T) {
	testenv.NeedHost(t)
	path := switched(t)
	agree(t, path, "-F time,event --switch-on begin --switch-off end/period=1/", "")
	agree(t, path, "-F time,event --switch-on begin --switch-off end/period=1/ --show-on-off-events", "")
	agree(t, path, "-F time,event -D --show-task-events", `(?s)\A.*?RECORD_COMM`)
}

func TestAFileForEachEvent(t *testing.T) {
	path := switched(t)
	got := script(path, "--per-event-dump -F time --show-task-events")
	if got.Status != 0 || strings.Count(got.Stdout, "\n") != 1 || !strings.Contains(got.Stderr, ".begin.dump (3 samples)") {
		t.Fatalf("got %+v", got)
	}
	for name, want := range map[string]string{
		"cpu-clock":     "0.000001: 0.000004: 0.000007: 0.000009:",
		"begin":         "0.000003: 0.000005: 0.000008:",
		"end_period=1_": "0.000002: 0.000006:",
	} {
		text, err := os.ReadFile(path + "." + name + ".dump")
		check(t, err)
		if got := strings.Join(strings.Fields(string(text)), " "); got != want {
			t.Errorf("%s has %s", name, got)
		}
	}
}

func TestReportFlamegraph(t *testing.T) {
	path := profiles.Recording(t, "one;main;simmer 3").Write()
	dir := t.TempDir()
	t.Chdir(dir)
	for args, name := range map[string]string{"": "flamegraph.html", "--allow-download -o other.html": "other.html"} {
		got := script(path, "report flamegraph "+args)
		page, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || len(page) == 0 || !strings.Contains(got.Stderr, "Wrote "+name+" (samples: 3)") {
			t.Errorf("%q: %v, %+v", args, err, got)
		}
	}
	for _, args := range []string{"report flamegraph -f json", "report flamegraph sleep", "--ns report flamegraph"} {
		if got := script(path, args); got.Status != 129 {
			t.Errorf("%s: got %+v", args, got)
		}
	}
}
