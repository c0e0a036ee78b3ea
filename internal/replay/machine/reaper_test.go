package machine

import (
	"testing"
	"time"

	"github.com/sideband-perf/sideband/record"
)

// clockwork is a reaper whose real time a test moves on.
type clockwork struct {
	*Reaper
	now time.Time
}

func newClockwork() *clockwork {
	c := new(clockwork)
	c.Reaper = NewReaper(New(), Probes{
		Now:          func() time.Time { return c.now },
		ThreadExists: func(pid, _ int32) bool { return pid == 1 },
		CgroupExists: func(path string) bool { return path == "/kept" },
	})
	return c
}

// rounds ends some rounds, a step apart, and returns how many processes they forgot.
func (c *clockwork) rounds(n int, step time.Duration) int {
	for range n {
		c.now = c.now.Add(step)
		c.EndRound()
	}
	return len(c.Take().Processes)
}

func TestAProcessGoesAfterItsLastThreadAndSample(t *testing.T) {
	c := newClockwork()
	c.Apply(&record.Fork{PID: 1, TID: 2, ParentPID: 1, ParentTID: 1})
	c.Apply(&record.Exit{PID: 1, TID: 1})
	if c.rounds(5, time.Second) != 0 {
		t.Fatal("the process went with its leader, before its other thread")
	}
	c.Apply(&record.Exit{PID: 1, TID: 2})
	if c.rounds(50, time.Millisecond) != 0 {
		t.Fatal("it went within the grace")
	}
	c.machine.Task(1, 2, 77)
	if c.rounds(1, time.Second) != 0 {
		t.Fatal("it went right after a sample")
	}
	if c.rounds(2, time.Second) != 1 || len(c.machine.threads) != 1 {
		t.Errorf("it stayed: %v", c.machine.threads)
	}
}

func TestAnExecRevivesALeader(t *testing.T) {
	c := newClockwork()
	c.Apply(&record.Exit{PID: 1, TID: 1})
	c.Apply(&record.Comm{PID: 1, TID: 1, Name: "next", Exec: true})
	if c.rounds(5, time.Second) != 0 || c.machine.Comm(1) != "next" {
		t.Error("the new program was forgotten")
	}
}

func TestAReusedIDEndsItsProcessAndJIT(t *testing.T) {
	c := newClockwork()
	code := &record.Mmap{Mode: record.ModeUser, PID: 5, TID: 5, Addr: 0x1000, Len: 0x1000, Path: "//anon"}
	c.Apply(code)
	old, _ := c.machine.Task(5, 5, 0).User.Find(0x1000)
	c.Apply(&record.Fork{PID: 5, TID: 5, ParentPID: 1, ParentTID: 1})
	c.Apply(code)
	now, _ := c.machine.Task(5, 5, 0).User.Find(0x1000)
	if gone := c.Take(); len(gone.Processes) != 1 || now == old {
		t.Errorf("forgot %+v; the JIT is the same: %v", gone, now == old)
	}
}

func TestProbesFindWhatEndedWithoutARecord(t *testing.T) {
	c := newClockwork()
	c.Apply(&record.Comm{PID: 1, TID: 1, Name: "kept"})
	c.Apply(&record.Comm{PID: 2, TID: 2, Name: "gone"})
	c.Apply(&record.Cgroup{CgroupID: 1, Path: "/kept"})
	c.Apply(&record.Cgroup{CgroupID: 2, Path: "/gone"})
	if c.rounds(sweepRounds+delayRounds-1, time.Second) != 0 {
		t.Fatal("a process went while its samples may still be on their way")
	}
	m := c.machine
	if c.rounds(sweepRounds, time.Second) != 1 || m.Comm(1) != "kept" || m.Cgroup(1) != "/kept" || m.Cgroup(2) != "" {
		t.Errorf("left %v and %v", m.threads, m.cgroups)
	}
}
