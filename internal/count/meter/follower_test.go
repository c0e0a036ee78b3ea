//go:build linux

package meter

import (
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A follower without its hooks meets what a kernel does that leaves out context switches.
func TestUnreportedSwitchesAreNoticed(t *testing.T) {
	testenv.NeedHost(t)
	testenv.Mounts(t)
	if runtime.NumCPU() < 2 {
		t.Skip("needs two CPUs")
	}
	defer sys.LiftMemoryLock()()
	online, err := perf.OnlineCPUs()
	must(t, err)
	cpus := online.Slice()
	share, err := Join("/sys/fs/bpf/registry", record.Attr{Type: record.PMUSoftware, Config: record.SoftwareCPUClock}, cpus)
	must(t, err)
	defer share.Close()

	cgroup := testenv.NewCgroup(t)
	var dir unix.Stat_t
	must(t, unix.Stat(cgroup.Path, &dir))
	spinner := cgroup.Enter(t, exec.Command("sh", "-c", "read go; while :; do :; done"))
	start, err := spinner.StdinPipe()
	must(t, err)
	must(t, spinner.Start())
	defer func() { _, _ = spinner.Process.Kill(), spinner.Wait() }()

	byCgroup, err := share.FollowCgroups([]uint64{dir.Ino})
	must(t, err)
	defer byCgroup.Close()
	byTask, err := share.FollowTasks(Tasks{Threads: []int{spinner.Process.Pid}, Limit: 1})
	must(t, err)
	defer byTask.Close()
	followers := []*Follower{byCgroup, byTask}
	for _, f := range followers {
		for _, link := range f.links {
			must(t, link.Close())
		}
		f.links = nil
		must(t, f.Flush(cpus))
	}
	must(t, start.Close())
	for _, f := range followers {
		testenv.Eventually(t, "the spinner has time, and is marked", func() bool {
			must(t, f.Flush(cpus))
			totals, err := f.Totals(0)
			must(t, err)
			return f.Mixed() && Sum(totals).Value > 0
		})
	}
}
