package counting

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/test/testbpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const (
	hitterProgram = "internal/test/prog/hitter"
	// A kernel that preempts a BPF program skips it for the next task, so a busy machine can give a lower bound.
	skipped = "the kernel skipped the counting BPF program"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hide hides the hitter's hits from plain counters, and returns its events.
func hide(t *testing.T) (specs []record.Spec) {
	t.Helper()
	testenv.Mounts(t)
	for _, point := range []tracefs.Tracepoint{
		{System: "syscalls", Name: "sys_enter_timer_getoverrun"},
		{System: "syscalls", Name: "sys_exit_timer_getoverrun"},
		{System: "oom", Name: "oom_score_adj_update"},
	} {
		id, err := point.ID(os.DirFS("/sys/kernel/tracing"))
		must(t, err)
		testbpf.HideHitter(t, point.System, point.Name)
		attr := record.Attr{Type: record.PMUTracepoint, Config: id}
		specs = append(specs, record.Spec{Name: point.String(), Attr: attr})
	}
	return specs
}

// startHitter returns a hitter that waits, and what lets it run to its end.
func startHitter(t *testing.T) (pid int, run func()) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, hitterProgram), "wait")
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	return cmd.Process.Pid, func() {
		must(t, in.Close())
		must(t, cmd.Wait())
	}
}

func TestHiddenHitsOfACommandAreCounted(t *testing.T) {
	args := []string{"stat"}
	specs := hide(t)
	for _, spec := range specs {
		args = append(args, "-e", spec.Name)
	}
	args = append(args, "-e", specs[2].Name, "--filter", "pid != 0", "--", testenv.Program(t, hitterProgram))
	text := testenv.Run(t, testenv.Sideband(t), args...).Stderr
	exact := func(name string) string { return `(?m)^ +70 +` + name + ` *$|` + name + `.*` + skipped }
	for _, want := range []string{
		exact(specs[0].Name),
		exact(specs[1].Name),
		exact(specs[2].Name),
		`(?m)^ +0 +oom:oom_score_adj_update .*a lower bound.*hider`,
		`cannot apply a filter`,
	} {
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
	if strings.Count(text, "Counting at the raw tracepoint") != 1 {
		t.Errorf("want one notice in:\n%s", text)
	}
}

func TestHiddenHitsOfATargetAreCounted(t *testing.T) {
	specs := hide(t)
	cpus, err := perf.OnlineCPUs()
	must(t, err)
	// Each case also runs a hitter that is not the target, and one before counting starts.
	check := func(name string, want uint64, request func(pid int) Request) {
		bystander := func() { testenv.Run(t, testenv.Program(t, hitterProgram)) }
		pid, run := startHitter(t)
		set, err := Open(request(pid))
		must(t, err)
		defer func() { must(t, set.Close()) }()
		bystander()
		must(t, set.Enable())
		bystander()
		run()
		must(t, set.Disable())
		snapshot, err := set.Read()
		must(t, err)
		for _, c := range snapshot.Counts {
			got := perf.Total(c.Readings).Value
			if strings.Contains(c.AtLeast, skipped) && got <= want {
				continue
			}
			if got != want || c.Err != nil || c.AtLeast != "" {
				t.Errorf("%s: %s is %d (%v, %q), want exactly %d. Notices: %q",
					name, c.Spec.Name, got, c.Err, c.AtLeast, want, set.Notices)
			}
		}
	}
	check("process", 70, func(pid int) Request {
		threads, err := perf.ProcessThreads(pid)
		must(t, err)
		return Request{Specs: specs[1:], Targets: []perf.Target{{Threads: threads}}}
	})
	check("thread", 10, func(pid int) Request {
		return Request{Specs: specs[2:], Targets: []perf.Target{{Threads: perf.NewThreads(pid)}}, NoInherit: true}
	})
	check("machine", 140, func(int) Request {
		return Request{Specs: specs[:1], Targets: []perf.Target{{CPUs: cpus}}}
	})
	cgroup := testenv.NewCgroup(t)
	check("cgroup", 70, func(pid int) Request {
		cgroup.Add(t, pid)
		return Request{Specs: specs[2:], Targets: []perf.Target{{CPUs: cpus, Cgroup: cgroup.Path}}}
	})
}

func TestEventsThatAreNotTheirHitsGetNoRawCounter(t *testing.T) {
	for reason, spec := range map[string]record.Spec{
		"adds up times":     {Name: "sched:sched_stat_runtime"},
		"another task":      {Name: "sched:sched_wakeup"},
		"between two tasks": {Name: "tlb:tlb_flush"},
		"leave out":         {Name: "sched:sched_switch:u", Attr: record.Attr{Flags: record.FlagExcludeKernel}},
	} {
		if _, err := rawTracepointOf(spec, false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want a refusal with %q", spec.Name, err, reason)
		}
	}
}
