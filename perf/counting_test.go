package perf

import (
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// noise bounds the faults that a Go program makes besides those it is asked for.
const noise = 100

func TestMeasure(t *testing.T) {
	counts := must(Measure(specs(faults(), member(minorFaults()), taskClock()), func() { touch(t, 2000) }))
	between(t, "faults", counts[0].Value, 2000, 2000+noise)
	between(t, "minor faults", counts[1].Value, 2000, counts[0].Value)
	if scaled, ok := counts[0].Scaled(); !ok || scaled != counts[0].Value || counts[2].Value == 0 {
		t.Errorf("counts %+v", counts)
	}
}

func run(t *testing.T, cmd *exec.Cmd, options Options, specs ...record.Spec) []Count {
	l := must(Start(cmd, specs, options))
	defer l.Close()
	ok(t, cmd.Wait())
	return must(l.Read())
}

func TestStartCountsChildren(t *testing.T) {
	calls := systemCall(t, "getppid")
	for noInherit, want := range map[bool]uint64{false: 1234 + 500 + 7, true: 1234} {
		cmd := work(t, "calls=1234", "child=calls=500", "park=7", "unpark")
		counts := run(t, cmd, Options{NoInherit: noInherit}, faults(), member(calls), calls)
		between(t, "calls in a group", counts[1].Value, want, want)
		between(t, "calls", counts[2].Value, want, want)
	}
}

func TestStartCountsFromExec(t *testing.T) {
	// The gate's own exec call begins before counting does.
	between(t, "execs", run(t, work(t, "child=calls=1"), Options{}, systemCall(t, "execve"))[0].Value, 1, 1)
}

func TestStartCountsFaults(t *testing.T) {
	few := run(t, work(t, "faults=1", "child=faults=1"), Options{}, faults())[0].Value
	many := run(t, work(t, "faults=3001", "child=faults=2001"), Options{}, faults())[0].Value
	between(t, "added faults", many-few, 5000-2*noise, 5000+2*noise)
}

// An event that stayed armed to start at an exec would be restarted by each new program.
func TestDisableOutlastsAnExec(t *testing.T) {
	var l *List
	s := serve(t, func(cmd *exec.Cmd) (err error) {
		l, err = Start(cmd, specs(faults()), Options{})
		return err
	})
	defer l.Close()
	ok(t, l.Disable())
	before := must(l.Read())[0].Value
	s.do("child=faults=1000")
	between(t, "faults", must(l.Read())[0].Value, before, before)
}

func TestGroups(t *testing.T) {
	s, f := serve(t, nil), newFake(t)
	l := open(t, s.thread(), Options{calls: f}, faults(), member(minorFaults()), member(taskClock()))
	events := l.Events()
	s.do("faults=500")
	between(t, "a member's count while disabled", must(events[1].Read()).Value, 0, 0)

	ok(t, events[1].Enable())
	ok(t, events[2].Enable())
	s.do("faults=1000")
	for _, e := range events {
		ok(t, e.Disable())
	}
	s.do("faults=500")
	between(t, "ioctls", uint64(f.count("Ioctl")), 2, 2)

	reads := f.count("Read")
	counts := must(l.Read())
	between(t, "reads", uint64(f.count("Read")-reads), 1, 1)
	between(t, "faults", counts[0].Value, 1000, 1000+noise)
	between(t, "minor faults", counts[1].Value, 1000, counts[0].Value)
	for i, e := range events {
		between(t, e.Spec().Name+" read alone", must(e.Read()).Value, counts[i].Value, counts[i].Value)
	}

	ok(t, events[0].Close())
	if _, err := events[0].Read(); !errors.Is(err, ErrClosed) {
		t.Errorf("reading a closed leader: %v", err)
	}
	ok(t, events[1].Enable())
	s.do("faults=1000")
	between(t, "faults after the leader closed", must(events[1].Read()).Value, 2000, 2000+noise)
	ok(t, events[1].Close())
	ok(t, events[2].Close())
	f.checkClean(t)
}

func TestPerCPU(t *testing.T) {
	a, b := twoCPUs(t)
	s := serve(t, nil)
	target := s.thread()
	target.CPUs = NewCPUs(a, b)
	e := open(t, target, Options{NoInherit: true}, faults()).Events()[0]
	both := func() { s.do("cpu="+strconv.Itoa(a), "faults=1000", "cpu="+strconv.Itoa(b), "faults=3000") }
	ok(t, e.EnableAt(b, Any))
	both()
	between(t, "faults on the disabled CPU", must(e.ReadAt(a, Any)).Value, 0, 0)
	ok(t, e.Enable())
	ok(t, e.DisableAt(b, s.Process.Pid))
	both()
	readings := must(e.Readings())
	if len(readings) != 2 || readings[0].CPU != a || readings[1].CPU != b || readings[0].Thread != s.Process.Pid {
		t.Fatalf("readings %+v", readings)
	}
	between(t, "faults on the first CPU", readings[0].Value, 1000, 1000+noise)
	between(t, "faults on the second CPU", readings[1].Value, 3000, 3000+noise)
	// Time on the other CPU must not be taken for time without a counter.
	scaled, _ := must(e.Read()).Scaled()
	between(t, "scaled faults", scaled, 4000, 4000+2*noise)
	if _, err := e.ReadAt(b+1, Any); !errors.Is(err, unix.EINVAL) {
		t.Errorf("reading another CPU: %v", err)
	}
}

func TestPerThread(t *testing.T) {
	one, other := serve(t, nil), serve(t, nil)
	e := open(t, Target{Threads: one.thread().Threads.Union(other.process().Threads)}, Options{}, faults()).Events()[0]
	ok(t, e.EnableAt(Any, other.Process.Pid))
	one.do("faults=700")
	other.do("faults=900")
	between(t, "faults of the disabled thread", must(e.ReadAt(Any, one.Process.Pid)).Value, 0, 0)
	between(t, "faults of the other", must(e.ReadAt(Any, other.Process.Pid)).Value, 900, 900+noise)
}

func TestFilter(t *testing.T) {
	seeks := systemCall(t, "lseek")
	seeks.Filter = "offset >= 60 && offset < 1000"
	between(t, "seeks", run(t, work(t, "seeks=100"), Options{}, seeks)[0].Value, 40, 40)
	seeks.Filter = "nonesuch == 1"
	_, err := Open(self(t), specs(seeks), Options{calls: newFake(t), KeepUnsupported: true})
	wantError(t, err, "sys_enter_lseek", "nonesuch == 1")
}

func TestCgroups(t *testing.T) {
	calls := systemCall(t, "getppid")
	one, other := testenv.NewCgroup(t), testenv.NewCgroup(t)
	own := calls
	own.Cgroup = other.Path
	l := open(t, Target{Cgroup: one.Name}, Options{calls: newFake(t)}, calls, own)
	ok(t, l.Enable())
	ok(t, one.Enter(t, work(t, "calls=100", "child=calls=11")).Run())
	ok(t, other.Enter(t, work(t, "calls=30")).Run())
	ok(t, work(t, "calls=1000").Run())
	counts := must(l.Read())
	between(t, "calls in the target's cgroup", counts[0].Value, 111, 111)
	between(t, "calls in the event's cgroup", counts[1].Value, 30, 30)

	_, err := Open(Target{Cgroup: one.Name + "/nonesuch"}, specs(calls), Options{KeepUnsupported: true})
	wantError(t, err, one.Path+"/nonesuch")
}

func TestWholeSystem(t *testing.T) {
	testenv.NeedRoot(t)
	l := open(t, Target{}, Options{}, faults())
	ok(t, l.Enable())
	ok(t, work(t, "faults=5000").Run())
	readings := must(l.Events()[0].Readings())
	if len(readings) != must(OnlineCPUs()).Len() || readings[0].Thread != Any || Total(readings).Value < 5000 {
		t.Errorf("readings %+v", readings)
	}
}

// Threads are born before, between and after the opens of their parents, and each must count once.
func TestAttachWhileThreadsAreBorn(t *testing.T) {
	calls := systemCall(t, "getppid")
	s, f := serve(t, nil), newFake(t)
	target := s.process()
	s.do("park=3")
	opens := 0
	f.open = func(*record.Attr, *int, *int, int) error {
		if opens++; opens <= 4 {
			s.do("park=5")
		}
		return nil
	}
	l := open(t, target, Options{calls: f}, faults(), member(calls), calls)
	ok(t, l.Enable())
	s.do("park=4", "unpark")
	counts := must(l.Read())
	between(t, "calls in a group", counts[1].Value, 27, 27)
	between(t, "calls", counts[2].Value, 27, 27)
	wantFallbacks(t, l)
}

func TestAttachGivesUpOnEndlessBirths(t *testing.T) {
	s, f := serve(t, nil), newFake(t)
	f.open = func(_ *record.Attr, pid, _ *int, _ int) error {
		if *pid != s.Process.Pid {
			return nil
		}
		// Go gives its idle threads to the first that park.
		for before := s.process().Threads.Len(); s.process().Threads.Len() <= before; {
			s.do("park=4")
		}
		return nil
	}
	wantFallbacks(t, open(t, s.process(), Options{calls: f}, faults()), FallbackNewThreads)
}

func BenchmarkRead(b *testing.B) {
	l := must(OpenSelf(specs(faults()), Options{}))
	defer l.Close()
	ok(b, l.Enable())
	e := l.Events()[0]
	b.ReportAllocs()
	for b.Loop() {
		must(e.Read())
	}
}
