package perf

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// failEachCall runs a scenario once for each system call that it makes, with that call failing.
// The failure must be reported, nothing may stay open, and the named calls must be among those hit.
func failEachCall(t *testing.T, scenario func(*fake) error, calls ...string) {
	hit := map[string]bool{}
	for n := 1; ; n++ {
		f := newFake(t)
		f.failAt = n
		err := scenario(f)
		f.checkClean(t)
		if f.failed == "" {
			ok(t, err)
			break
		}
		// The second listing of threads, and the last look at losses, only refine an answer.
		hit[f.failed] = true
		if !errors.Is(err, unix.EIO) && f.failed != "ReadNames" && f.failed != "Read" {
			t.Errorf("call %d, %s, failed, and the scenario returned %v", n, f.failed, err)
		}
	}
	for _, name := range calls {
		if !hit[name] {
			t.Errorf("the scenario never called %s", name)
		}
	}
}

func useFully(target Target, specs ...record.Spec) func(*fake) error {
	return func(f *fake) error {
		l, err := Open(target, specs, Options{calls: f, RingPages: 1})
		if err != nil {
			return err
		}
		errs := []error{l.Enable(), l.Wake()}
		_, pollErr := l.Poll(0)
		_, readErr := l.Read()
		for _, ring := range l.Rings() {
			_, err := ring.WriteTo(io.Discard)
			errs = append(errs, err)
		}
		return errors.Join(append(errs, pollErr, readErr, l.Disable(), l.Events()[0].Close(), l.Close())...)
	}
}

// oneCPU keeps the number of calls, and so of runs, small on any machine.
func oneCPU(target Target) Target {
	target.CPUs = NewCPUs(must(OnlineCPUs()).Slice()[0])
	return target
}

func TestEachCallOfAListFails(t *testing.T) {
	testenv.NeedHost(t)
	target := oneCPU(serve(t, nil).process())
	open(t, target, Options{}, faults()) // keeps the kernel from patching its code in each run
	failEachCall(t, useFully(target, sampled(faults()), member(taskClock()), withFlags(sampled(faults()), record.FlagWriteBackward)),
		"ReadNames", "OpenEvent", "EventID", "OpenWaker", "Map", "Ioctl", "Wake", "Poll", "Read", "Unmap", "Close")
}

func TestEachCallOfACgroupListFails(t *testing.T) {
	seeks := systemCall(t, "lseek")
	seeks.Filter = "offset == 1"
	// The kernel takes long to let go of a tracepoint's last user.
	open(t, self(t), Options{}, seeks)
	failEachCall(t, useFully(oneCPU(Target{Cgroup: testenv.NewCgroup(t).Name}), seeks, member(faults())), "ReadFile", "OpenDirectory", "SetFilter")
}

func TestEachCallOfASideBandFails(t *testing.T) {
	testenv.NeedHost(t)
	server := serve(t, nil)
	failEachCall(t, func(f *fake) error {
		handled := make(chan struct{}, 1)
		s, err := OpenSideBand(server.thread(), SideBandOptions{Records: SideBandComm, RingPages: 1, calls: f}, func(record.Record) error {
			handled <- struct{}{}
			return nil
		})
		if err != nil {
			return err
		}
		server.do("renames=1")
		select {
		case <-handled:
		case <-s.Done():
		}
		return s.Close()
	}, "ReadFile", "OpenEvent", "EventID", "OpenWaker", "Map", "Ioctl", "Wake", "Poll", "Read", "Unmap", "Close")
}

// callAny calls one method of a value, with arguments at random from the awkward ones.
func callAny(random *rand.Rand, value any, method int) {
	m := reflect.ValueOf(value).Method(method)
	var args []reflect.Value
	for in := range m.Type().Ins() {
		arg := reflect.New(in).Elem()
		switch {
		case in.Kind() == reflect.Int:
			arg.SetInt([]int64{math.MinInt, -2, Any, Any, 0, 1, math.MaxInt}[random.IntN(7)])
		case in == reflect.TypeFor[io.Writer]() && random.IntN(2) == 0:
			arg.Set(reflect.ValueOf(io.Discard))
		}
		args = append(args, arg)
	}
	for _, result := range m.Call(args) {
		if result.Kind() == reflect.Func {
			for range result.Seq2() {
				continue
			}
		}
	}
}

func TestNilAndZeroValues(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, value := range []any{
		(*List)(nil), &List{}, (*Event)(nil), &Event{}, (*Ring)(nil), &Ring{}, (*Held)(nil), &Held{},
		(*SideBand)(nil), &SideBand{}, (*OpenError)(nil), &OpenError{}, CPUs{}, Threads{}, Count{}, Fallback{},
	} {
		for method := range reflect.TypeOf(value).NumMethod() {
			for range 10 {
				callAny(random, value, method)
			}
		}
	}
	if _, err := new(List).Read(); !errors.Is(err, ErrClosed) {
		t.Errorf("reading a zero list: %v", err)
	}
}

func TestBadArguments(t *testing.T) {
	second := func(_ any, err error) error { return err }
	thread, one := self(t), specs(faults())
	elsewhere, tooPrecise := member(faults()), faults()
	elsewhere.Cgroup, tooPrecise.Attr.Precise = "a", 200
	withoutID := faults()
	withoutID.Attr.SamplePeriod, withoutID.Attr.SampleType = 1, record.SampleIP
	for want, err := range map[string]error{
		"no events":             second(Open(thread, nil, Options{})),
		"no leader":             second(Open(thread, specs(member(faults())), Options{})),
		"-1 is not a CPU":       second(Open(Target{CPUs: NewCPUs(-1)}, one, Options{})),
		"0 is not a thread":     second(Open(Target{Threads: NewThreads(0)}, one, Options{})),
		"4294967297 is not a":   second(Open(Target{Threads: NewThreads(1<<32 + 1)}, one, Options{})),
		"choose one":            second(Open(Target{Threads: thread.Threads, Cgroup: "a"}, one, Options{})),
		"their cgroups differ":  second(Open(Target{}, specs(faults(), elsewhere), Options{})),
		"precise level 200":     second(Open(thread, specs(tooPrecise), Options{})),
		"rings of -1 pages":     second(Open(thread, one, Options{RingPages: -1, calls: newFake(t)})),
		"no command":            second(Start(nil, one, Options{})),
		"no such file":          second(Start(&exec.Cmd{}, one, Options{})),
		"no function":           second(Measure(one, nil)),
		"only counts":           second(OpenSelf(specs(sampled(faults())), Options{})),
		"no handler":            second(OpenSideBand(thread, SideBandOptions{Records: SideBandComm}, nil)),
		"no known side-band":    second(OpenSideBand(thread, SideBandOptions{}, ignore)),
		"has rings only on CPU": open(t, thread, Options{}, faults()).Map(1),
		"SampleIdentifier":      second(open(t, thread, Options{}, withoutID, withoutID).Layout()),
	} {
		wantError(t, err, want)
	}
}

// Goroutines call every method, Close among them, in random orders. The fake notices a
// descriptor that is used after it is closed, closed twice, or left open.
func TestAnyOrderAtOnce(t *testing.T) {
	target := self(t)
	rounds := 200
	if testing.Short() {
		rounds = 4
	}
	for round := range rounds {
		f := newFake(t)
		l := must(Open(target, specs(sampled(faults()), member(sampled(minorFaults())), withFlags(sampled(faults()), record.FlagWriteBackward),
			software("nonesuch", 9999)), Options{calls: f, KeepUnsupported: true, NoInherit: true, RingPages: round % 2}))
		faultInto(t, l, 5)
		values := []any{l}
		for _, e := range l.Events() {
			values = append(values, e)
		}
		for _, ring := range l.Rings() {
			values = append(values, ring)
		}
		var all sync.WaitGroup
		for i := range 4 {
			random := rand.New(rand.NewPCG(uint64(round), uint64(i)))
			all.Go(func() {
				for range 30 {
					value := values[random.IntN(len(values))]
					callAny(random, value, random.IntN(reflect.TypeOf(value).NumMethod()))
				}
				if err := l.Close(); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		f.checkClean(t)
	}
}

func TestMeasureCleansUpAfterAPanic(t *testing.T) {
	before := len(openDescriptors())
	defer func() {
		if recover() == nil || len(openDescriptors()) != before {
			t.Errorf("descriptors %v", openDescriptors())
		}
	}()
	must(Measure(specs(faults()), func() { panic("the caller's own") }))
}
