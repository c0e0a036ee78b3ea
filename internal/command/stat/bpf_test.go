package stat

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// helperless is the guest whose kernel lets no program read a counter.
const helperless = "6.12.122"

func needShared(t *testing.T) {
	t.Helper()
	testenv.NeedRoot(t)
	if testenv.Guest() == helperless {
		t.Skip("needs bpf_perf_event_read_value")
	}
	testenv.Mounts(t)
}

func (r report) sources() string {
	var sources []string
	for _, row := range r.rows {
		sources = append(sources, row.Source)
	}
	return strings.Join(sources, " ")
}

// agree checks a shared count, which comes first, against the plain one beside it.
func agree(t *testing.T, what string, r report, least float64) {
	t.Helper()
	if r.sources() != "bpf perf_event" || r.rows[0].Percent != 100 {
		t.Fatalf("%s: got %+v", what, r)
	}
	within(t, what+", shared against plain", r.rows[0].value()/r.rows[1].value(), 0.99, 1.01)
	within(t, what, r.rows[0].value(), least, 1e9)
}

func TestSharedAgreesWithPlain(t *testing.T) {
	needShared(t)
	const events = "faults:b,faults"
	agree(t, "a command", count(t, "-e", events, faulter(t), "child", fmt.Sprint(faults)), faults)

	cgroup := testenv.NewCgroup(t)
	target := serve(t, cgroup.Enter(t, exec.Command(faulter(t))))
	target.ask(t, "cpu", 0)
	targets := [][]string{{"-p", target.pid()}, {"-t", target.pid()}, {"-G", cgroup.Name}, {"--for-each-cgroup", cgroup.Name}}
	if testenv.InGuest() { // where no other work falls between the enabling of one counter and the next
		targets = append(targets, []string{"-a"}, []string{"-C", "0"})
	}
	var runs []*steered
	for _, args := range targets {
		runs = append(runs, steer(t, append([]string{"-e", events}, args...)...))
	}
	target.ask(t, "fault", faults)
	target.ask(t, "child", faults)
	for i, s := range runs {
		agree(t, targets[i][0], s.stop(t), 2*faults)
	}
}

func TestSharedByThreadAndControl(t *testing.T) {
	testenv.NeedHost(t)
	needShared(t)
	target := serve(t, exec.Command(faulter(t)))
	s := steer(t, "--bpf-counters=require", "-e", "faults", "-D", "-1", "--per-thread", "-p", target.pid())
	for _, order := range []string{"ping", "enable", "disable"} {
		s.order(t, order)
		target.ask(t, "fault", 2000)
	}
	busiest := s.stop(t).rows[0]
	within(t, "faults while enabled", busiest.value(), 2000, 2100)
	if busiest.Thread != "faulter-"+target.pid() || busiest.Source != "bpf" {
		t.Errorf("got %+v", busiest)
	}
}

func TestSharedClockOfIdleCPU(t *testing.T) {
	needEmulatedCounters(t) // whose clock follows its instructions, and so not the load on the host
	needShared(t)
	r := count(t, "--bpf-counters=require", "-C", "1", "-e", "cpu-clock,duration_time", "sleep", "1")
	within(t, "cpu-clock against the elapsed time", r.rows[0].value()*1e6/r.rows[1].value(), 0.98, 1.02)
}

func TestSixteenUsers(t *testing.T) {
	needEmulatedCounters(t)
	needShared(t)
	target := serve(t, exec.Command(faulter(t)))
	for _, mode := range [][]string{{"--bpf-counters"}, nil} {
		var runs []*steered
		for range 16 {
			runs = append(runs, steer(t, append(mode, "-e", "cycles,instructions", "-p", target.pid())...))
		}
		target.ask(t, "fault", 20000) // long enough for the kernel to give each its turn
		for _, s := range runs {
			for _, row := range s.stop(t).rows {
				if shared := mode != nil; (row.Percent == 100) != shared || (row.Source == "bpf") != shared ||
					shared && !(row.value() > 0) {
					t.Errorf("%v: got %+v", mode, row)
				}
			}
		}
	}
}

func checkFallback(t *testing.T, run func(args ...string) *exec.Cmd, reason string) {
	t.Helper()
	work := []string{"-j", "-e", "faults:u,cs:u", "-r", "2", faulter(t), "child", "5000"}
	r := parse(t, stderrOf(t, run(append([]string{"--bpf-counters"}, work...)...)))
	within(t, "faults", r.rows[0].value(), 5000, 5000+startup)
	if r.sources() != "perf_event perf_event" || strings.Count(r.comments, "\n") != 1 ||
		!strings.Contains(r.comments, reason) {
		t.Errorf("got %+v, want one line with %q", r, reason)
	}
	got := testenv.Try(t, run(append([]string{"--bpf-counters=require"}, work...)...))
	if got.Status != 1 || !strings.Contains(got.Stderr, reason) || strings.Contains(got.Stderr, "{") {
		t.Errorf("require: got %+v", got)
	}
}

func TestFallbackWithoutPrivilege(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	checkFallback(t, func(args ...string) *exec.Cmd { return testenv.AsUser(t, stat(t, args...)) }, "faults:u, cs:u through BPF")
}

func TestFallbackWithoutFileSystem(t *testing.T) {
	testenv.NeedHost(t)
	needShared(t)
	path := t.TempDir() + "/map"
	checkFallback(t, func(args ...string) *exec.Cmd { return stat(t, append([]string{"--bpf-attr-map", path}, args...)...) }, strings.TrimSuffix(path, "/map"))
}

func TestFallbackWithoutHelper(t *testing.T) {
	if testenv.Guest() != helperless {
		t.Skip("needs the guest " + helperless)
	}
	checkFallback(t, func(args ...string) *exec.Cmd { return stat(t, args...) }, "bpf_perf_event_read_value")
}

func TestFallbackEventByEvent(t *testing.T) {
	testenv.NeedHost(t)
	needShared(t)
	r := count(t, "--bpf-counters", "-e", "{cs,migrations},faults,software/config=999/",
		"-e", "syscalls:sys_enter_write", "--filter", "fd == 1", "sh", "-c", writes)
	if r.sources() != "perf_event perf_event bpf perf_event perf_event" || r.rows[3].Text != "<not supported>" ||
		r.rows[4].value() != 1000 ||
		strings.Count(r.comments, "\n") != 2+strings.Count(r.comments, counting.MixedNotice) || !strings.Contains(r.comments, "group") ||
		!strings.Contains(r.comments, "filter") {
		t.Errorf("got %+v", r)
	}
}

func TestConfiguredEvents(t *testing.T) {
	testenv.NeedHost(t)
	needShared(t)
	cmd := stat(t, "-j", "-e", "page-faults,minor-faults,context-switches,task-clock", "true")
	cmd.Env = append(cmd.Env, "PERF_CONFIG="+tempFile(t, "[stat]\r\n\tbpf-counter-events = major-faults, no-such-event,faults ,software/config=3,period=1/\r\n"))
	r := parse(t, stderrOf(t, cmd))
	if r.sources() != "bpf perf_event bpf perf_event" || !strings.Contains(r.comments, ":2: ignoring no-such-event") {
		t.Errorf("got %+v", r)
	}
}

func TestProgramCost(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	bpfrun := program(t, "internal/test/prog/bpfrun")
	const pin = "/sys/fs/bpf/stat_test"
	busy, bare := serve(t, exec.Command(bpfrun, "-pin", pin)), serve(t, exec.Command(bpfrun, "-no-btf"))
	busy.ask(t, 7) // runs from before the start are not counted
	s := steer(t, "-b", pin+","+bare.greeting, "-e", "cpu-clock")
	busy.ask(t, 50000)
	bare.ask(t, 123)
	all := s.stop(t)
	for i, program := range []*server{busy, bare} {
		r := report{rows: slices.DeleteFunc(slices.Clone(all.rows), func(r row) bool { return fmt.Sprint(r.Program) != program.greeting })}
		runs, time, clock := r.find(t, "bpf-runs"), r.find(t, "bpf-run-time"), r.find(t, "cpu-clock")
		if want := []float64{50000, 123}[i]; runs.value() != want || time.MetricUnit != "ns per run" ||
			r.find(t, "bpf-overhead").MetricUnit != "ns per run" {
			t.Errorf("want %v runs, got %+v", want, r)
		}
		within(t, "time per run", time.Metric*runs.value()/time.value(), 0.999, 1.001)
		if misses := r.find(t, "bpf-recursion-misses"); misses.value() != 0 && misses.Reason == "" {
			t.Errorf("got %+v", misses)
		}
		probed := program == busy && testenv.InGuest() && testenv.Guest() != helperless
		if counted := clock.value() > 0; probed && !counted || program == bare && counted ||
			!counted && clock.Reason == "" {
			t.Errorf("got %+v\n%s", clock, all.comments)
		}
	}
}
