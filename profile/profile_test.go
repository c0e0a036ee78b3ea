package profile_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
	"github.com/sideband-perf/sideband/profile"
	"github.com/sideband-perf/sideband/record"
)

func open(t *testing.T, path string) *profile.Profile {
	t.Helper()
	p, err := profile.Open(path, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func each(t *testing.T, p *profile.Profile, use func(*profile.Sample)) {
	t.Helper()
	for sample, err := range p.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		use(sample)
	}
}

func small(t *testing.T) string {
	s := synthetic.Sample(1, 5, 0x1108, 0x1008, 0x7000000)
	s.CPU, s.Cgroup = 3, 7
	return synthetic.New(t, synthetic.Clock(record.SampleCgroup)).
		Add(synthetic.Comm(1, 1, "app"), &record.Cgroup{CgroupID: 7, Path: "/web"}).
		Program(1, 2, 0x1000, "/app", "main", "work").
		Add(s, &record.Lost{Stamp: record.Stamp{Time: 6}, ID: 1, Count: 4}).Write()
}

func TestASampleHasAllThatIsKnown(t *testing.T) {
	p := open(t, small(t))
	if p.Loss().Lost.Known() {
		t.Errorf("the loss is %+v before anything was read", p.Loss())
	}
	want := profile.Sample{
		Event: "cpu-clock", Time: 5, PID: 1, TID: 1, Comm: "app", CPU: 3, Weight: 1000, Unit: profile.Nanoseconds,
		Labels: map[string]string{"cgroup": "/web"},
		Frames: []profile.Frame{
			{Function: "work", Object: "/app", Address: 0x108, Kind: profile.User},
			{Function: "main", Object: "/app", Address: 0x8, Kind: profile.User},
			{Address: 0x7000000, Kind: profile.User},
		},
	}
	each(t, p, func(got *profile.Sample) {
		if diff := cmp.Diff(&want, got, cmpopts.IgnoreUnexported(want)); diff != "" {
			t.Error(diff)
		}
		if _, ok := got.Field("count").Uint(); ok {
			t.Error("a clock's sample has a tracepoint's field")
		}
	})
	loss := p.Loss()
	if loss.Samples != 1 || loss.Lost.N != 4 || len(loss.Events) != 1 || !strings.Contains(strings.Join(p.Warnings(), ""), "lacks samples") {
		t.Errorf("the loss is %+v, and the warnings %q", loss, p.Warnings())
	}
}

func TestMisuseIsAnError(t *testing.T) {
	used, closed, closing := open(t, small(t)), open(t, small(t)), open(t, small(t))
	each(t, used, func(*profile.Sample) {})
	_ = closed.Close()
	each(t, closing, func(*profile.Sample) { _ = closing.Close() })
	for name, p := range map[string]*profile.Profile{"nil": nil, "zero": {}, "used": used, "closed": closed, "closing": closing} {
		failed := false
		for _, err := range p.Samples() {
			failed = err != nil
		}
		_, exited := p.ExitStatus()
		p.Loss()
		p.Warnings()
		if err := p.Close(); err != nil || !failed || exited {
			t.Errorf("%s: Samples failed: %v; it exited: %v; Close: %v", name, failed, exited, err)
		}
	}
	for _, target := range []profile.Target{
		{}, {Command: []string{"true"}, PIDs: []int{1}}, {Command: []string{"/no/such/program"}},
		{Command: []string{"true"}, Events: "no-such-event"}, {Command: []string{"true"}, Frequency: 1, Period: 1}, {PIDs: []int{0}},
	} {
		if _, err := profile.Start(t.Context(), target, profile.Options{}); err == nil {
			t.Errorf("%+v started", target)
		}
	}
}

// checkWorkload checks the stacks of [testprofile.Workload], whose heavy has two thirds of the time.
func checkWorkload(t *testing.T, p *profile.Profile) {
	t.Helper()
	var all, inHeavy int
	each(t, p, func(s *profile.Sample) {
		all++
		var names []string
		for _, f := range s.Frames {
			names = append(names, f.Function)
		}
		leaf := s.Frames[0]
		if len(names) > 4 && slices.Equal(names[:4], []string{"stir", "heavy", "outer", "main"}) &&
			leaf.Kind == profile.Inlined && leaf.Line == 7 && s.Frames[1].Line == 9 && !s.Cut {
			inHeavy++
		}
	})
	if all < 100 || inHeavy < all/2 || inHeavy > all*5/6 {
		t.Errorf("%d of %d samples have stir's whole stack and lines; warnings: %q", inHeavy, all, p.Warnings())
	}
}

func TestPerfsDumpsAreUnwound(t *testing.T) {
	testenv.NeedRoot(t)
	perf, program := testenv.Tool(t, "perf"), testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	path := filepath.Join(t.TempDir(), "perf.data")
	cmd := exec.Command(perf, "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "999", "--call-graph", "dwarf", "-o", path, program)
	if os.Geteuid() == 0 {
		cmd = exec.Command("unshare", append([]string{"-m"}, cmd.Args...)...) // perf mounts tracefs.
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	checkWorkload(t, open(t, path))
}

func start(t *testing.T, ctx context.Context, target profile.Target) *profile.Profile {
	t.Helper()
	p, err := profile.Start(ctx, target, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

func TestACommandIsProfiledLive(t *testing.T) {
	program := testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	p := start(t, t.Context(), profile.Target{Command: []string{"sh", "-c", program + "; exit 3"}, Events: "cpu-clock:u", Frequency: 999})
	checkWorkload(t, p)
	if status, ok := p.ExitStatus(); status != 3 || !ok || p.Loss().Samples < 100 {
		t.Errorf("the status is %d, %v, and the loss %+v", status, ok, p.Loss())
	}
}

func TestALoopThatIsLeftEarlyStillGivesTheStatusAndTheLoss(t *testing.T) {
	program := testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g")
	target := profile.Target{Command: []string{"sh", "-c", program + "; exit 3"}, Events: "cpu-clock:u", DumpSize: 65528}
	p := start(t, t.Context(), target)
	for range p.Samples() {
		break
	}
	status, ok := p.ExitStatus()
	before := p.Loss()
	if err := p.Close(); err != nil || status != 3 || !ok || before.Samples == 0 || p.Loss().Loss != before.Loss {
		t.Errorf("the status is %d, %v; the loss %+v, and after Close (%v) %+v", status, ok, before, err, p.Loss())
	}
}

func TestARunningProcessIsLeftRunning(t *testing.T) {
	busy := exec.Command("sh", "-c", "while :; do :; done")
	if err := busy.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := start(t, ctx, profile.Target{PIDs: []int{busy.Process.Pid}, Events: "cpu-clock:u", Frequency: 99, Stacks: profile.NoStacks})
	samples := 0
	each(t, p, func(s *profile.Sample) {
		samples++
		cancel()
		if int(s.PID) != busy.Process.Pid || s.Comm != "sh" || len(s.Frames) == 0 || s.Frames[0].Object == "" {
			t.Errorf("got %+v", s)
		}
	})
	if err := p.Close(); err != nil || samples == 0 || busy.Process.Signal(syscall.Signal(0)) != nil {
		t.Errorf("%d samples; Close: %v", samples, err)
	}
}

func TestTracepointFields(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	p := start(t, t.Context(), profile.Target{
		Command: []string{"dd", "if=/dev/zero", "of=/dev/null", "bs=123", "count=5", "status=none"},
		Events:  "syscalls:sys_enter_write",
	})
	var written uint64
	var names []string
	each(t, p, func(s *profile.Sample) {
		count, _ := s.Field("count").Uint()
		written += count
		names = names[:0]
		for field := range s.Fields() {
			names = append(names, field.Name())
		}
	})
	if written != 5*123 || !slices.Contains(names, "fd") {
		t.Errorf("%d bytes were written; the fields are %q; warnings: %q", written, names, p.Warnings())
	}
}
