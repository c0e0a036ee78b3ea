package loss_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func readTracefs(t *testing.T, name string) (string, error) {
	trace, err := tracefs.Open()
	must(t, err)
	defer trace.Close()
	text, err := fs.ReadFile(trace, name)
	return string(text), err
}

func TestMissedReturns(t *testing.T) {
	testenv.NeedRoot(t)
	event := "kretprobe:" + map[string]string{"amd64": "__x64_sys_flock", "arm64": "__arm64_sys_flock"}[runtime.GOARCH] + "/maxactive=2,name=flock/"
	if _, err := readTracefs(t, "kprobe_events"); err != nil {
		contains(t, testenv.Try(t, exec.Command(sideband(t), "stat", "-e", event, "true")).Stderr, "this kernel was built without kprobes")
		return
	}
	testenv.NeedGuest(t) // any other task's flock would be missed too
	// The tools attach once the lock is taken, so that only the 40 calls are seen.
	measure := func(args ...string) (stderr, recording string) {
		workload := start(t, isolated(t, probed(t), "-serve", "-block", "40"))
		args = append(args, "-e", event, "-p", strconv.Itoa(workload.Process.Pid), "--", probed(t), "-serve")
		tool := start(t, isolated(t, sideband(t), args...))
		workload.work(t)
		return tool.wait(), tool.path
	}
	counts, _ := measure("stat", "-j")
	contains(t, counts, `"counter-value" : "2.000000"`, `"probe-missed" : 38}`)
	closing, path := measure("record", "--no-bpf-event", "-o", "perf.data")
	contains(t, closing, "(2 samples); probes missed at most 38: ", "maxactive")
	if a := accountOf(t, path); a.Events[0].Samples != 2 || !is(a.Events[0].ProbeMissed, 38) || !is(a.Events[0].Lost, 0) {
		t.Error(a.text)
	}
	if left, _ := readTracefs(t, "kprobe_events"); left != "" {
		t.Errorf("left behind: %s", left)
	}
	if testenv.Guest() == "6.12" { // reading kallsyms is slow
		contains(t, testenv.Try(t, exec.Command(sideband(t), "stat", "-e", "kretprobe:vfs_raed", "true")).Stderr, "Did you mean vfs_read?")
	}
}

func TestReturnProbeFilterAndOddPath(t *testing.T) {
	testenv.NeedRoot(t)
	built := testenv.Compile(t, "calls.cc", "namespace ns { int f(int n, char) { return n; } }\nint main() { for (int i = 0; i < 300; i++) ns::f(i, 0); }", "-O0")
	path := filepath.Join(filepath.Dir(built), "a #1: b")
	must(t, os.Link(built, path))
	result := testenv.Run(t, sideband(t), "stat", "-x;", "-e", "{uprobe:'"+path+"':ns::f(int, char)/name=in/,uretprobe:'"+path+"':ns::f/name=out/}:u",
		"-e", "uprobe:"+built+":ns::f/name=none/", "--filter", "__probe_ip == 1", "sh", "-c", `"$0"; "$0"`, path)
	contains(t, result.Stderr, "600;;in;", "600;;out;", "# out: misses unknown\n", "\n0;;none;")
}

func TestNothingIsLeftBehind(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	// Other tests have probes too, so this one has a program of its own.
	program := filepath.Join(t.TempDir(), "probed")
	must(t, exec.Command("cp", probed(t), program).Run())
	listed := func() (names []string) {
		text, err := readTracefs(t, "uprobe_events")
		must(t, err)
		for line := range strings.Lines(text) {
			if strings.Contains(line, program) {
				names = append(names, strings.Fields(line)[0])
			}
		}
		return names
	}
	tool := func(args ...string) *run {
		return start(t, isolated(t, sideband(t), append(args, "-e", "uprobe:"+program+":main.hit", program, "-serve", "-hits", "7")...))
	}

	testenv.Mounts(t)
	list, err := os.OpenFile("/sys/kernel/tracing/uprobe_events", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer list.Close()
	foreign := "sideband/other" + strconv.Itoa(unix.Getpid())
	_, err = list.WriteString("p:" + foreign + " " + program + ":0x1000\n")
	must(t, err)
	defer list.WriteString("-:" + foreign + "\n") //nolint:errcheck // the test is over

	live := tool("stat", "-x,")
	want := listed()
	killed := tool("record", "--no-bpf-event", "-o", "perf.data")
	must(t, killed.Process.Kill())
	killed.wait()
	testenv.Run(t, sideband(t), "stat", "-e", "sched:sched_switch", "true")
	if got := listed(); !slices.Equal(got, want) {
		t.Errorf("after a run with a tracepoint the probes are %v, want %v", got, want)
	}
	for _, args := range [][]string{{"stat"}, {"record", "--no-bpf-event", "-o", "perf.data"}} {
		next := tool(args...)
		must(t, next.Process.Signal(syscall.SIGTERM))
		next.wait()
	}
	testenv.Try(t, exec.Command(sideband(t), "stat", "-e", "uprobe:"+program+":main.hit", "/no/such/program"))
	if got := listed(); len(want) != 2 || !slices.Equal(got, want) {
		t.Errorf("the probes are %v, want the foreign one and the live run's: %v", got, want)
	}
	live.work(t)
	contains(t, live.wait(), "7,,uprobe:")
	if got := listed(); !slices.Equal(got, []string{"p:" + foreign}) {
		t.Errorf("the probes are %v, want only %s", got, foreign)
	}
}
