package stat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const (
	faults  = 3000
	startup = 1500 // more faults than two Go programs take to start
)

func TestCommand(t *testing.T) {
	testenv.NeedRoot(t)
	r := count(t, "--", faulter(t), "child", fmt.Sprint(faults))
	within(t, "with a child", r.find(t, "page-faults").value(), faults, faults+startup)
	clock := r.find(t, "task-clock")
	rate := r.find(t, "page-faults")
	if clock.MetricUnit != "CPUs utilized" || !strings.HasSuffix(rate.MetricUnit, "/sec") ||
		clock.Source != "perf_event" || r.comments != "" {
		t.Errorf("got %+v", r)
	}
	within(t, "milliseconds against the running time", clock.value()*1e6/clock.Runtime, 0.9, 1.1)

	alone := count(t, "-e", "faults", "--no-inherit", faulter(t), "child", fmt.Sprint(faults))
	within(t, "without the child", alone.rows[0].value(), 1, startup)

	repeated := count(t, "-r", "3", "-e", "faults", faulter(t), "fault", "5000")
	within(t, "the mean of three runs", repeated.rows[0].value(), 5000, 5000+startup)
}

func TestPrivilegeLevels(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	args := []string{"-e", "faults", faulter(t), "fault", "5000"}
	within(t, "--all-user", count(t, append([]string{"--all-user"}, args...)...).rows[0].value(), 5000, 5000+startup)
	within(t, "--all-kernel", count(t, append([]string{"--all-kernel"}, args...)...).rows[0].value(), 0, 100)
	text := stderrOf(t, stat(t, "--all-user", "-e", "faults:k,cs", "true"))
	if strings.Count(text, "--all-user overrides") != 1 {
		t.Errorf("want one notice, of faults:k, in:\n%s", text)
	}
}

// writes makes 700 one-byte and 300 two-byte writes, in two children.
const writes = "dd if=/dev/zero of=/dev/null bs=1 count=700 2>&-; dd if=/dev/zero of=/dev/null bs=2 count=300 2>&-; true"

func TestFilter(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	const event = "syscalls:sys_enter_write"
	r := count(t, "-e", event, "--filter", "fd == 1", "-e", event, "--filter", "fd == 1", "--filter", "count == 2",
		"sh", "-c", writes)
	if len(r.rows) != 2 || r.rows[0].value() != 1000 || r.rows[1].value() != 300 {
		t.Errorf("got %+v, want 1000 and 300", r)
	}
}

func TestToolEvents(t *testing.T) {
	testenv.NeedHost(t)
	path := tempFile(t, "")
	stderrOf(t, stat(t, "-o", path, "-e", "duration_time,user_time,system_time", faulter(t), "fault", "1000"))
	text := contents(t, path)
	figures := make(map[string]float64)
	for line := range strings.Lines(text) {
		var value float64
		var unit, name string
		if n, _ := fmt.Sscan(line, &value, &unit, &name); n == 3 {
			figures[name] = value
		}
	}
	within(t, "user_time", figures["user_time"]-1e9*figures["user"], -1, 1)
	within(t, "system_time", figures["system_time"]-1e9*figures["sys"], -1, 1)
	within(t, "duration_time", figures["duration_time"], 1, 1e12)
}

func TestOrdinaryUser(t *testing.T) {
	testenv.NeedRoot(t)
	if contents(t, "/proc/sys/kernel/perf_event_paranoid") != "2\n" {
		t.Skip("needs kernel.perf_event_paranoid 2")
	}
	r := parse(t, stderrOf(t, testenv.AsUser(t, stat(t, "-j", "-r", "2", faulter(t), "child", "5000"))))
	within(t, "faults", r.find(t, "page-faults:u").value(), 5000, 5000+startup)
	if strings.Count(r.comments, "counting user space only") != 1 {
		t.Errorf("the fallback is not announced once:\n%s", r.comments)
	}
	refusal := testenv.Try(t, testenv.AsUser(t, stat(t, "-a", "true")))
	if refusal.Status != 1 || !strings.Contains(refusal.Stderr, "perf_event_paranoid") {
		t.Errorf("-a: %+v", refusal)
	}
}

func TestAttach(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	target := serve(t, exec.Command(faulter(t)))
	process, thread := steer(t, "-e", "faults", "-p", target.pid()), steer(t, "-e", "faults", "-i", "-t", target.pid())
	perThread := steer(t, "-e", "faults", "--per-thread", "-p", target.pid())
	everyThread := steer(t, "-e", "faults",
		"--per-thread", "-a")
	target.ask(t, "fault", 3000)
	for _, s := range []*steered{perThread, everyThread} {
		rows := s.stop(t).rows
		i := slices.IndexFunc(rows, func(r row) bool { return r.Thread == "faulter-"+target.pid() })
		if i < 0 || s == perThread && (i != 0 || len(rows) < 2) {
			t.Fatalf("%v: got %+v", s.Args, rows)
		}
		within(t, "the busy thread", rows[i].value(), 3000, 3100)
	}
	target.ask(t, "threads", 1000)
	target.stop() // which ends both runs
	must(t, process.Wait())
	must(t, thread.Wait())
	within(t, "-p", parse(t, process.stderr.String()).rows[0].value(), 11000, 11000+startup)
	within(t, "-t", parse(t, thread.stderr.String()).rows[0].value(), 3000, 4000+startup)
}

func TestCgroups(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	a, b := testenv.NewCgroup(t), testenv.NewCgroup(t)
	inA, inB := serve(t, a.Enter(t, exec.Command(faulter(t)))), serve(t, b.Enter(t, exec.Command(faulter(t))))
	runs := []*steered{
		steer(t, "-a", "-e", "faults,faults", "-G", a.Name+","+b.Name),
		steer(t, "-e", "faults", "-G", a.Name, "-e", "faults", "-G", b.Name),
		steer(t, "-e", "faults", "--for-each-cgroup", a.Name+"$,"+b.Name),
	}
	inA.ask(t, "fault", 2000)
	inB.ask(t, "fault", 5000)
	for _, s := range runs {
		rows := s.stop(t).rows
		if len(rows) != 2 || rows[0].Cgroup != strings.TrimPrefix(a.Name, "/") || rows[1].Cgroup != b.Name {
			t.Fatalf("%v: got %+v", s.Args, rows)
		}
		within(t, "the first cgroup", rows[0].value(), 2000, 2100)
		within(t, "the second cgroup", rows[1].value(), 5000, 5100)
	}
}

func TestControl(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	target := serve(t, exec.Command(faulter(t)))
	s := steer(t, "-D", "-1", "-e", "faults,minor-faults", "-p", target.pid())
	for _, order := range []string{"ping\x00", "enable", "nonsense\nDisable\r\n", "enable faults\n", "disable\n"} {
		s.order(t, order)
		target.ask(t, "fault", 1000)
	}
	r := s.stop(t)
	within(t, "enabled twice", r.find(t, "faults").value(), 2000, 2100)
	within(t, "enabled once", r.find(t, "minor-faults").value(), 1000, 1100)
	if !strings.Contains(r.comments, `ignoring "nonsense"`) {
		t.Errorf("got %s", r.comments)
	}
}

func TestCommandControlsItself(t *testing.T) {
	testenv.NeedHost(t)
	dir := t.TempDir()
	must(t, syscall.Mkfifo(filepath.Join(dir, "orders"), 0o600))
	must(t, syscall.Mkfifo(filepath.Join(dir, "acks"), 0o600))
	cmd := stat(t, "-j", "-e", "faults:u", "-D", "-1", "--control", "fifo:orders,acks", "sh", "-c",
		`say() { echo $1 >orders; read answer <acks; }; $0 fault 9000; say enable; $0 fault 3000; say disable; $0 fault 9000`, faulter(t))
	cmd.Dir = dir
	within(t, "faults", parse(t, stderrOf(t, cmd)).rows[0].value(), 3000, 3000+startup)
}

func TestDelay(t *testing.T) {
	testenv.NeedHost(t)
	if r := count(t, "-e", "faults:u", "-D", "1000000", "true"); r.rows[0].Text != "<not counted>" {
		t.Errorf("a command that ends within the delay: %+v", r)
	}
	// The command waits to be told that the delay is over.
	log := tempFile(t, "")
	cmd := exec.Command("sh", "-c", `"$@" 2>$0`, log, program(t, "cmd/sideband"), "stat", "-j", "-e", "faults:u", "-D", "10",
		"sh", "-c", `until grep -q enabled $0; do :; done; $1 fault 3000`, log, faulter(t))
	stderrOf(t, cmd)
	within(t, "faults after the delay", parse(t, contents(t, log)).rows[0].value(), 3000, 3000+startup)
}

func TestIntervalsAddUp(t *testing.T) {
	testenv.NeedHost(t)
	r := count(t, "-e", "faults:u", "-I", "5", "--summary", faulter(t), "fault", "20000")
	intervals, total := r.rows[:len(r.rows)-1], r.rows[len(r.rows)-1]
	var sum, at float64
	for _, interval := range intervals {
		if interval.Interval <= at {
			t.Errorf("time runs backward: %+v", intervals)
		}
		at = interval.Interval
		if interval.Runtime > 0 {
			sum += interval.value()
		}
	}
	if total.Interval != 0 || sum != total.value() || sum < 20000 {
		t.Errorf("the intervals add up to %v, and the summary is %+v", sum, total)
	}
	if r := count(t, "-e", "faults:u", "-I", "1", "--interval-count", "3", "-p", fmt.Sprint(os.Getpid())); len(r.rows) != 3 {
		t.Errorf("--interval-count 3: %+v", r)
	}
}

func TestTopology(t *testing.T) {
	testenv.NeedNUMA(t)
	testenv.NeedGuest(t)
	target := serve(t, exec.Command(faulter(t)))
	target.ask(t, "cpu", 6) // the first thread of the second socket's second core
	for flag, want := range map[string]string{
		"-A":           "0/0 1/0 2/0 3/0 4/0 5/0 6/0* 7/0",
		"--per-core":   "S0-D0-C0/2 S0-D0-C1/2 S1-D0-C0/2 S1-D0-C1/2*",
		"--per-die":    "S0-D0/4 S1-D0/4*",
		"--per-socket": "S0/4 S1/4*",
		"--per-node":   "N0/4 N1/4*",
	} {
		s := steer(t, "-a", "-e", map[bool]string{false: "faults", true: "faults:b"}[flag == "--per-core"], flag)
		target.ask(t, "fault", 1000)
		var got []string
		for _, r := range s.stop(t).rows {
			got = append(got, fmt.Sprint(r.CPU+r.Core+r.Die+r.Socket+r.Node, "/", r.CPUs, map[bool]string{true: "*"}[r.value() >= 1000]))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", flag, got, want)
		}
	}
	if rows := count(t, "-C", "3-5", "--per-socket", "-e", "cs", "true").rows; len(rows) != 2 || rows[0].CPUs != 1 ||
		rows[1].CPUs != 2 {
		t.Errorf("part of each socket: %+v", rows)
	}
}

// needEmulatedCounters skips a test that relies on there being seven counters, which nothing else uses.
func needEmulatedCounters(t *testing.T) {
	t.Helper()
	testenv.NeedGuest(t)
	testenv.NeedHardwareCounters(t)
}

func TestMultiplexing(t *testing.T) {
	needEmulatedCounters(t)
	work := []string{faulter(t), "fault", "20000"}
	whole := count(t, work...)
	exact := whole.find(t, "instructions")
	if exact.Percent != 100 || exact.MetricUnit != "insn per cycle" || whole.find(t, "cycles").MetricUnit != "GHz" ||
		whole.find(t, "branches").Text != "<not supported>" {
		t.Errorf("got %+v", whole)
	}
	many := []string{"-e", strings.Repeat("instructions,", 11) + "instructions"}
	for _, r := range count(t, slices.Concat(many, work)...).rows {
		within(t, "share of the time", r.Percent, 20, 80)
		within(t, "scaled against exact", r.value()/exact.value(), 0.8, 1.2)
	}
	for _, r := range count(t, slices.Concat(many, []string{"--no-scale"}, work)...).rows {
		within(t, "unscaled against its share", r.value()/exact.value()/(r.Percent/100), 0.8, 1.2)
	}
}
