package perf

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// refusing returns options for a kernel that answers errno to the attrs that it dislikes.
// Hardware events that it accepts are really dummies, on the calling thread.
func refusing(t *testing.T, errno unix.Errno, dislikes func(record.Attr) bool) (Options, *fake) {
	f := newFake(t)
	f.files = map[string]string{"/proc/sys/kernel/perf_event_paranoid": "2\n", "/proc/self/status": "CapEff:\t0\n"}
	f.open = func(attr *record.Attr, pid, cpu *int, _ int) error {
		if dislikes(*attr) {
			return errno
		}
		if attr.Type != record.PMUSoftware {
			attr.Type, attr.Config = record.PMUSoftware, record.SoftwareDummy
		}
		attr.Flags = attr.Flags&^record.FlagBuildID | record.FlagExcludeKernel
		if *pid == Any {
			*pid, *cpu = 0, Any
		}
		return nil
	}
	return Options{calls: f}, f
}

func always(record.Attr) bool       { return true }
func never(record.Attr) bool        { return false }
func isHardware(a record.Attr) bool { return a.Type == record.PMUHardware }

func TestMissingLostFormat(t *testing.T) {
	lacksLost := func(a record.Attr) bool { return a.ReadFormat&record.FormatLost != 0 }
	options, _ := refusing(t, unix.EINVAL, lacksLost)
	l := open(t, self(t), options, sampled(faults()), member(sampled(minorFaults())))
	faultInto(t, l, 100)
	for _, count := range must(l.Read()) {
		if count.LostKnown || count.Value < 100 {
			t.Errorf("count %+v", count)
		}
	}
	wantFallbacks(t, l, FallbackFeature)
	if f := l.Fallbacks()[0]; !slices.Equal(f.Events, []string{"page-faults", "minor-faults"}) || !strings.Contains(f.Message, "Linux 6.0") {
		t.Errorf("fallback %#v", f)
	}
	wantFallbacks(t, open(t, self(t), options, faults())) // a count has no records to lose
}

func TestInnocentFeaturesAreKept(t *testing.T) {
	const innocent = record.FlagBPFEvent | record.FlagMmap2 | record.FlagSampleIDAll
	options, _ := refusing(t, unix.EINVAL, func(a record.Attr) bool {
		return a.Flags&(record.FlagBuildID|record.FlagExcludeGuest) != 0 || a.SampleType&record.SampleWeightStruct != 0
	})
	spec := withFlags(sampled(faults()), innocent|record.FlagBuildID|record.FlagExcludeGuest)
	spec.Attr.SampleType |= record.SampleWeightStruct
	l := open(t, self(t), options, spec)
	attr := l.Events()[0].Spec().Attr
	if attr.Flags&innocent != innocent || attr.SampleType&record.SampleWeight == 0 || attr.ReadFormat&record.FormatLost == 0 {
		t.Errorf("attr %+v", attr)
	}
	wantFallbacks(t, l, FallbackFeature, FallbackFeature, FallbackFeature)
}

func TestMaxPrecise(t *testing.T) {
	options, f := refusing(t, unix.EOPNOTSUPP, func(a record.Attr) bool { return a.Precise > 1 })
	// A refusal for another reason must not cost any precision.
	inner := f.open
	f.open = func(attr *record.Attr, pid, cpu *int, leader int) error {
		if attr.Flags&record.FlagExcludeKernel == 0 {
			return unix.EACCES
		}
		return inner(attr, pid, cpu, leader)
	}
	spec := withKernel(sampled(cycles()))
	spec.Name, spec.MaxPrecise = "cycles:P", true
	l := open(t, self(t), options, spec)
	if got := l.Events()[0].Spec(); got.Attr.Precise != 1 || got.Name != "cycles:Pu" {
		t.Errorf("spec %+v", got)
	}
	wantFallbacks(t, l, FallbackUserOnly, FallbackPrecise)

	spec.MaxPrecise, spec.Attr.Precise = false, 3
	_, err := Open(self(t), specs(spec), options)
	wantError(t, err, "Use :P")
}

func TestCyclesBecomeAClockOnlyForSampling(t *testing.T) {
	options, _ := refusing(t, unix.ENOENT, isHardware)
	spec := sampled(cycles())
	spec.Name, spec.MaxPrecise, spec.Attr.SamplePeriod = "cycles:uP", true, 1e6
	for want, target := range map[string]Target{"task-clock:u": self(t), "cpu-clock:u": {}} {
		l := open(t, target, options, spec)
		if got := l.Events()[0].Spec(); got.Name != want || got.Attr.Type != record.PMUSoftware || got.Attr.Precise != 0 {
			t.Errorf("spec %+v, want %s", got, want)
		}
		wantFallbacks(t, l, FallbackClock)
	}
	_, err := Open(self(t), specs(cycles()), options)
	if !errors.Is(err, errors.ErrUnsupported) || !errors.Is(err, unix.ENOENT) {
		t.Errorf("counting cycles: %v", err)
	}
}

func TestClocksHaveAShortestPeriod(t *testing.T) {
	options, _ := refusing(t, unix.ENOENT, isHardware)
	spec := sampled(cycles())
	spec.Attr.SamplePeriod = 1000
	l := open(t, self(t), options, spec)
	if got := l.Events()[0].Spec().Attr.SamplePeriod; got != 10_000 {
		t.Errorf("the period is %d ns", got)
	}
	wantFallbacks(t, l, FallbackClock, FallbackPeriod)
}

func TestKeepUnsupported(t *testing.T) {
	options, _ := refusing(t, unix.ENOENT, isHardware)
	options.KeepUnsupported = true
	l := open(t, self(t), options, cycles(), member(faults()), member(instructions()), member(minorFaults()),
		record.Spec{Name: "duration_time", Tool: record.ToolDuration})
	faultInto(t, l, 300)
	counts := must(l.Read())
	for i, e := range l.Events() {
		_, err := e.Read()
		_, ran := counts[i].Scaled()
		if supported := i%2 == 1; supported {
			between(t, e.Spec().Name, counts[i].Value, 300, 300+noise)
		} else if ran || !errors.Is(err, errors.ErrUnsupported) || e.Err() == nil || e.Enable() != nil {
			t.Errorf("%s: %+v, %v", e.Spec().Name, counts[i], err)
		}
	}
	wantFallbacks(t, l)
}

func TestUnitThatKnowsNoGuests(t *testing.T) {
	options, _ := refusing(t, unix.EINVAL, func(a record.Attr) bool { return a.Flags&record.FlagExcludeGuest != 0 })
	spec := withFlags(faults(), record.FlagExcludeGuest)
	spec.Name, spec.PMU = "unit/event/", "unit"
	wantFallbacks(t, open(t, self(t), options, spec))
	spec.Name += "H"
	wantFallbacks(t, open(t, self(t), options, spec), FallbackFeature)
}

func TestHostOnly(t *testing.T) {
	options, _ := refusing(t, unix.EOPNOTSUPP, func(a record.Attr) bool { return a.Flags&record.FlagExcludeGuest == 0 })
	l := open(t, self(t), options, cycles())
	if name := l.Events()[0].Spec().Name; name != "cycles:H" {
		t.Errorf("name %q", name)
	}
	wantFallbacks(t, l, FallbackHostOnly)
}

func TestModifiersJoinNames(t *testing.T) {
	for name, want := range map[string]string{
		"cycles": "cycles:u", "cycles:ukp": "cycles:pu", "cpu/event=1/": "cpu/event=1/u", "mem:0x10": "mem:0x10:u", "a:b": "a:b:u", "a:b:H": "a:b:Hu",
	} {
		spec := record.Spec{Name: name}
		if name[0] == 'a' {
			spec.Attr.Type = record.PMUTracepoint
		}
		if got := withModifier(spec, "u", "kh"); got != want {
			t.Errorf("%s becomes %s, want %s", name, got, want)
		}
	}
}

func TestWeakGroup(t *testing.T) {
	f := newFake(t)
	f.open = func(attr *record.Attr, _, _ *int, leader int) error {
		if leader >= 0 && attr.Config == record.SoftwareTaskClock {
			return unix.EINVAL
		}
		return nil
	}
	group := specs(faults(), member(minorFaults()), member(taskClock()))
	_, err := Open(self(t), group, Options{calls: f})
	wantError(t, err, "task-clock", ":W")

	group[0].Weak = true
	l := open(t, self(t), Options{calls: f}, group...)
	faultInto(t, l, 100)
	for i, count := range must(l.Read()) {
		if count.Value < 100 || l.Events()[i].Spec().Member {
			t.Errorf("%+v counts %+v", l.Events()[i].Spec(), count)
		}
	}
	wantFallbacks(t, l, FallbackWeakGroup)
}

func TestThreadThatExitsWhileOpening(t *testing.T) {
	s, f := serve(t, nil), newFake(t)
	target := s.process()
	gone := slices.Max(target.Threads.Slice())
	f.open = func(_ *record.Attr, pid, _ *int, leader int) error {
		if *pid == gone && leader >= 0 {
			return unix.ESRCH
		}
		return nil
	}
	l := open(t, target, Options{calls: f}, faults(), member(minorFaults()))
	wantFallbacks(t, l, FallbackThreadGone)
	if threads := l.Target().Threads; threads.Has(gone) || len(must(l.Events()[0].Readings())) != threads.Len() {
		t.Errorf("threads %v, of which %d has gone", threads.Slice(), gone)
	}
	// A thread that was asked for by its id is not forgotten.
	if _, err := Open(Target{Threads: NewThreads(s.Process.Pid, gone)}, specs(faults(), member(faults())), Options{calls: f}); !errors.Is(err, unix.ESRCH) {
		t.Errorf("error %v", err)
	}
}

func TestUnitsWithTheirOwnCPUs(t *testing.T) {
	on := func(name string, cpus ...int) record.Spec {
		spec := hardware(name, 0)
		spec.CPUs, spec.CPUOnly = cpus, name == "uncore"
		return spec
	}
	big, little, uncore := on("big", 0, 1), on("little", 2, 3, 4), on("uncore", 0, 2)
	options, f := refusing(t, 0, never)
	f.files["/sys/devices/system/cpu/online"] = "0-3"
	thread := self(t)
	tid := unix.Gettid()
	for name, c := range map[string]struct {
		target   Target
		specs    []record.Spec
		want     [][]place
		fallback []FallbackKind
	}{
		"system":   {Target{}, specs(big, little), [][]place{{{0, Any}, {1, Any}}, {{2, Any}, {3, Any}}}, nil},
		"one kind": {Target{CPUs: NewCPUs(1)}, specs(big, little), [][]place{{{1, Any}}, nil}, []FallbackKind{FallbackNoCPU}},
		"group":    {Target{}, specs(faults(), member(big)), [][]place{{{0, Any}, {1, Any}}, {{0, Any}, {1, Any}}}, nil},
		"thread":   {thread, specs(big, uncore), [][]place{{{Any, tid}}, {{0, Any}, {2, Any}}}, []FallbackKind{FallbackWholeCPU}},
		"no twins": {Target{CPUs: NewCPUs(0, 1)}, specs(uncore), [][]place{{{0, Any}}}, nil},
	} {
		l := open(t, c.target, options, c.specs...)
		wantFallbacks(t, l, c.fallback...)
		for i, e := range l.Events() {
			var got []place
			for _, d := range e.Descriptors() {
				got = append(got, place{d.CPU, d.Thread})
			}
			if !slices.Equal(got, c.want[i]) {
				t.Errorf("%s: %s is open%v, want%v", name, e.Spec().Name, got, c.want[i])
			}
		}
	}
	_, err := Open(Target{}, specs(big, member(little)), options)
	wantError(t, err, "cannot group little with big")
	_, err = Open(Target{CPUs: NewCPUs(3)}, specs(big), options)
	wantError(t, err, "CPUs 0-1")

	// An event that cannot wait for the exec starts at once.
	options.OnExec = true
	counts := must(open(t, thread, options, big, uncore).Read())
	if counts[0].Enabled != 0 || counts[1].Enabled == 0 {
		t.Errorf("counts %+v", counts)
	}
}

func TestErrorsNameTheFix(t *testing.T) {
	fast, deep := withFlags(sampled(taskClock()), record.FlagFreq), sampled(faults())
	fast.Attr.SamplePeriod = 1 << 30
	deep.Attr.SampleType, deep.Attr.SampleMaxStack = record.SampleCallchain, math.MaxUint16
	refused := func(errno unix.Errno, dislikes func(record.Attr) bool) Options {
		options, _ := refusing(t, errno, dislikes)
		options.KeepUnsupported = true // which hides none of these
		return options
	}
	thread := self(t)
	for _, c := range []struct {
		target  Target
		spec    record.Spec
		options Options
		errno   unix.Errno
		want    string
	}{
		{Target{Threads: NewThreads(math.MaxInt32)}, faults(), Options{}, unix.ESRCH, "page-faults for thread 2147483647: no such process"},
		{Target{Threads: thread.Threads, CPUs: NewCPUs(60000)}, faults(), Options{KeepUnsupported: true}, unix.EINVAL, "on CPU 60000: invalid argument. That CPU is offline or absent"},
		{thread, fast, Options{}, unix.EINVAL, "sudo sysctl kernel.perf_event_max_sample_rate=1073741824"},
		{thread, deep, Options{}, unix.EOVERFLOW, "sudo sysctl kernel.perf_event_max_stack=65535"},
		{thread, faults(), refused(unix.EMFILE, always), unix.EMFILE, "ulimit -n"},
		{Target{}, faults(), refused(unix.EACCES, always), unix.EACCES, "sudo sysctl kernel.perf_event_paranoid=0"},
		{thread, withFlags(withKernel(faults()), record.FlagExcludeUser), refused(unix.EACCES, always), unix.EACCES, "perf_event_paranoid=1"},
		{thread, faults(), refused(unix.EPERM, always), unix.EPERM, "seccomp"},
		{thread, withFlags(faults(), record.FlagCgroup), Options{calls: refused(unix.EINVAL, func(a record.Attr) bool { return a.Flags&record.FlagCgroup != 0 }).calls},
			unix.EINVAL, "cannot record cgroups"},
	} {
		_, err := Open(c.target, specs(c.spec), c.options)
		var open *OpenError
		wantError(t, err, c.want)
		if !errors.As(err, &open) || open.Event != c.spec.Name || !errors.Is(err, c.errno) {
			t.Errorf("error %#v, want an OpenError with %v", err, c.errno)
		}
	}
}

func TestOrdinaryUser(t *testing.T) {
	if level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid"); string(level) != "2\n" {
		t.Skip("needs kernel.perf_event_paranoid 2")
	}
	// The test lowers limits for good, so it needs a process of its own.
	const variable = "SIDEBAND_TEST_ORDINARY"
	if os.Getenv(variable) == "" {
		cmd := exec.Command(must(os.Executable()), "-test.run=^TestOrdinaryUser$", "-test.v")
		if os.Geteuid() == 0 {
			testenv.AsUser(t, cmd)
		}
		cmd.Env = append(cmd.Environ(), variable+"=1")
		result := testenv.Try(t, cmd)
		if result.Status != 0 || !strings.Contains(result.Stdout, "--- PASS") {
			t.Fatal(result.Stdout, result.Stderr)
		}
		return
	}
	count := must(Measure(specs(withKernel(faults())), func() { touch(t, 500) }))[0]
	between(t, "faults", count.Value, 500, 500+noise)
	if !count.UserOnly {
		t.Errorf("%+v does not say that the kernel is left out", count)
	}

	cmd := exec.Command(testenv.Tool(t, "sh"), "-c", ":")
	chains := withKernel(sampled(faults()))
	chains.Attr.SampleType |= record.SampleCallchain
	l := must(Start(cmd, specs(chains), Options{RingPages: 4}))
	defer l.Close()
	ok(t, cmd.Wait())
	wantFallbacks(t, l, FallbackUserOnly)
	got := make([]uint64, 1)
	samples(l, got)
	if got[0] == 0 || l.Events()[0].Spec().Name != "page-faults:u" ||
		!strings.Contains(l.Fallbacks()[0].Message, "sudo setcap cap_perfmon+ep /") {
		t.Errorf("%d samples of %s: %v", got[0], l.Events()[0].Spec().Name, l.Fallbacks())
	}

	_, err := Open(Target{}, specs(faults()), Options{})
	wantError(t, err, "page-faults on CPU", "kernel.perf_event_paranoid 0 or less, and it is 2")
	_, err = Open(Target{Threads: NewThreads(1)}, specs(withKernel(faults())), Options{})
	if unix.Kill(1, 0) != nil {
		wantError(t, err, "another user")
	}

	ok(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
	big := open(t, self(t), Options{}, sampled(faults()))
	wantError(t, big.Map(1<<18), "locked memory", "sudo sysctl kernel.perf_event_mlock_kb=")
	ok(t, big.Map(1))

	ok(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: 200}))
	_, err = Open(self(t), slices.Repeat(specs(faults()), 300), Options{calls: newFake(t)})
	wantError(t, err, "need 300 descriptors", "the limit is 200", "ulimit -n 500")
}
