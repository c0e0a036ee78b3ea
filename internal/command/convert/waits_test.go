package convert_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

func TestWaitsAreWeighedByTime(t *testing.T) {
	testenv.NeedHost(t)
	path := testprofile.WriteWaits(t)
	run := func(args ...string) string {
		return testenv.Run(t, testenv.Sideband(t), append(args, "-i", path)...).Stdout
	}
	for want, args := range map[string][]string{
		"app;main;lock 60000000\n":               {"convert", "--to", "folded", "-e", "offcpu-time"},
		"app;main;work;state=running 30000000\n": {"convert", "--to", "folded", "-e", "wall-clock"},
		"60.000 ms  sleeping   idle/8":           {"report", "--stdio", "-g", "none", "--sort", "state,waker"},
		"20.000 ms  sleeping  idle/8":            {"report", "--stdio", "-g", "none", "--sort", "state,waker", "--time", "1.04,1.06"},
		"60.000 ms sleeping, woken by idle/8:":   {"script"},
		`"state":"preempted","waker":null`:       {"script", "--json"},
	} {
		if got := run(args...); !strings.Contains(got, want) {
			t.Errorf("%v lacks %q:\n%s", args, want, got)
		}
	}
	if got := testenv.Run(t, testenv.Sideband(t), "diff", path, path).Stdout; strings.Count(got, "60.000 ms") != 2 {
		t.Errorf("diff shows no times:\n%s", got)
	}

	var profile struct {
		Meta    struct{ Interval float64 }
		Threads []struct {
			TID              int
			Samples, Markers struct{ Data [][]json.RawMessage }
			StringTable      []string
		}
	}
	if err := json.Unmarshal([]byte(run("convert", "--to", "firefox")), &profile); err != nil {
		t.Fatal(err)
	}
	for _, thread := range profile.Threads {
		if got := float64(len(thread.Samples.Data)) * profile.Meta.Interval; got != 100 {
			t.Errorf("thread %d has samples for %v ms of its 100", thread.TID, got)
		}
		var name int
		_ = json.Unmarshal(thread.Markers.Data[0][0], &name)
		if thread.StringTable[name] != "sleeping" {
			t.Errorf("thread %d first has the marker %q", thread.TID, thread.StringTable[name])
		}
	}
	if len(profile.Threads) != 2 {
		t.Errorf("%d threads", len(profile.Threads))
	}
}
