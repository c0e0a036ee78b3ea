package programs

import (
	"strings"
	"testing"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

func interval() result.ProgramInterval {
	number := func(n uint64) *uint64 { return &n }
	return result.ProgramInterval{
		End:    time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Length: 2 * time.Second,
		Programs: []result.ProgramUsage{
			{ID: 9, New: true, Gone: true},
			{ID: 3, Name: new("idle\x1b"), Type: new("kprobe"), Runs: number(0), RunTime: number(0), Misses: number(5)},
			{
				ID: 12, Name: new("busy"), Type: new("xdp"), New: true,
				Runs: number(1000), RunTime: number(5e8), Misses: number(0),
				ProgramUses: result.ProgramUses{
					Holders:  []result.ProgramHolder{{PID: 7, Comm: "a\x1b"}},
					Pins:     []string{"/p/a", "/p/b"},
					Attached: []string{"xdp ifindex=2"},
				},
			},
		},
	}
}

func TestLines(t *testing.T) {
	want := []string{
		"03:04:05  2 loaded, 2 new, 1 gone, 25.00% of a CPU in 2.00 s; brief programs may be missing",
		"ID     CPU%   RUNS/s   NS/RUN   MISSES  STATE  NAME      TYPE     HOLDERS                    ATTACHED",
		`12    25.00    500.0   500000        0  new    busy      xdp      a\x1b(7), /p/a and 1 more  xdp ifindex=2`,
		` 3     0.00      0.0        -        5  -      idle\x1b  kprobe   unknown                    unknown`,
		" 9  unknown  unknown  unknown  unknown  brief  unknown   unknown  unknown                    unknown",
	}
	if diff := cmp.Diff(want, Lines(interval(), ByShare)); diff != "" {
		t.Error(diff)
	}
	if first := Lines(interval(), ByMisses)[2]; first != want[3] {
		t.Errorf("by misses, the first row is %q", first)
	}
}

func TestJSON(t *testing.T) {
	in := interval()
	in.Programs = in.Programs[:1]
	var out strings.Builder
	if err := JSON(&out, in, ByShare); err != nil {
		t.Fatal(err)
	}
	if err := ListJSON(&out, nil); err != nil {
		t.Fatal(err)
	}
	want := `{"time":"2026-01-02T03:04:05Z","interval_ns":2000000000,"complete":false,` +
		`"programs":[{"id":9,"name":null,"type":null,"new":true,"gone":true,` +
		`"runs":null,"run_time_ns":null,"recursion_misses":null,` +
		`"cpu_percent":null,"runs_per_second":null,"ns_per_run":null}]}` + "\n" + `{"programs":[]}` + "\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}

func TestLive(t *testing.T) {
	screen := tcell.NewSimulationScreen("")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	defer screen.Fini()
	const width = 20
	screen.SetSize(width, 4)

	live := &Live{Order: ByShare, Remaining: 2}
	live.Show(interval())
	live.Press("m")
	terminal.Draw(screen, live)
	cells, _, _ := screen.GetContents()
	got := make([]string, 4)
	for i, cell := range cells {
		got[i/width] += string(cell.Runes)
	}
	want := []string{
		"03:04:05  2 loaded, ",
		"ID     CPU%   RUNS/s",
		" 3     0.00      0.0",
		"2 more; by misses; s",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if live.Done() {
		t.Error("the view has ended with an interval to go")
	}
	live.Show(interval())
	if !live.Done() {
		t.Error("the view goes on after its last interval")
	}
}
