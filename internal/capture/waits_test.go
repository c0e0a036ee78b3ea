//go:build linux

package capture_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
)

const waiterProgram = "internal/test/prog/waiter"

// waiterAccount is what the program waiter prints.
type waiterAccount struct {
	TID, Waker                 int32
	Short, Long, Running, Life time.Duration
	ShortCalls                 time.Duration
}

// waiterCommand returns a command line that writes its account to a file.
func waiterCommand(t *testing.T, file string) []string {
	if testenv.InGuest() {
		return []string{testenv.Program(t, waiterProgram), "1", "7", file}
	}
	return []string{testenv.Program(t, waiterProgram), "3", "1", file}
}

// A recordedWait is the sum of the waits that agree in all else.
type recordedWait struct {
	tid          int32
	stack        string
	state, waker string
	cgroup       string
	length       time.Duration
}

type recordedWaits []recordedWait

func readWaits(t *testing.T, path string) (all recordedWaits) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r, err := perfdata.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	needs := load.Needs{Keys: []aggregate.Key{aggregate.Comm, aggregate.TID}, Stacks: true, Names: true, Labels: true}
	p, err := load.Request{}.Load(r, needs)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	for _, cell := range p.Cells {
		c := &p.Contexts[cell.Context]
		if !c.Wait {
			continue
		}
		w := recordedWait{tid: c.Thread.TID, length: time.Duration(cell.Period)}
		w.state, _ = c.Labels.Get(label.State)
		w.waker, _ = c.Labels.Get(label.Waker)
		w.cgroup, _ = c.Labels.Get(label.Cgroup)
		w.stack = "comm=" + c.Comm + " "
		for _, id := range p.Stacks(cell.Stack) {
			w.stack += fmt.Sprintf("[%c] %s;", p.Frames[id].Level(), p.Frames[id].Symbol)
		}
		all = append(all, w)
	}
	return all
}

// of returns the time of a thread's waits that have all the words in their stack, state or waker.
func (all recordedWaits) of(tid int32, words ...string) (sum time.Duration) {
	for _, w := range all {
		text := w.stack + " state=" + w.state + " waker=" + w.waker + "; cgroup=" + w.cgroup + ";"
		lacks := func(word string) bool { return !strings.Contains(text, word) }
		if w.tid == tid && !slices.ContainsFunc(words, lacks) {
			sum += w.length
		}
	}
	return sum
}

// misses collects the figures that are too far from the truth.
type misses []string

func (m *misses) near(t *testing.T, what string, got, want time.Duration, percent float64) {
	t.Helper()
	text := fmt.Sprintf("%s: %v, and the program says %v (%+.2f%%)",
		what, got, want, 100*float64(got-want)/float64(want))
	t.Log(text)
	if math.Abs(float64(got-want)) > float64(want)*percent/100 {
		*m = append(*m, text)
	}
}

// nearWithSwitches is near for a figure with many switches in it. The kernel counts a part of each as
// the thread's time on the CPU, and under emulation that part is long. So there, up to most is right.
func (m *misses) nearWithSwitches(t *testing.T, what string, got, want, most time.Duration, percent float64) {
	t.Helper()
	if testenv.InGuest() {
		want = min(max(want, got), most)
	}
	m.near(t, what, got, want, percent)
}

// inThreeTries fails if no try is without misses. The program's own figures are off when a
// hypervisor takes its CPU, which counts as neither running nor waiting.
func inThreeTries(t *testing.T, try func(*misses)) {
	t.Helper()
	var m misses
	for range 3 {
		m = nil
		try(&m)
		if len(m) == 0 {
			return
		}
	}
	t.Error(strings.Join(m, "\n"))
}

func parseAccount(t *testing.T, text string) (a waiterAccount) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &a); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return a
}

func waitsJob(t *testing.T, options offcpu.Options) capture.Job {
	pages := 0
	if testenv.InGuest() {
		pages = 512 // Clearing larger rings takes seconds there.
	}
	return capture.Job{
		RingPages: pages,
		Events:    []capture.EventList{{Text: "cpu-clock"}}, Sampling: recorder.Sampling{Frequency: 99}, NoBPF: true,
		Waits: &options, Output: capture.Output{Path: filepath.Join(t.TempDir(), "perf.data")},
		Notice: func(text string) { t.Log(text) },
	}
}

func runWaiter(t *testing.T, job capture.Job) (waiterAccount, recordedWaits) {
	t.Helper()
	out := filepath.Join(t.TempDir(), "account")
	job.Command = workload.Command{Args: waiterCommand(t, out)}
	if _, err := job.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(out)
	return parseAccount(t, string(text)), readWaits(t, job.Output.Path)
}

// life compares a thread's waits and its time on the CPU with the time that has passed.
func (m *misses) life(t *testing.T, a waiterAccount, all recordedWaits) {
	t.Helper()
	m.nearWithSwitches(t, "life", all.of(a.TID, "comm=timed")+a.Running, a.Life, a.Life+a.ShortCalls-a.Short, 2)
}

func TestWaitsAsRoot(t *testing.T) {
	testenv.NeedRoot(t)
	for name, options := range map[string]offcpu.Options{"best": {}, "without BPF": {NoBPF: true}} {
		t.Run(name, func(t *testing.T) {
			inThreeTries(t, func(m *misses) {
				a, all := runWaiter(t, waitsJob(t, options))
				m.near(t, "long", all.of(a.TID, "main.awaitByte", "[k] "), a.Long, 2)
				m.nearWithSwitches(t, "short", all.of(a.TID, "main.shortWaits", "[k] "), a.Short, a.ShortCalls, 5)
				m.life(t, a, all)
				woken := all.of(a.TID, "pipe_read", "state=sleeping", fmt.Sprintf("waker=waiter/%d", a.Waker))
				if woken < a.Long/2 || all.of(a.TID, "main.awaitByte", "state=runnable") == 0 {
					*m = append(*m, fmt.Sprintf(
						"the waker ended %v of the long waits, or none was on the run queue", woken))
				}
				slept := func(waker string) time.Duration {
					return all.of(a.Waker, "nanosleep", "state=sleeping", waker)
				}
				if wrong := slept("") - slept("waker=interrupt;") - slept("waker=;"); wrong > slept("")/2 {
					*m = append(*m, fmt.Sprintf("a thread is said to have ended %v of sleep that a timer ended", wrong))
				}
			})
		})
	}
}

func TestWaitsUnderAThreshold(t *testing.T) {
	testenv.NeedRoot(t)
	inThreeTries(t, func(m *misses) {
		a, all := runWaiter(t, waitsJob(t, offcpu.Options{Threshold: 75 * time.Millisecond}))
		m.near(t, "long", all.of(a.TID, "main.awaitByte"), a.Long, 2)
		m.life(t, a, all)
		if all.of(a.TID, "[short waits]") < a.Short/2 {
			*m = append(*m, "the short waits were not summed")
		}
	})
}

func TestWaitsAsAUser(t *testing.T) {
	inThreeTries(t, func(m *misses) {
		cmd := exec.Command(testenv.Sideband(t), "record", "--off-cpu", "-F", "99", "-o", "perf.data", "--")
		cmd.Args = append(cmd.Args, waiterCommand(t, "account")...)
		cmd.Dir = t.TempDir()
		if os.Geteuid() == 0 {
			cmd.Dir = ""
			testenv.AsUser(t, cmd)
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		text, _ := os.ReadFile(filepath.Join(cmd.Dir, "account"))
		a, all := parseAccount(t, string(text)), readWaits(t, filepath.Join(cmd.Dir, "perf.data"))
		if runtime.GOARCH != "arm64" {
			m.near(t, "long", all.of(a.TID, "main.awaitByte"), a.Long, 10)
		} else if seen := all.of(a.TID, "comm=timed", "Syscall6"); seen < (a.Long+a.Short)*9/10 {
			// A look lacks the link register, so it finds only the innermost function.
			*m = append(*m, fmt.Sprintf("%v of waits has a function, of %v", seen, a.Long+a.Short))
		}
		m.life(t, a, all)
	})
}

// A thread that is blocked from before the start until after the end never switches.
func TestWaitThatOutlastsTheRecording(t *testing.T) {
	testenv.NeedRoot(t)
	cgroup := testenv.NewCgroup(t)
	sleeper := cgroup.Enter(t, exec.Command("sleep", "600"))
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() })
	pid := strconv.Itoa(sleeper.Process.Pid)
	testenv.Eventually(t, "it sleeps", func() bool {
		stack, _ := os.ReadFile("/proc/" + pid + "/stack")
		return strings.Contains(string(stack), "nanosleep")
	})
	targets := map[string]func(*capture.Job){
		"process": func(j *capture.Job) { j.Target.PIDs = []string{pid} },
		"cgroup":  func(j *capture.Job) { j.Cgroups = []string{cgroup.Name} },
	}
	if testenv.InGuest() {
		delete(targets, "cgroup")
		targets["system"] = func(j *capture.Job) {
			j.Target.AllCPUs = true
			j.RingPages = 2048 // Without BPF, the switches of this test's own threads come in bursts of 2 MB.
			j.Waits.Threshold = 100 * time.Millisecond
		}
	}
	for name, aim := range targets {
		job := waitsJob(t, offcpu.Options{})
		job.Duration = 300 * time.Millisecond
		job.SampleCgroups = true
		aim(&job)
		began := time.Now()
		if _, err := job.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		took := time.Since(began)
		t.Logf("%s: recording took %v", name, took)
		all := readWaits(t, job.Output.Path)
		got := all.of(int32(sleeper.Process.Pid), "nanosleep", "[k] ", "[.] ", "state=sleeping",
			cgroup.Name+";")
		if got < job.Duration || got > took {
			t.Errorf("%s: it slept for %v of a recording of %v to %v", name, got, job.Duration, took)
			others := func(w recordedWait) bool { return int(w.tid) != sleeper.Process.Pid }
			t.Logf("its waits: %+v", slices.DeleteFunc(all, others))
		}
	}
}

// The recorder is stopped for a while, so that its small rings overflow.
func TestLostWaits(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	for name, capabilities := range map[string][]uintptr{
		"samples": {unix.CAP_PERFMON},
		"BPF":     {unix.CAP_PERFMON, unix.CAP_BPF},
	} {
		inThreeTries(t, func(m *misses) {
			const script = `kill -STOP $PPID; "$0" 3 1 account; kill -CONT $PPID`
			cmd := exec.Command(testenv.Sideband(t), "record", "--off-cpu", "-F", "99", "-m", "16",
				"-o", "perf.data", "--",
				"sh", "-c", script, testenv.Program(t, waiterProgram))
			if out, err := testenv.AsUser(t, cmd, capabilities...).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			text, _ := os.ReadFile(filepath.Join(cmd.Dir, "account"))
			a, all := parseAccount(t, string(text)), readWaits(t, filepath.Join(cmd.Dir, "perf.data"))
			lost := all.of(a.TID, "[lost records]")
			if lost < a.Long/2 || all.of(a.TID) < (a.Short+a.Long)*98/100 ||
				all.of(a.TID, "main.shortWaits") > a.Short {
				*m = append(*m, fmt.Sprintf("%s: %v of %v is shown as lost; the program says %+v",
					name, lost, all.of(a.TID), a))
			}
		})
	}
}

func TestPerfReadsWaits(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	job := waitsJob(t, offcpu.Options{})
	a, all := runWaiter(t, job)
	out := testenv.Run(t, perf, "script", "-i", job.Output.Path,
		"--tid", strconv.Itoa(int(a.TID)), "-G", "-F", "period,event")
	var sum time.Duration
	for line := range strings.Lines(out.Stdout) {
		if period, event, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(event, "offcpu-time") {
			n, _ := strconv.ParseInt(period, 10, 64)
			sum += time.Duration(n)
		}
	}
	if sum == 0 || sum != all.of(a.TID) || strings.Contains(out.Stderr, "out of order") {
		t.Errorf("perf finds %v of waits, and we find %v. It says %q", sum, all.of(a.TID), out.Stderr)
	}
}
