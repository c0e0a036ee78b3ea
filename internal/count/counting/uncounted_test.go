package counting

import (
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/test/testbpf"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// runsOf starts counting a program, and returns what reads its runs.
func runsOf(t *testing.T, id uint32) func() Count {
	t.Helper()
	set, err := Open(Request{Programs: []bpf.ProgramID{bpf.ProgramID(id)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	if err := set.Enable(); err != nil {
		t.Fatal(err)
	}
	return func() Count {
		snapshot, err := set.Read()
		if err != nil {
			t.Fatal(err)
		}
		return snapshot.Counts[0]
	}
}

func TestTailCalledProgramHasNoZero(t *testing.T) {
	caller, callee, fill := testbpf.TailCall(t)
	read := runsOf(t, testbpf.ID(t, callee))
	fill()
	testbpf.Run(t, caller, 20)
	if c := read(); c.Err == nil || c.Err.Error() != meter.TailCalled {
		t.Errorf("got %+v, want no count, and the reason", c)
	}
	testbpf.Run(t, callee, 5)
	if c := read(); c.Err != nil || c.AtLeast != meter.TailCalled || perf.Total(c.Readings).Value != 5 {
		t.Errorf("got %+v, want at least 5", c)
	}
}

func TestFreplaceProgramIsMeasuredOrHasAReason(t *testing.T) {
	target, replacement := testbpf.Freplace(t)
	read := runsOf(t, testbpf.ID(t, replacement))
	testbpf.Run(t, target, 20)
	c := read()
	if c.Err == nil && perf.Total(c.Readings).Value != 20 || c.Err != nil && c.Err.Error() != meter.Replaces {
		t.Errorf("got %+v, want 20 runs, or the reason", c)
	}
}

func TestRatiosPreferACountOfTheSameKind(t *testing.T) {
	count := func(name, source string, config, value uint64) Count {
		spec := record.Spec{Name: name, Attr: record.Attr{Type: record.PMUHardware, Config: config}}
		return Count{Event: Event{Spec: spec, Source: source}, Readings: []perf.Reading{wholeReading(value, 1)}}
	}
	counts := []Count{
		count("cycles", SourcePlain, record.HardwareCycles, 100),
		count("instructions:b", sourceBPF, record.HardwareInstructions, 600),
		count("cycles:b", sourceBPF, record.HardwareCycles, 200),
	}
	for n, want := range map[int]float64{2: 6, 3: 3} {
		tally := Tally{Rules: Rules{Places: new(Places)}}
		tally.Add(Snapshot{Counts: counts[:n], Span: 1})
		if got := tally.Rows()[1].Metrics; len(got) != 1 || got[0].Value != want {
			t.Errorf("with %d counts: got %v, want %v instructions a cycle", n, got, want)
		}
	}
}
