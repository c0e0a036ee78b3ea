package capture

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/record"
)

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContradictionsAreUsageErrors(t *testing.T) {
	for want, job := range map[string]Job{
		"choose a frequency or a period": {Sampling: recorder.Sampling{Frequency: 9, Period: 9}},
		"--all-user and --all-kernel":    {Sampling: recorder.Sampling{AllUser: true, AllKernel: true}},
		"unknown call graph mode":        {Sampling: recorder.Sampling{CallGraph: true, StackMethod: "guess"}},
		"a multiple of 8":                {Sampling: recorder.Sampling{DumpSize: 12}},
		"names a tracepoint":             {Events: []EventList{{Text: "cs", Filters: []string{"x"}}}},
		"cannot be combined":             {Cgroups: []string{"a"}, Target: target.Flags{PIDs: []string{"1"}}},
		"the levels are":                 {Output: Output{Compression: 23}},
		"no file grows":                  {Output: Output{Series: Series{Overwrite: true, EverySize: 1}}},
	} {
		_, err := job.Check()
		if !errors.As(err, new(UsageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestCheckTouchesNothing(t *testing.T) {
	dir := t.TempDir()
	job := Job{
		Events:  []EventList{{Text: "cs"}, {Text: "faults,cpu-clock"}},
		Command: workload.Command{Args: []string{"touch", filepath.Join(dir, "ran")}},
		Output:  Output{Path: filepath.Join(dir, "perf.data")},
	}
	plan, err := job.Check()
	must(t, err)
	check(t, "events", 3, len(plan.Specs()))
	check(t, "files", nil, names(t, dir))
}

func TestThreadsAreNotFollowedUnlessAsked(t *testing.T) {
	self := []string{strconv.Itoa(os.Getpid())}
	for name, c := range map[string]struct {
		job     Job
		inherit bool
	}{
		"a process":          {Job{Target: target.Flags{PIDs: self}}, true},
		"a process alone":    {Job{Target: target.Flags{PIDs: self}, NoInherit: true}, false},
		"a thread":           {Job{Target: target.Flags{TIDs: self}}, false},
		"a thread's spawned": {Job{Target: target.Flags{TIDs: self}, InheritFromThreads: true}, true},
	} {
		plan, err := c.job.Check()
		must(t, err)
		check(t, name, c.inherit, !plan.options.NoInherit)
	}
}

func TestFiltersGoToTracepointsOnly(t *testing.T) {
	specs := []record.Spec{{Attr: record.Attr{Type: record.PMUTracepoint}}, {Attr: record.Attr{Type: record.PMUSoftware}}}
	must(t, applyFilters(specs, []string{"a || b", "c"}))
	check(t, "filters", []string{"(a || b) && (c)", ""}, []string{specs[0].Filter, specs[1].Filter})
}
