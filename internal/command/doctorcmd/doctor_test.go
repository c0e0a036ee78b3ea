package doctorcmd

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/host/doctor"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// agree checks each finding against the command that it speaks for.
func agree(t *testing.T, prepare func(*exec.Cmd)) {
	sideband := testenv.Sideband(t)
	run := func(args ...string) testenv.Result {
		cmd := exec.Command(sideband, args...)
		prepare(cmd)
		return testenv.Try(t, cmd)
	}
	var report struct{ Checks []doctor.Finding }
	result := run("doctor", "--json")
	if json.Unmarshal([]byte(result.Stdout), &report) != nil || len(report.Checks) < 14 {
		t.Fatalf("got %+v", result)
	}
	commands := map[string]string{
		"counting":          "-e task-clock:u",
		"system-wide":       "-a -e cpu-clock",
		"hardware-counters": "-e cycles:u",
		"tracepoints":       "-e sched:sched_process_exec",
		"kprobes":           "-e kprobe:vfs_read",
		"shared-counters":   "--bpf-counters=require -e page-faults",
	}
	for _, f := range report.Checks {
		if f.Status != doctor.Works && (f.Why == "" || f.Fix == "") {
			t.Errorf("%+v lacks a reason or a fix", f)
		}
		if f.Name == "uprobes" && strings.Contains(f.Fix, "mode=750") {
			t.Errorf("%+v: to read tracefs is not enough", f)
		}
		if flags, ok := commands[f.Name]; ok {
			result := run(append(strings.Fields("stat "+flags), sideband, "version")...)
			worked := result.Status == 0 && !strings.Contains(result.Stderr, "<not supported>")
			if worked != (f.Status != doctor.Unavailable) {
				t.Errorf("doctor says %+v, but stat %s gives %+v", f, flags, result)
			}
		}
	}
}

func TestFindingsHoldForRoot(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	before, _ := os.ReadDir("/sys/fs/bpf")
	agree(t, func(*exec.Cmd) {})
	if after, err := os.ReadDir("/sys/fs/bpf"); err != nil || len(after) != len(before) {
		t.Errorf("pins went from %v to %v (%v)", before, after, err)
	}
}

func TestFindingsHoldForAnOrdinaryUser(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	agree(t, func(cmd *exec.Cmd) { testenv.AsUser(t, cmd) })
}
