package perf

import (
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestParseCPUs(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "\n": "", "0": "0", "0-3,8\n": "0-3,8", " 5 , 1 - 2,3,\r\n": "1-3,5", "2-6,0-3,4": "0-6",
	} {
		if got := must(ParseCPUs(text)).String(); got != want {
			t.Errorf("ParseCPUs(%q) = %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"x", "-1", "1-", "3-1", "1--2", "0-99999999999", "1 2"} {
		_, err := ParseCPUs(text)
		wantError(t, err, "such as 0-3,8")
	}
}

func FuzzParseCPUs(f *testing.F) {
	for _, seed := range []string{"", "0-3,8", "65535", "1--2", "7,7,0-9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cpus, err := ParseCPUs(text)
		if err == nil && (!must(ParseCPUs(cpus.String())).Equal(cpus) || !NewCPUs(cpus.Slice()...).Equal(cpus)) {
			t.Errorf("%q gives %v, which does not parse back", text, cpus)
		}
	})
}

func TestCPUSets(t *testing.T) {
	given := []int{3, 1, 2, 3}
	a, b := NewCPUs(given...), NewCPUs(3, 4)
	given[0], a.Slice()[0] = 9, 9
	if a.String() != "1-3" || a.Len() != 3 || !a.Has(2) || a.Has(4) || a.Union(b).String() != "1-4" || a.Intersect(b).String() != "3" {
		t.Errorf("a = %v, union %v, intersection %v", a, a.Union(b), a.Intersect(b))
	}
}

func TestProcessThreads(t *testing.T) {
	threads := must(ProcessThreads(os.Getpid())).Union(NewThreads(1))
	if !threads.Has(os.Getpid()) || !threads.Has(1) || threads.Len() < 3 || !slices.Equal(threads.Processes(), []int{os.Getpid()}) {
		t.Errorf("threads %v of %v", threads.Slice(), threads.Processes())
	}
	if _, err := ProcessThreads(); err == nil {
		t.Error("no processes gave the empty set, which would count the whole system")
	}
	if _, err := ProcessThreads(math.MaxInt32); !errors.Is(err, unix.ESRCH) {
		t.Errorf("a missing process gives %v", err)
	}
	s := serve(t, nil)
	if name := must(ThreadName(s.Process.Pid)); name != "perfwork" {
		t.Errorf("name %q", name)
	}
}

func TestCgroupPath(t *testing.T) {
	const (
		unified = "cgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\n"
		cpu     = "cgroup /sys/fs/cgroup/cpu cgroup rw,cpu 0 0\n"
		legacy  = `cgroup /my\040perf cgroup rw,perf_event 0 0` + "\n"
	)
	for _, c := range []struct{ mounts, name, want string }{
		{cpu + unified, "a/b", "/sys/fs/cgroup/unified/a/b"},
		{cpu + unified, "/", "/sys/fs/cgroup/unified"},
		{unified, "../../x", "/sys/fs/cgroup/unified/x"},
		{unified, "/sys/fs/cgroup/unified/a/", "/sys/fs/cgroup/unified/a"},
		{unified + legacy, "/a", "/my perf/a"},
		{cpu, "a", ""},
	} {
		f := newFake(t)
		f.files = map[string]string{"/proc/self/mounts": c.mounts}
		if got, err := cgroupPath(f, c.name); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q in %q = %q, %v; want %q", c.name, c.mounts, got, err, c.want)
		}
	}
}

func FuzzCgroupRoots(f *testing.F) {
	f.Add("cgroup2 /a cgroup2 rw 0 0\ncgroup /b\\040 cgroup perf_event\n\nx")
	f.Fuzz(func(t *testing.T, mounts string) {
		if slices.Contains(cgroupRoots(mounts), "") {
			t.Error("an empty mount point")
		}
	})
}

func TestScaledIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() uint64 { return random.Uint64()>>random.IntN(64) | 1 }
	for range 10000 {
		a, b := number(), number()
		c := Count{Value: number(), Enabled: max(a, b), Running: min(a, b)}
		exact := new(big.Int).SetUint64(c.Value)
		exact.Mul(exact, new(big.Int).SetUint64(c.Enabled)).Div(exact, new(big.Int).SetUint64(c.Running))
		want := uint64(math.MaxUint64)
		if exact.IsUint64() {
			want = exact.Uint64()
		}
		if got, ok := c.Scaled(); got != want || !ok {
			t.Fatalf("%+v scales to %d, want %d", c, got, want)
		}
	}
}

func TestCountArithmetic(t *testing.T) {
	busy := Count{Value: 1000, Enabled: 100, Running: 50, Lost: 1, LostKnown: true}
	idle := Count{Value: 10, Enabled: 100, Running: 100, Lost: 2, LostKnown: true}
	never := Count{Enabled: 100}
	sum := Count{}.Add(busy).Add(idle)
	if got, _ := sum.Scaled(); got != 2010 || sum.Value != 1010 || sum.Lost != 3 || !sum.LostKnown {
		t.Errorf("sum %+v scales to %d, want each part scaled by its own times", sum, got)
	}
	if got, _ := sum.Add(never).Scaled(); got != 2010 || sum.Add(never).LostKnown {
		t.Errorf("adding a count that never ran gives %+v", sum.Add(never))
	}
	if _, ok := never.Scaled(); ok {
		t.Error("a count that never ran has a scaled value")
	}
	if got, _ := (Count{Value: 1300, Enabled: 200, Running: 125}).Sub(busy).Scaled(); got != 400 {
		t.Errorf("the interval scales to %d, want 400", got)
	}
}

func TestTimeIsSharedAmongAThreadsCPUs(t *testing.T) {
	e := &Event{everywhere: true}
	e.group = []*Event{e}
	// Thread 1 ran for 100, and had a counter for 50 of it. Thread 2 always had one.
	readings := []Reading{
		{0, 1, Count{Value: 400, Enabled: 100, Running: 40}}, {1, 1, Count{Value: 100, Enabled: 100, Running: 10}},
		{0, 2, Count{Enabled: 7}}, {1, 2, Count{Value: 7, Enabled: 7, Running: 7}},
	}
	e.shareTime(readings)
	if got, _ := Total(readings).Scaled(); got != 1007 || Total(readings).Enabled != 107 {
		t.Errorf("%+v scales to %d, want 1007", readings, got)
	}
}

func TestMeasureRefusesWholeCPUs(t *testing.T) {
	spec := faults()
	spec.CPUOnly = true
	_, err := Measure(specs(spec), func() { t.Error("the function ran") })
	wantError(t, err, "whole CPUs")
}
