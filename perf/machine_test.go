package perf

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// spin runs a few instructions for each turn.
//
//go:noinline
//go:norace
func spin(turns int) {
	x := 0
	for i := range turns {
		x ^= i
	}
	runtime.KeepAlive(x)
}

func near(t *testing.T, what string, got, want uint64, percent uint64) {
	t.Helper()
	between(t, what, got, want-want*percent/100, want+want*percent/100)
}

// set changes a setting of a guest for the length of a test.
func set(t *testing.T, path, value string) {
	testenv.NeedGuest(t)
	before := must(os.ReadFile(path))
	ok(t, os.WriteFile(path, []byte(value), 0))
	t.Cleanup(func() { ok(t, os.WriteFile(path, before, 0)) })
}

func TestHardwareGroup(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	group := specs(cycles(), member(instructions()), member(instructions()))
	// Go's scheduler may interrupt a try, and its instructions count too.
	least := func(turns int) []Count {
		var tries [][]Count
		for range 5 {
			tries = append(tries, must(Measure(group, func() { spin(turns) })))
		}
		return slices.MinFunc(tries, func(a, b []Count) int { return cmp.Compare(a[1].Value, b[1].Value) })
	}
	one, three := least(1e6), least(3e6)
	between(t, "instructions", one[1].Value, 2e6, 20e6)
	near(t, "the twin's instructions", one[2].Value, one[1].Value, 1)
	near(t, "instructions of three times the work", three[1].Value, 3*one[1].Value, 2)
	if one[0].Value == 0 || one[0].Running != one[1].Running {
		t.Errorf("counts %+v", one)
	}
}

func TestMultiplexing(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	testenv.NeedGuest(t) // where the number of counters is known
	const turns = 40e6
	want := must(Measure(specs(instructions()), func() { spin(turns / 40) }))[0].Value * 40
	for name, cpus := range map[string]CPUs{"on any CPU": {}, "on each CPU": must(OnlineCPUs())} {
		l := open(t, Target{Threads: self(t).Threads, CPUs: cpus}, Options{NoInherit: true}, slices.Repeat(specs(instructions()), 12)...)
		ok(t, l.Enable())
		spin(turns)
		ok(t, l.Disable())
		for _, count := range must(l.Read()) {
			scaled, _ := count.Scaled()
			near(t, "scaled instructions "+name, scaled, want, 10)
			between(t, "running time "+name, count.Running, count.Enabled/4, count.Enabled*3/4)
		}
	}
}

func TestMoreEventsThanCounters(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	testenv.NeedGuest(t)
	group := append(specs(instructions()), slices.Repeat(specs(member(instructions())), 11)...)
	_, err := Open(self(t), group, Options{})
	wantError(t, err, "may not fit")
	group[0].Weak = true
	wantFallbacks(t, open(t, self(t), Options{}, group...), FallbackWeakGroup)

	pinned := slices.Repeat(specs(withFlags(instructions(), record.FlagPinned)), 9)
	counts := must(Measure(pinned, func() { spin(1e5) }))
	_, firstRan := counts[0].Scaled()
	if _, lastRan := counts[8].Scaled(); !firstRan || lastRan {
		t.Errorf("pinned counts %+v", counts)
	}
}

func TestSystemWideSampling(t *testing.T) {
	testenv.NeedGuest(t)
	a, b := twoCPUs(t)
	s := serve(t, nil)
	spec := sampled(faults())
	spec.Attr.SampleType |= record.SampleCPU
	l := open(t, Target{}, Options{RingPages: 64}, spec)
	ok(t, l.Enable())
	s.do("cpu="+strconv.Itoa(a), "faults=300", "cpu="+strconv.Itoa(b), "faults=700")
	ok(t, l.Disable())
	layout, got := must(l.Layout()), map[int]uint64{}
	for _, ring := range l.Rings() {
		for raw, err := range ring.Records() {
			sample := must(layout.Decode(must(raw, err))).(*record.Sample)
			if int(sample.TID) == s.Process.Pid && int(sample.CPU) == ring.CPU() {
				got[ring.CPU()]++
			}
		}
	}
	between(t, "samples on the first CPU", got[a], 300, 300+noise)
	between(t, "samples on the second CPU", got[b], 700, 700+noise)
}

func TestOfflineCPU(t *testing.T) {
	testenv.NeedGuest(t)
	a, b := twoCPUs(t)
	s := serve(t, nil)
	before := open(t, Target{}, Options{}, faults(), member(minorFaults()))
	ok(t, before.Enable())
	s.do("cpu="+strconv.Itoa(b), "faults=1000", "cpu="+strconv.Itoa(a))
	set(t, "/sys/devices/system/cpu/cpu"+strconv.Itoa(b)+"/online", "0")

	after := open(t, Target{}, Options{RingPages: 1}, faults())
	if len(after.Rings()) != len(before.events[0].slots)-1 || must(OnlineCPUs()).Has(b) {
		t.Errorf("descriptors %v", after.Events()[0].Descriptors())
	}
	s.do("faults=1000")
	for _, count := range must(before.Read()) {
		between(t, "faults of a group that lost a CPU", count.Value, 2000, 4000)
	}
	_, err := Open(Target{CPUs: NewCPUs(b)}, specs(sampled(cycles())), Options{KeepUnsupported: true})
	if err == nil { // there is no such event at all, which the kernel notices first
		_, err = Open(Target{CPUs: NewCPUs(b)}, specs(faults()), Options{KeepUnsupported: true})
	}
	wantError(t, err, "on CPU "+strconv.Itoa(b), "offline")
}

func TestSystemWideSideBand(t *testing.T) {
	testenv.NeedGuest(t)
	var paths []string
	s := must(OpenSideBand(Target{}, SideBandOptions{Records: SideBandCgroup}, func(r record.Record) error {
		paths = append(paths, r.(*record.Cgroup).Path)
		return nil
	}))
	name := testenv.NewCgroup(t).Name
	ok(t, s.Close())
	if !slices.Contains(paths, "/"+name) {
		t.Errorf("cgroups %q, want %s", paths, name)
	}
}

func TestUserSpaceRead(t *testing.T) {
	testenv.NeedHardwareCounters(t)
	if runtime.GOARCH == "arm64" {
		set(t, "/proc/sys/kernel/perf_user_access", "0")
		l := must(OpenSelf(specs(instructions()), Options{}))
		wantFallbacks(t, l, FallbackSystemCall)
		ok(t, l.Close())
		set(t, "/proc/sys/kernel/perf_user_access", "1")
	}
	f := newFake(t)
	l := must(OpenSelf(specs(cycles(), member(instructions()), instructions(), instructions()), Options{calls: f}))
	defer l.Close()
	if l.Fallbacks() != nil && !testenv.InGuest() {
		t.Skip(l.Fallbacks())
	}
	ok(t, l.Enable())
	first := must(l.Read())
	spin(5e6)
	ok(t, unix.Nanosleep(&unix.Timespec{Nsec: 1}, nil)) // the kernel saves and restores the counters
	spin(5e6)
	user := must(l.Read())
	between(t, "system calls", uint64(f.count("Read")), 0, 0)

	// Another goroutine is on another thread, whose registers hold something else.
	other := make(chan []Count)
	go func() { other <- must(l.Read()) }()
	kernel := <-other
	between(t, "system calls of another goroutine", uint64(f.count("Read")), 3, 4)
	for i := range user {
		between(t, "first count", first[i].Value, 1, user[i].Value/10)
		between(t, "count", user[i].Value, kernel[i].Value*95/100, kernel[i].Value)
		between(t, "enabled time", user[i].Enabled, kernel[i].Enabled*9/10, kernel[i].Enabled)
	}
	ok(t, l.Disable())
	between(t, "count once disabled", must(l.Read())[1].Value, kernel[1].Value, 2*kernel[1].Value)
}

func TestOpenSelfWithoutHardware(t *testing.T) {
	options, _ := refusing(t, 0, never)
	l := must(OpenSelf(specs(faults(), cycles()), options))
	defer l.Close()
	wantFallbacks(t, l, FallbackSystemCall)
	ok(t, l.Enable())
	for range 100 {
		touch(t, 5)
		runtime.Gosched()
	}
	e := l.Events()[0]
	between(t, "faults", must(e.Read()).Value, 500, 500+noise)
	direct := must(OpenSelf(specs(faults()), Options{}))
	defer direct.Close()
	e = direct.Events()[0]
	if allocations := testing.AllocsPerRun(100, func() { must(e.Read()) }); allocations > 1 {
		t.Errorf("a read allocates %v times", allocations)
	}
}
