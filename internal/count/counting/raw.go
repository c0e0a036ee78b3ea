package counting

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// maxRaw limits the raw counters of a set, since each may run at every system call of the machine.
const maxRaw = 32

// A rawCounter counts a tracepoint on which a BPF program may hide hits from plain counters.
type rawCounter struct {
	hits     *meter.Hits
	accounts map[int]int // by thread
}

func (c *rawCounter) Enable() error  { return c.hits.Switch(true) }
func (c *rawCounter) Disable() error { return c.hits.Switch(false) }
func (c *rawCounter) Close() error   { return c.hits.Close() }

// fill replaces the values of the plain counters' readings, and says why if they are still a lower bound.
func (c *rawCounter) fill(readings []perf.Reading) (atLeast string, err error) {
	var byCPU []meter.Total
	for i := range readings {
		reading := &readings[i]
		if i == 0 || reading.Thread != readings[i-1].Thread {
			if byCPU, err = c.hits.Totals(c.accounts[reading.Thread]); err != nil {
				return "", err
			}
		}
		total := meter.Sum(byCPU)
		if reading.CPU != perf.Any {
			total = byCPU[reading.CPU]
		}
		reading.Value = total.Value
		if total.Stopped > 0 {
			atLeast = "the hits of tasks that had begun to exit are left out"
		}
	}
	missed, err := c.hits.Missed()
	return cmp.Or(missed, atLeast), err
}

// openRaw gives raw counters to the plain lines whose hits may be hidden. A line that gets none stays a lower bound.
func (s *Set) openRaw(r Request, lines []*line) {
	var counted []string
	var refused []refusal
	opened := 0
	for i, l := range lines {
		if l.Err != nil || l.missed().Uncounted == "" {
			continue
		}
		var err error
		switch {
		case l.Spec.Member || i+1 < len(lines) && lines[i+1].Spec.Member:
			err = errors.New("BPF cannot count a group together")
		case opened == maxRaw:
			err = fmt.Errorf("at most %d events are counted in that way", maxRaw)
		default:
			l.raw, err = openRawCounter(r, l)
		}
		if err != nil {
			refused = append(refused, refusal{l, err.Error()})
			continue
		}
		opened++
		l.Source = sourceBPF
		s.parts = append(s.parts, l.raw)
		if !slices.Contains(counted, l.Spec.Name) {
			counted = append(counted, l.Spec.Name)
		}
	}
	if opened > 0 {
		s.notice(fmt.Sprintf("a BPF program may hide hits of %s from plain counters. Counting at the raw tracepoint.",
			strings.Join(counted, ", ")))
	}
	for _, message := range describe("cannot count the hits of %s that a BPF program hides: %s.", refused) {
		s.notice(message)
	}
}

func openRawCounter(r Request, l *line) (*rawCounter, error) {
	c := &rawCounter{accounts: map[int]int{}}
	tasks := c.tasksOf(r, l)
	cgroup := cmp.Or(l.Spec.Cgroup, r.Targets[0].Cgroup)
	point, err := rawTracepointOf(l.Spec, len(tasks.Threads) == 0 && cgroup == "")
	if err == nil && cgroup != "" {
		cgroup, err = perf.CgroupPath(cgroup)
	}
	if err != nil {
		return nil, err
	}
	if c.hits, err = meter.CountHits(point, tasks, cgroup); err != nil {
		return nil, err
	}
	// Reading takes calls of its own, which the kernel may refuse.
	_, err = c.hits.Missed()
	if err == nil && r.OnExec {
		err = c.Enable() // the programs hold a thread back until its exec
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// tasksOf gives an account to each thread that the plain counters are on.
func (c *rawCounter) tasksOf(r Request, l *line) meter.Tasks {
	tasks := meter.Tasks{OnExec: r.OnExec}
	for _, counter := range l.counters {
		event, _ := counter.(*perf.Event)
		for _, d := range event.Descriptors() {
			if _, listed := c.accounts[d.Thread]; !listed && d.Thread != perf.Any {
				c.accounts[d.Thread] = len(tasks.Threads)
				tasks.Threads = append(tasks.Threads, d.Thread)
			}
		}
	}
	tasks.Limit = len(tasks.Threads)
	if r.NoInherit {
		return tasks
	}
	var pids []int
	for _, target := range r.Targets {
		pids = append(pids, target.Threads.Processes()...)
	}
	return tasks.Inheriting(pids, 0)
}

// rawTracepointOf returns the raw tracepoint whose hits are what a plain counter of the event would count.
func rawTracepointOf(spec record.Spec, wholeCPUs bool) (meter.RawTracepoint, error) {
	const partial = record.FlagExcludeKernel | record.FlagExcludeUser | record.FlagExcludeIdle
	system, rest, _ := strings.Cut(spec.Name, ":")
	name, _, _ := strings.Cut(rest, ":")
	var none meter.RawTracepoint
	switch {
	case spec.Filter != "":
		return none, errors.New("BPF cannot apply a filter")
	case spec.Attr.Flags&partial != 0:
		return none, errors.New("a raw tracepoint cannot leave out the kernel, the user or the idle task")
	case system == "sched" && strings.HasPrefix(name, "sched_stat_"):
		return none, errors.New("the event adds up times, not hits")
	case system == "sched" && slices.Contains([]string{"sched_waking", "sched_wakeup", "sched_wakeup_new"}, name):
		return none, errors.New("the event counts for another task too")
	case !wholeCPUs && slices.Contains([]string{"tlb", "x86_fpu", "msr", "lock", "preemptirq"}, system):
		return none, errors.New("the event can fire between two tasks")
	}
	if err := checkBuiltIn(spec, tracefs.Tracepoint{System: system, Name: name}); err != nil {
		return none, err
	}
	if system == "syscalls" {
		return rawCall(name)
	}
	return meter.RawTracepoint{Name: name}, nil
}

// checkBuiltIn makes sure that the event is the kernel's own tracepoint of that name. A probe may be named like one.
func checkBuiltIn(spec record.Spec, point tracefs.Tracepoint) error {
	trace, err := tracefs.Open()
	if err != nil {
		return err
	}
	defer trace.Close()
	probes, err := trace.Probes()
	if err != nil {
		return err
	}
	if _, isProbe := probes[spec.Attr.Config]; isProbe || strings.HasPrefix(point.System, "user_events") {
		return errors.New("a probe has no raw tracepoint")
	}
	if id, err := point.ID(trace); err != nil || id != spec.Attr.Config {
		return errors.New("the event is not named SYSTEM:EVENT after its tracepoint")
	}
	return nil
}

// rawCall finds the system call of a tracepoint, which is named after the kernel's function.
func rawCall(tracepoint string) (meter.RawTracepoint, error) {
	point := meter.RawTracepoint{Name: "sys_enter", OneCall: true}
	if strings.HasPrefix(tracepoint, "sys_exit_") {
		point.Name = "sys_exit"
	}
	name := strings.TrimPrefix(tracepoint, point.Name+"_")
	renamed := map[string]string{
		"newstat": "stat", "newlstat": "lstat", "newfstat": "fstat", "newuname": "uname",
		"sendfile64": "sendfile", "umount": "umount2", "fadvise64_64": "fadvise64",
	}
	name = cmp.Or(renamed[name], name)
	table, err := syscalls.NewTable(runtime.GOARCH)
	if err != nil {
		return point, err
	}
	i := slices.IndexFunc(table.Specs, func(call *syscalls.Spec) bool { return call.Name == name })
	if i < 0 {
		return point, errors.New("the number of the system call is unknown")
	}
	point.Call = table.Specs[i].Number
	return point, nil
}
