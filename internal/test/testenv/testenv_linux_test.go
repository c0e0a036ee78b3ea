package testenv_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestAsUser(t *testing.T) {
	script := `id -u; touch file && "$0" version >/dev/null && grep CapEff /proc/self/status`
	got := testenv.Try(t, testenv.AsUser(t, exec.Command("sh", "-c", script, testenv.Sideband(t)), unix.CAP_PERFMON))
	if want := "65534\nCapEff:\t0000004000000000\n"; got.Stdout != want {
		t.Errorf("got %+v, want %q", got, want)
	}
}

func TestMounts(t *testing.T) {
	const pin = "/sys/fs/bpf/sideband-testenv"
	testenv.Mounts(t)
	testenv.Run(t, "mkdir", pin)
	testenv.Run(t, "ls", pin, "/sys/kernel/tracing/events/sched")
	t.Run("private", func(t *testing.T) {
		if _, err := os.Stat(pin); err == nil {
			t.Error("the pin is seen outside the namespace")
		}
	})
}

func TestCgroup(t *testing.T) {
	cgroup := testenv.NewCgroup(t)
	got := testenv.Try(t, cgroup.Enter(t, exec.Command("cat", "/proc/self/cgroup")))
	if !strings.Contains(got.Stdout, "/"+cgroup.Name+"\n") {
		t.Errorf("not in %s: %+v", cgroup.Name, got)
	}
}

// A guest that lacked one of these would only skip tests, and others might hide that.
func TestGuestsHaveWhatTheyPromise(t *testing.T) {
	testenv.NeedGuest(t)
	needs := []func(testing.TB){testenv.NeedFentry}
	switch testenv.Guest() {
	case "arm64":
		needs = append(needs, testenv.NeedHardwareCounters)
	case "6.1":
		needs = append(needs, testenv.NeedNUMA)
	}
	defer func() {
		if t.Skipped() {
			t.Fail()
		}
	}()
	for _, need := range needs {
		need(t)
	}
}
