package programs

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func interval() Interval {
	return Interval{End: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Length: 2 * time.Second, Programs: []Usage{
		{ID: 9, New: true, Gone: true},
		{ID: 3, Name: new("idle\x1b"), Type: new("kprobe"), Runs: new(uint64(0)), RunTime: new(uint64(0)), Misses: new(uint64(5))},
		{ID: 12, Name: new("busy"), Type: new("xdp"), New: true, Runs: new(uint64(1000)), RunTime: new(uint64(5e8)), Misses: new(uint64(0))},
	}}
}

func TestLines(t *testing.T) {
	want := []string{
		"03:04:05  2 loaded, 2 new, 1 gone, 25.00% of a CPU in 2.00 s; brief programs may be missing",
		"ID     CPU%   RUNS/s   NS/RUN   MISSES  STATE  NAME      TYPE",
		"12    25.00    500.0   500000        0  new    busy      xdp",
		` 3     0.00      0.0        -        5  -      idle\x1b  kprobe`,
		" 9  unknown  unknown  unknown  unknown  brief  unknown   unknown",
	}
	if diff := cmp.Diff(want, interval().Lines(ByShare)); diff != "" {
		t.Error(diff)
	}
	if first := interval().Lines(ByMisses)[2]; first != want[3] {
		t.Errorf("by misses, the first row is %q", first)
	}
}

func TestJSON(t *testing.T) {
	in := interval()
	in.Programs = in.Programs[:1]
	var out strings.Builder
	if err := in.JSON(&out, ByShare); err != nil {
		t.Fatal(err)
	}
	if err := ListJSON(&out, nil); err != nil {
		t.Fatal(err)
	}
	want := `{"time":"2026-01-02T03:04:05Z","interval_ns":2000000000,"complete":false,"programs":[{"id":9,"name":null,"type":null,"new":true,"gone":true,` +
		`"runs":null,"run_time_ns":null,"recursion_misses":null,"cpu_percent":null,"runs_per_second":null,"ns_per_run":null}]}` + "\n" + `{"programs":[]}` + "\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
