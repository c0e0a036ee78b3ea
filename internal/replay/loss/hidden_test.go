package loss_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testbpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestProgramThatHidesHitsIsNamed(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	const tracepoint = "sys_enter_sched_rr_get_interval"
	target := []string{"-e", "syscalls:" + tracepoint, "--", "true"}
	stat := func() string { return testenv.Run(t, sideband(t), append([]string{"stat"}, target...)...).Stderr }
	if text := stat(); strings.Contains(text, "lower bound") {
		t.Errorf("without a program the count is exact:\n%s", text)
	}
	testbpf.Hide(t, tracepoint)
	if text := stat(); strings.Contains(text, "lower bound") || !strings.Contains(text, "raw tracepoint") {
		t.Errorf("the raw tracepoint gives an exact count, with a notice:\n%s", text)
	}
	filtered := testenv.Run(t, sideband(t), "stat", "-e", "syscalls:"+tracepoint, "--filter", "pid == 0", "--", "true")
	contains(t, filtered.Stderr, "a lower bound", "BPF program hider (id ")
	if testenv.InGuest() {
		return
	}
	path := filepath.Join(t.TempDir(), "perf.data")
	recorded := testenv.Run(t, sideband(t), append([]string{"record", "--no-bpf-event", "-o", path}, target...)...)
	contains(t, recorded.Stderr, "a lower bound", "hider")
	contains(t, accountOf(t, path).Events[0].Uncounted, "hider")
	contains(t, testenv.Run(t, sideband(t), "report", "--loss", "-i", path).Stdout, " unknown ", "hider")
}
