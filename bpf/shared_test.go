//go:build linux

package bpf_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// countCommand counts cmd from its exec in both ways.
func countCommand(t *testing.T, cmd *exec.Cmd, spec record.Spec, noInherit bool) (shared, plain perf.Count) {
	t.Helper()
	held, err := perf.Hold(cmd)
	noError(t, err)
	defer func() { _ = held.Abort() }()
	target := perf.Target{Threads: perf.NewThreads(held.PID())}
	ours := sharedCounter(t, target, spec, bpf.SharedOptions{OnExec: true, NoInherit: noInherit})
	kernels := plainCounter(t, target, spec, perf.Options{OnExec: true, NoInherit: noInherit})
	if early := countOf(t, ours); early.Value != 0 || early.Enabled != 0 {
		t.Errorf("before the exec: %+v", early)
	}
	noError(t, held.Release())
	noError(t, cmd.Wait())
	shared, plain = countOf(t, ours), countOf(t, kernels)
	wantAllSwitches(t, ours)
	return shared, plain
}

// wantAllSwitches fails on a false alarm: Debian's kernels report every context switch.
func wantAllSwitches(t *testing.T, counters ...*bpf.Shared) {
	t.Helper()
	if testenv.InGuest() && slices.ContainsFunc(counters, (*bpf.Shared).Mixed) {
		t.Error("a context switch seems to have gone unreported")
	}
}

func TestSharedCommand(t *testing.T) {
	for _, c := range []struct {
		verb, n   string
		noInherit bool
		min, max  uint64
	}{
		{"fault", "0", false, 10, 1000}, // so few that a late or early start shows
		{"fault", "3000", false, 3000, 4000},
		{"threads", "500", false, 4000, 5000},
		{"child", "3000", false, 3000, 4000},
		{"child", "3000", true, 10, 1000},
	} {
		t.Run(c.verb+c.n, func(t *testing.T) {
			needSharing(t)
			shared, plain := countCommand(t, faulterCommand(t, c.verb, c.n), faultsSpec, c.noInherit)
			wantNear(t, "faults", shared.Value, plain.Value, 0.01)
			if shared.Value < c.min || shared.Value > c.max || shared.Enabled == 0 || shared.Running != shared.Enabled {
				t.Errorf("got %+v, want %d to %d, running all the time", shared, c.min, c.max)
			}
		})
	}
}

func TestSharedContextSwitches(t *testing.T) {
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	target, spec := perf.Target{Threads: perf.NewThreads(p.pid())}, softwareSpec("cs", record.SoftwareContextSwitches)
	shared, plain := sharedCounter(t, target, spec, bpf.SharedOptions{}), plainCounter(t, target, spec, perf.Options{})
	whileEnabled(t, func() { p.do("sleep", 500) }, plain, shared)
	// A shared counter has the switches in, so it is one ahead if the thread has yet to sleep again.
	if got, want := countOf(t, shared).Value, countOf(t, plain).Value; got == 0 || got > want+1 || got+5 < want {
		t.Errorf("got %d switches, want %d", got, want)
	}
}

func TestSharedTracepoint(t *testing.T) {
	needSharing(t)
	specs, err := pmu.System().Parse("raw_syscalls:sys_enter")
	if err != nil {
		t.Skipf("needs system call tracepoints: %v", err)
	}
	shared, plain := countCommand(t, faulterCommand(t, "sleep", "100"), specs[0], false)
	if shared.Value < 100 || shared.Value != plain.Value {
		t.Errorf("got %d system calls, want %d", shared.Value, plain.Value)
	}
}

func TestSharedProcess(t *testing.T) {
	needSharing(t)
	p, bystander := startPuppet(t, faulterCommand(t)), startPuppet(t, faulterCommand(t))
	target := processTarget(t, p.pid())
	shared, plain := sharedCounter(t, target, faultsSpec, bpf.SharedOptions{}), plainCounter(t, target, faultsSpec, perf.Options{})
	p.do("fault", 1000)
	whileEnabled(t, func() {
		p.do("fault", 2000)
		p.do("threads", 250)
		p.do("child", 2000)
		bystander.do("fault", 2000)
	}, plain, shared)
	count := countOf(t, shared)
	wantNear(t, "faults", count.Value, countOf(t, plain).Value, 0.01)
	wantNear(t, "faults made", count.Value, 6000, 0.15)

	p.do("fault", 1000)
	if later := countOf(t, shared); later != count {
		t.Errorf("disabled, the count went from %+v to %+v", count, later)
	}
	whileEnabled(t, func() { p.do("fault", 4000) }, shared)
	wantNear(t, "second span", countOf(t, shared).Value-count.Value, 4000, ownFaults)
}

func TestSharedThreadsApart(t *testing.T) {
	needSharing(t)
	a, b := startPuppet(t, faulterCommand(t)), startPuppet(t, faulterCommand(t))
	a.do("cpu", 0)
	b.do("cpu", lastCPU(t))
	threads := perf.NewThreads(a.pid(), b.pid())
	byThread := sharedCounter(t, perf.Target{Threads: threads}, faultsSpec, bpf.SharedOptions{})
	byCPU := sharedCounter(t, perf.Target{Threads: threads, CPUs: perf.NewCPUs(0, lastCPU(t))}, faultsSpec, bpf.SharedOptions{})
	whileEnabled(t, func() { a.do("fault", 2000); b.do("fault", 4000) }, byThread, byCPU)
	want := map[[2]int]uint64{{a.pid(), perf.Any}: 2000, {b.pid(), perf.Any}: 4000, {a.pid(), 0}: 2000, {b.pid(), lastCPU(t)}: 4000}
	for _, counter := range []perf.Counter{byThread, byCPU} {
		readings, err := counter.Readings()
		noError(t, err)
		for _, r := range readings {
			wantNear(t, "thread "+strconv.Itoa(r.Thread)+", CPU "+strconv.Itoa(r.CPU), r.Value, want[[2]int{r.Thread, r.CPU}], ownFaults)
		}
		wantNear(t, "all threads", perf.Total(readings).Value, 6000, ownFaults)
	}
}

// A task that never leaves its CPU is counted up to the moment of each call.
func TestSharedFlushes(t *testing.T) {
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	shared := sharedCounter(t, processTarget(t, p.pid()), faultsSpec, bpf.SharedOptions{})
	p.do("straddle", 3000)
	noError(t, shared.Enable())
	p.do()
	p.do("straddle", 2000)
	wantNear(t, "read", countOf(t, shared).Value, 5000, ownFaults)
	noError(t, shared.Disable())
	p.do()
	wantNear(t, "disabled", countOf(t, shared).Value, 5000, ownFaults)
}

// Others use these CPUs too, so the shared count is held between two plain ones.
func TestSharedCPUs(t *testing.T) {
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	p.do("cpu", lastCPU(t))
	for _, target := range []perf.Target{{}, {CPUs: perf.NewCPUs(lastCPU(t))}} {
		outer, inner := plainCounter(t, target, faultsSpec, perf.Options{}), plainCounter(t, target, faultsSpec, perf.Options{})
		shared := sharedCounter(t, target, faultsSpec, bpf.SharedOptions{})
		whileEnabled(t, func() { p.do("fault", 3000) }, outer, shared, inner)
		if low, got, high := countOf(t, inner).Value, countOf(t, shared).Value, countOf(t, outer).Value; low < 3000 || got < low || got > high {
			t.Errorf("CPUs %v: got %d, want %d to %d", target.CPUs, got, low, high)
		}
	}
}

func TestSharedIdleClock(t *testing.T) {
	needSharing(t)
	shared := sharedCounter(t, perf.Target{CPUs: perf.NewCPUs(lastCPU(t))}, clockSpec, bpf.SharedOptions{})
	var inner time.Duration
	start := time.Now()
	whileEnabled(t, func() {
		begun := time.Now()
		time.Sleep(200 * time.Millisecond)
		inner = time.Since(begun)
	}, shared)
	outer, count := time.Since(start), countOf(t, shared)
	for _, got := range []uint64{count.Value, count.Enabled, count.Running} {
		if time.Duration(got) < inner*99/100 || time.Duration(got) > outer*101/100 {
			t.Errorf("got %+v, want %v to %v", count, inner, outer)
		}
	}
}

func TestSharedCgroups(t *testing.T) {
	needSharing(t)
	parent, other := testenv.NewCgroup(t), testenv.NewCgroup(t)
	child := testenv.Cgroup{Name: parent.Name + "/child", Path: filepath.Join(parent.Path, "child")}
	noError(t, os.Mkdir(child.Path, 0o755))
	t.Cleanup(func() { testenv.Eventually(t, "an empty cgroup", func() bool { return os.Remove(child.Path) == nil }) })
	inParent, inChild := startPuppet(t, parent.Enter(t, faulterCommand(t))), startPuppet(t, child.Enter(t, faulterCommand(t)))
	outside := startPuppet(t, faulterCommand(t))

	names := []string{parent.Name, child.Name, other.Name, child.Name}
	shared, err := bpf.OpenSharedCgroups(perf.CPUs{}, names, faultsSpec, bpf.SharedOptions{})
	noError(t, err)
	var counters []perf.Counter
	for i, name := range names {
		closeAfter(t, shared[i])
		counters = append(counters, plainCounter(t, perf.Target{Cgroup: name}, faultsSpec, perf.Options{}), shared[i])
	}
	whileEnabled(t, func() { inParent.do("fault", 2000); inChild.do("child", 3000); outside.do("fault", 2000) }, counters...)
	noError(t, shared[0].Close()) // the others go on
	if _, err := shared[0].Read(); !errors.Is(err, perf.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	wantNear(t, "child", countOf(t, shared[1]).Value, countOf(t, counters[2]).Value, 0.01)
	wantNear(t, "child, again", countOf(t, shared[3]).Value, 3000, 0.2)
	if idle := countOf(t, shared[2]); idle.Value != 0 || idle.Enabled != 0 {
		t.Errorf("an empty cgroup: %+v", idle)
	}

	whole := sharedCounter(t, perf.Target{Cgroup: parent.Name}, faultsSpec, bpf.SharedOptions{})
	whileEnabled(t, func() { inParent.do("fault", 2000); inChild.do("fault", 3000) }, whole)
	wantNear(t, "with descendants", countOf(t, whole).Value, 5000, ownFaults)
}

// The task is moved in the middle of a time slice.
func TestSharedCgroupMove(t *testing.T) {
	needSharing(t)
	from, to := testenv.NewCgroup(t), testenv.NewCgroup(t)
	p := startPuppet(t, from.Enter(t, faulterCommand(t)))
	p.do("cpu", lastCPU(t))
	left := sharedCounter(t, perf.Target{Cgroup: from.Name}, faultsSpec, bpf.SharedOptions{})
	joined := sharedCounter(t, perf.Target{Cgroup: to.Name}, faultsSpec, bpf.SharedOptions{})
	whileEnabled(t, func() {
		p.do("straddle", 3000)
		to.Add(t, p.pid())
		p.do()
	}, left, joined)
	wantNear(t, "before the move", countOf(t, left).Value, 3000, ownFaults)
	wantNear(t, "after the move", countOf(t, joined).Value, 3000, ownFaults)
	wantAllSwitches(t, left, joined)
}

func TestSharedTooManyTasks(t *testing.T) {
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	target := perf.Target{Threads: perf.NewThreads(p.pid())}
	small := sharedCounter(t, target, faultsSpec, bpf.SharedOptions{MaxTasks: 2})
	enough := sharedCounter(t, target, faultsSpec, bpf.SharedOptions{MaxTasks: 24})
	noError(t, errors.Join(small.Enable(), enough.Enable()))
	p.do("crowd", 1)
	if _, err := small.Read(); !errors.Is(err, bpf.ErrInexact) {
		t.Errorf("got %v, want ErrInexact", err)
	}
	for range 12 { // tasks that have exited take no room
		p.do("child", 0)
	}
	countOf(t, enough)
}

func TestSharedPIDReuse(t *testing.T) {
	testenv.NeedGuest(t)
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	shared := sharedCounter(t, processTarget(t, p.pid()), faultsSpec, bpf.SharedOptions{})
	p.stop()
	noError(t, shared.Enable())
	testenv.Eventually(t, "the same pid", func() bool {
		noError(t, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(p.pid()-1)), 0))
		cmd := faulterCommand(t, "fault", "1000")
		noError(t, cmd.Run())
		return cmd.Process.Pid == p.pid()
	})
	if count := countOf(t, shared); count.Value != 0 {
		t.Errorf("the new process counted: %+v", count)
	}
}

func TestSharedPIDNamespaces(t *testing.T) {
	needSharing(t)
	inside := faulterCommand(t, "child", "3000")
	inside.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	shared, plain := countCommand(t, inside, faultsSpec, false)
	wantNear(t, "a target in another namespace", shared.Value, plain.Value, 0.01)

	script := `mount -t proc proc /proc && exec "$@"`
	user := exec.Command("sh", "-c", script, "sh", testenv.Program(t, "internal/test/prog/sharer"), inside.Path, "child", "3000")
	user.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	result := testenv.Try(t, user)
	got, err := strconv.ParseUint(strings.TrimSpace(result.Stdout), 10, 64)
	if err != nil {
		t.Fatalf("%+v", result)
	}
	wantNear(t, "a user in another namespace", got, plain.Value, 0.1)
}

func TestSharedHardwareIsNotMultiplexed(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	needSharing(t)
	p := startPuppet(t, faulterCommand(t))
	target := perf.Target{Threads: perf.NewThreads(p.pid())}
	var shared, plain []perf.Counter
	for range 16 {
		for _, spec := range []record.Spec{cyclesSpec, instructionsSpec} {
			shared = append(shared, sharedCounter(t, target, spec, bpf.SharedOptions{}))
			plain = append(plain, plainCounter(t, target, spec, perf.Options{}))
		}
	}
	work := func() { p.do("fault", 10000) }
	whileEnabled(t, work, append(shared, plain[1])...)
	for _, counter := range shared {
		if count := countOf(t, counter); count.Value == 0 || count.Running != count.Enabled {
			t.Errorf("%s: %+v", counter.Spec().Name, count)
		}
	}
	wantNear(t, "instructions", countOf(t, shared[1]).Value, countOf(t, plain[1]).Value, 0.02)
	whileEnabled(t, work, plain...)
	var sum perf.Count
	for _, counter := range plain {
		sum = sum.Add(countOf(t, counter))
	}
	if sum.Running > sum.Enabled*3/4 {
		t.Errorf("plain counters did not take turns, so the test shows nothing: %+v", sum)
	}
}

func TestSharedCPUOffline(t *testing.T) {
	testenv.NeedGuest(t)
	needSharing(t)
	online := "/sys/devices/system/cpu/cpu" + strconv.Itoa(lastCPU(t)) + "/online"
	shared := sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{})
	noError(t, shared.Enable())
	noError(t, os.WriteFile(online, []byte("0"), 0))
	noError(t, os.WriteFile(online, []byte("1"), 0))
	_, _ = shared.Read() // the first may still find time that passed before the CPU went
	if count, err := shared.Read(); !errors.Is(err, bpf.ErrInexact) {
		t.Errorf("got %+v, %v; want ErrInexact", count, err)
	}
	_, err := bpf.OpenShared(perf.Target{}, clockSpec, bpf.SharedOptions{})
	wantUnavailable(t, err, "not running on every CPU")
}
