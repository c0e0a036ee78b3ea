//go:build linux

package serve

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestProfilesOfWaits(t *testing.T) {
	testenv.NeedHost(t)
	cmd := exec.Command(testenv.Compile(t, "both.c", `
		#include <unistd.h>
		void spin_here(void) { for (volatile int i = 0; i < 20000000; i++); }
		void sleep_here(void) { usleep(50000); }
		int main(void) { alarm(300); for (;;) { spin_here(); sleep_here(); } }`, "-O0"))
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	d := startServe(t, plainCounters, "-e", "cs", "--profile", "--profile-frequency", "999",
		"--profile-pid", strconv.Itoa(cmd.Process.Pid))
	for kind, runs := range map[string]bool{"off-cpu": false, "wall": true} {
		url := "http://" + d.address + profilePath + "?seconds=1&kind=" + kind
		pull := exec.Command(testenv.Tool(t, "go"), "tool", "pprof", "-traces", "-symbolize=none", url)
		pull.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
		got := testenv.Try(t, pull)
		for _, want := range []string{"Type: " + kind, "sleep_here", "state:  sleeping"} {
			if !strings.Contains(got.Stdout, want) {
				t.Errorf("%s: no %q in %+v", kind, want, got)
			}
		}
		if strings.Contains(got.Stdout, "state:  running") != runs {
			t.Errorf("%s: running time is wrongly there or absent in %+v", kind, got)
		}
	}
}
