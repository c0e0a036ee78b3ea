package endings

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

func TestWalk(t *testing.T) {
	for name, c := range map[string]struct {
		roles []role // from the sampled frame outwards
		depth int
		want  unwind.Ending
	}{
		"only the kernel":          {[]role{notUser}, 0, unwind.Unexamined},
		"reaches main":             {[]role{notUser, harmless, first, frameless}, 0, unwind.Whole},
		"stops for no known cause": {[]role{harmless, harmless}, 0, unwind.Unclear},
		"a frameless caller":       {[]role{harmless, frameless, first}, 0, unwind.NoFramePointer},
		"a frameless leaf":         {[]role{notUser, frameless, harmless, first}, 0, unwind.SkipsCaller},
		"lost after such a leaf":   {[]role{frameless, harmless}, 0, unwind.NoFramePointer},
		"cut after such a leaf":    {[]role{frameless, harmless}, 2, unwind.SkipsCaller},
		"perhaps the C library":    {[]role{harmless, doubtful}, 0, unwind.Unclear},
	} {
		frames := make([]stack.LocationID, len(c.roles))
		for i := range frames {
			frames[i] = stack.LocationID(i)
		}
		x := Examiner{depth: c.depth, roles: c.roles}
		if got := x.walk(frames, nil); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAStackThatReachesMainPastItsDumpIsWhole(t *testing.T) {
	x := Examiner{roles: []role{harmless, first}}
	if x.pastDump([]stack.LocationID{0, 1, 0}, nil) != unwind.Whole {
		t.Error("main and its caller are not enough")
	}
	if x.pastDump([]stack.LocationID{1, 0, 0}, nil) != unwind.DumpTooSmall {
		t.Error("a function called main counts far from the end")
	}
}

func TestTakeStartsAfresh(t *testing.T) {
	var c Counter
	for _, ending := range []unwind.Ending{unwind.Whole, unwind.NoFile, unwind.Whole, unwind.Unexamined} {
		c.Add(nil, &replay.Event{Ending: ending}, 0)
	}
	if got := c.Take(new(stack.Table), nil); got != (Counts{unwind.Whole: 2, unwind.NoFile: 1}) {
		t.Errorf("first: %v", got)
	}
	if got := c.Take(new(stack.Table), nil); got != (Counts{}) {
		t.Errorf("then: %v", got)
	}
}

func TestDescribe(t *testing.T) {
	if got := (Counts{unwind.Whole: 100, unwind.NoFile: 1}).Describe(nil); got != "" {
		t.Errorf("less than 1%% is mentioned: %s", got)
	}
	counts := Counts{unwind.Whole: 100, unwind.Unclear: 20, unwind.NoInformation: 30, unwind.DumpTooSmall: 50}
	got := strings.Split(counts.Describe([]record.Attr{{SampleStackUser: 8192}}), "\n")
	want := []string{
		"40.0% of the 200 user stacks are cut short:",
		"  25.0%  stack dump too small (8192 bytes). Record with --call-graph unwind,32768",
		"  15.0%  no unwind information",
		"Whether another 10.0% are whole is unknown.",
	}
	for i, start := range want {
		if len(got) != len(want) || !strings.HasPrefix(got[i], start) {
			t.Fatalf("want %q in %q", start, got)
		}
	}
}

func TestTheCauseIsTheTrueOne(t *testing.T) {
	frames := []stack.LocationID{0, 1, 2}
	for name, c := range map[string]struct {
		examine func(*Examiner, []stack.LocationID, []stack.Location) unwind.Ending
		roles   []role
		want    unwind.Ending
	}{
		"start-up code":            {(*Examiner).pastInformation, []role{harmless, first, harmless}, unwind.Whole},
		"a JIT":                    {(*Examiner).pastInformation, []role{harmless, harmless, generated}, unwind.GeneratedCode},
		"a library":                {(*Examiner).pastInformation, []role{generated, harmless, harmless}, unwind.NoInformation},
		"deep, from a bare leaf":   {(*Examiner).walkToLimit, []role{notUser, frameless, harmless}, unwind.TooDeep},
		"deep, by way of bad code": {(*Examiner).walkToLimit, []role{harmless, frameless, harmless}, unwind.NoFramePointer},
	} {
		if got := c.examine(&Examiner{roles: c.roles}, frames, nil); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if got := (Counts{unwind.DumpTooSmall: 1}).Describe([]record.Attr{{SampleStackUser: 65528}}); !strings.Contains(got, "none larger") {
		t.Errorf("the largest dump: %s", got)
	}
}

func TestAFewCutWaitsAreToldOf(t *testing.T) {
	counts := Counts{unwind.Whole: 100000, unwind.NoRegister: 2}
	if text := counts.Describe(nil); !strings.HasPrefix(text, "the stacks of 2 of the waits are cut short") {
		t.Errorf("got %q", text)
	}
}
