package serve

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestSharedCgroupsComeAndGo(t *testing.T) {
	testenv.NeedHost(t)
	testenv.Mounts(t)
	d := comeAndGo(t)
	d.scrape(t).want(t, `sideband_event_info{event="page-faults",source="bpf"}`, 1, 1)
	if log := d.log(t); strings.Contains(log, "plain") {
		t.Errorf("it fell back:\n%s", log)
	}
}

func TestPlainCgroupsComeAndGo(t *testing.T) {
	d := comeAndGo(t, plainCounters)
	d.scrape(t).want(t, `sideband_event_info{event="page-faults",source="perf_event"}`, 1, 1)
	if log := d.log(t); !strings.Contains(log, "for cgroups through BPF") {
		t.Errorf("the fallback was not announced:\n%s", log)
	}
}

func comeAndGo(t *testing.T, args ...string) *daemon {
	testenv.NeedHost(t)
	parent := testenv.NewCgroup(t)
	d := startServe(t, append(args, "-e", "page-faults,cpu-clock", "--max-cgroups", "2",
		"--for-each-cgroup", parent.Name+"/.+")...)
	create := func(name string) testenv.Cgroup {
		c := testenv.Cgroup{Path: filepath.Join(parent.Path, name)}
		must(t, os.Mkdir(c.Path, 0o755))
		t.Cleanup(func() { _ = os.Remove(c.Path) })
		return c
	}
	remove := func(c testenv.Cgroup) {
		testenv.Eventually(t, "the cgroup is gone", func() bool { return os.Remove(c.Path) == nil })
	}
	faults := func(name string) string {
		return fmt.Sprintf(`sideband_cgroup_events_total{cgroup="/%s/%s",event="page-faults"}`, parent.Name, name)
	}
	const slack = 500 // the workload's own faults
	worker := exec.Command(testenv.Program(t, "internal/test/prog/faulter"))
	_, tell := converse(t, worker)
	d.scrape(t).want(t, "sideband_cgroups", 0, 0)

	steady, brief := create("steady"), create("brief")
	d.scrape(t).want(t, faults("steady"), 0, 0)
	brief.Add(t, worker.Process.Pid)
	tell("fault 2000")
	steady.Add(t, worker.Process.Pid)
	tell("fault 5000")
	odd := create("a\"\\\xff")
	m := d.scrape(t)
	m.want(t, faults("brief"), 2000, 2000+slack)
	m.want(t, faults("steady"), 5000, 5000+slack)
	m.want(t, `sideband_events_total{event="page-faults"}`, 7000, math.MaxFloat64)
	m.want(t, `sideband_cgroups_left_out{cause="limit"}`, 1, 1)
	labels := fmt.Sprintf(`{cgroup="/%s/steady",event="cpu-clock"}`, parent.Name)
	running := m["sideband_cgroup_event_running_seconds_total"+labels]
	m.want(t, "sideband_cgroup_clock_seconds_total"+labels, max(running/10, 1e-6), running*10) // in seconds

	remove(brief)
	tell("fault 1000")
	m = d.scrape(t)
	m.lack(t, "/brief")
	m.want(t, faults(`a\"\\`+"\uFFFDff"), 0, 0) // it does not inherit a count with the place
	m.want(t, faults("steady"), 6000, 6000+slack)
	m.want(t, `sideband_cgroups_left_out{cause="limit"}`, 0, 0)

	// A namesake is another cgroup, even if no scrape comes in between.
	parent.Add(t, worker.Process.Pid)
	remove(steady)
	remove(odd)
	steady = create("steady")
	d.scrape(t).want(t, faults("steady"), 0, 0)
	steady.Add(t, worker.Process.Pid)
	tell("fault 3000")
	parent.Add(t, worker.Process.Pid)
	m = d.scrape(t)
	m.want(t, faults("steady"), 3000, 3000+slack)
	m.want(t, "sideband_event_restarts_total", 0, 0)
	return d
}

func TestProgramsAreCounted(t *testing.T) {
	d := startServe(t, plainCounters, "-e", "page-faults", "--max-programs", "100000")
	owner := exec.Command(testenv.Program(t, "internal/test/prog/bpfrun"), "-name", "served")
	id, tell := converse(t, owner)
	runs := func(m metrics) float64 {
		for series, value := range m {
			if strings.HasPrefix(series, `sideband_bpf_program_runs_total{id="`+id+`",name="served",type=`) {
				return value
			}
		}
		return -1
	}
	for _, want := range []float64{700, 1400} {
		tell("700")
		if got := runs(d.scrape(t)); got != want {
			t.Errorf("got %v runs, want %v", got, want)
		}
	}
	must(t, owner.Process.Kill())
	testenv.Eventually(t, "the program's series has gone", func() bool { return runs(d.scrape(t)) < 0 })
}

func TestUnknownIsAbsent(t *testing.T) {
	const absent = "software/config=9999,name=absent/"
	d := startServe(t, plainCounters, "-e", "page-faults,"+absent)
	m := d.scrape(t)
	m.lack(t, "absent")
	m.want(t, `sideband_event_running_seconds_total{event="page-faults"}`, 1e-9, math.MaxFloat64)
	if log := d.log(t); !strings.Contains(log, "absent has no series") {
		t.Errorf("it was not announced:\n%s", log)
	}
}

func TestRefusals(t *testing.T) {
	testenv.NeedHost(t)
	dir := t.TempDir()
	for args, want := range map[string]string{
		"-e cs,cs":                         "listed twice",
		"-e duration_time":                 "not a running count",
		"--max-cgroups 0":                  "takes 1 to",
		"--for-each-cgroup=":               "names no cgroup",
		"--profile-pid 1":                  "needs --profile",
		"--profile --profile-pid 0":        "names no process",
		"--profile --profile-cgroup=":      "names no cgroup",
		"--web.listen-address=":            "expected HOST:PORT",
		"--web.config.file=":               "names no file",
		"-e cs,software/config=2,name=cs/": "listed twice",
		"--web.config.file=" + write(t, dir, "typo.yml", "basic_auth_user: {}\n"):               "basic_auth_user",
		"--web.config.file=" + write(t, dir, "half.yml", "tls_server_config: {cert_file: c}\n"): "key",
	} {
		words := append([]string{"serve", "--web.listen-address", "127.0.0.1:0"}, strings.Fields(args)...)
		result := testenv.Try(t, exec.Command(testenv.Sideband(t), words...))
		if result.Status == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, result, want)
		}
	}
}
