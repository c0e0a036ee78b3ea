package serve

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func startSpinner(t *testing.T) *exec.Cmd {
	testenv.NeedHost(t)
	cmd := exec.Command(testenv.Compile(t, "spinner.c", `
		#include <unistd.h>
		void spin_here(void) { for (;;); }
		int main(void) { alarm(300); spin_here(); }`, "-O0"))
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

func TestPprofPullsAProfile(t *testing.T) {
	testenv.NeedHost(t)
	cgroup := testenv.NewCgroup(t)
	spinner := startSpinner(t)
	cgroup.Add(t, spinner.Process.Pid)
	targets := []string{"--profile-pid=" + strconv.Itoa(spinner.Process.Pid), "--profile-cgroup=" + cgroup.Name}
	for _, target := range targets {
		d := startServe(t, plainCounters, "-e", "cs", "--profile", "--profile-frequency", "999", target)
		pull := exec.Command(testenv.Tool(t, "go"), "tool", "pprof", "-traces", "-symbolize=none",
			"http://"+d.address+profilePath+"?seconds=1")
		pull.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
		result := testenv.Try(t, pull)
		for _, want := range []string{"Type: cpu", "spin_here", " main\n"} {
			if !strings.Contains(result.Stdout, want) {
				t.Errorf("%s: no %q in %+v", target, want, result)
			}
		}
		all := strings.Count(result.Stdout, "pid:  ")
		ours := strings.Count(result.Stdout, fmt.Sprintf("pid:  %d\n", spinner.Process.Pid))
		if all != ours || all == 0 {
			t.Errorf("%s: %d of %d stacks are the target's:\n%s", target, ours, all, result.Stdout)
		}
		m := d.scrape(t)
		m.want(t, "sideband_profiles_total", 1, 1)
		m.want(t, "sideband_profile_samples_total", 1, 1e6)
	}
}

func TestProfileOfCodeWithoutFramePointers(t *testing.T) {
	testenv.NeedHost(t)
	program := exec.Command(testenv.Compile(t, "calls.c", `
		#include <unistd.h>
		volatile long sum;
		__attribute__((noinline)) void callee(void) { for (;;) sum++; }
		__attribute__((noinline)) void caller(void) { callee(); }
		int main(void) { alarm(300); caller(); }`, "-O1", "-fomit-frame-pointer"))
	must(t, program.Start())
	t.Cleanup(func() {
		_ = program.Process.Kill()
		_ = program.Wait()
	})
	target := "--profile-pid=" + strconv.Itoa(program.Process.Pid)
	for method, whole := range map[string]bool{"fp": false, "dwarf": true, "unwind,4096": true} {
		d := startServe(t, plainCounters, "-e", "cs", "--profile", "--profile-frequency=999", target,
			"--profile-call-graph", method)
		url := "http://" + d.address + profilePath + "?seconds=1"
		pull := exec.Command(testenv.Tool(t, "go"), "tool", "pprof", "-traces", "-symbolize=none", url)
		pull.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
		result := testenv.Try(t, pull)
		if !strings.Contains(result.Stdout, " callee\n") || strings.Contains(result.Stdout, " main\n") != whole {
			t.Errorf("with %s, stacks should start at callee, and reach main: %v\n%+v", method, whole, result)
		}
	}
}

func TestWrongStackMethodIsRefused(t *testing.T) {
	for method, want := range map[string]string{
		"none":     "a profile needs stacks",
		"lbr":      "Use --profile-call-graph fp, dwarf or unwind",
		"unwind,0": "--profile-call-graph unwind,0: the size of a stack dump",
	} {
		_, err := profileFlags{callGraph: method}.newJob(nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", method, err)
		}
	}
}

func TestOneBoundedProfileAtATime(t *testing.T) {
	testenv.NeedHost(t)
	cgroup := testenv.NewCgroup(t)
	d := startServe(t, plainCounters, "-e", "cs", "--profile", "--profile-cgroup", cgroup.Name,
		"--profile-max-seconds", "600")
	status := func(seconds string) int {
		code, _ := d.get(t, profilePath+"?seconds="+seconds)
		return code
	}
	for _, seconds := range []string{"0", "-1", "601", "1.5", "soon"} {
		if got := status(seconds); got != http.StatusBadRequest {
			t.Errorf("seconds=%s: got status %d", seconds, got)
		}
	}
	sampling := func() bool {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.Process.Pid))
		for _, link := range links {
			if path, _ := os.Readlink(link); strings.Contains(path, "sideband-profile") {
				return true
			}
		}
		return false
	}
	begin := func(ctx context.Context) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet,
			"http://"+d.address+profilePath+"?seconds=600", nil)
		must(t, err)
		go func() {
			if response, err := http.DefaultClient.Do(request); err == nil {
				response.Body.Close()
			}
		}()
		testenv.Eventually(t, "the profile has begun", sampling)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	begin(ctx)
	if got := status("1"); got != http.StatusConflict {
		t.Errorf("a second profile: got status %d", got)
	}
	cancel()
	testenv.Eventually(t, "the cancelled profile makes way", func() bool { return status("1") == http.StatusOK })
	d.scrape(t).want(t, "sideband_profiles_total", 1, 1)
	begin(t.Context())
	d.stop(t)
}
