//go:build linux

package bpfstat

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/rlimit"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/test/testbpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func start(t *testing.T) *Monitor {
	testenv.NeedRoot(t)
	_ = rlimit.RemoveMemlock() // a load says so if it was needed
	m := must(Start())(t)
	t.Cleanup(func() { must(0, m.Close())(t) })
	return must(m, m.Fallback())(t)
}

func load(t *testing.T, m *Monitor) (*ebpf.Program, bpf.ProgramID) {
	code := asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	p := must(ebpf.NewProgram(&ebpf.ProgramSpec{Name: "watched", Type: ebpf.RawTracepoint, Instructions: code}))(t)
	t.Cleanup(func() { _ = p.Close() })
	id, _ := must(p.Info())(t).ID()
	testenv.Eventually(t, "the load to be noted", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.arrived[bpf.ProgramID(id)] != nil
	})
	return p, bpf.ProgramID(id)
}

func run(t *testing.T, p *ebpf.Program, times int) {
	for range times {
		must(p.Run(&ebpf.RunOptions{}))(t)
	}
}

func refresh(t *testing.T, m *Monitor, id bpf.ProgramID) (usage result.ProgramUsage, listed bool) {
	for _, usage := range must(m.Refresh())(t).Programs {
		if usage.ID == uint32(id) {
			return usage, true
		}
	}
	return usage, false
}

func TestBriefProgramKeepsItsFigures(t *testing.T) {
	m := start(t)
	p, id := load(t, m)
	run(t, p, 123)
	_ = p.Close()
	if u, _ := refresh(t, m, id); !u.New || u.Runs == nil || *u.Runs != 123 || *u.RunTime == 0 || *u.Name != "watched" {
		t.Errorf("got %+v, want a new program with 123 runs", u)
	}
	// Another test's monitor may hold it for a moment.
	testenv.Eventually(t, "the program to be let go", func() bool { _, listed := refresh(t, m, id); return !listed })
}

func TestIntervalsAreApart(t *testing.T) {
	m := start(t)
	p, id := load(t, m)
	for i, runs := range []int{10, 0, 25} {
		run(t, p, runs)
		if u, _ := refresh(t, m, id); u.New != (i == 0) || u.Gone || u.Runs == nil || *u.Runs != uint64(runs) {
			t.Errorf("interval %d: got %+v, want %d runs", i, u, runs)
		}
	}
}

func TestMonitorsDoNotKeepEachOthersPrograms(t *testing.T) {
	a, b := start(t), start(t)
	p, id := load(t, a)
	refresh(t, a, id)
	refresh(t, b, id)
	_ = p.Close()
	testenv.Eventually(t, "the program to be unloaded", func() bool {
		_, inA := refresh(t, a, id)
		_, inB := refresh(t, b, id)
		return !inA && !inB
	})
}

func TestEscapedProgramHasUnknownFigures(t *testing.T) {
	m := start(t)
	const id = 1<<31 - 1
	_ = m.note(&record.Ksymbol{Name: "bpf_prog_0102030405060708_too_quick"})
	_ = m.note(&record.BPFEvent{Kind: record.BPFLoad, ProgramID: id, Tag: [8]byte{1, 2, 3, 4, 5, 6, 7, 8}})
	if u, _ := refresh(t, m, id); !u.New || !u.Gone || u.Runs != nil || u.Name == nil || *u.Name != "too_quick" {
		t.Errorf("got %+v", u)
	}
}

func TestTailCalledProgramIsNotShownAsIdle(t *testing.T) {
	m := start(t)
	caller, callee, fill := testbpf.TailCall(t)
	fill()
	id := bpf.ProgramID(testbpf.ID(t, callee))
	if testbpf.Run(t, caller, 50) != 2 {
		t.Fatal("the tail call was not made")
	}
	if u, _ := refresh(t, m, id); u.Runs != nil || u.RunTime != nil || u.Uncounted != meter.TailCalled {
		t.Errorf("got %+v, want no figures, and the reason", u)
	}
	testbpf.Run(t, callee, 7)
	if u, _ := refresh(t, m, id); u.Runs == nil || *u.Runs != 7 || u.Uncounted != meter.TailCalled {
		t.Errorf("got %+v, want at least 7 runs", u)
	}
	if u, _ := refresh(t, m, bpf.ProgramID(testbpf.ID(t, caller))); u.Runs == nil || u.Uncounted != "" {
		t.Errorf("the caller is counted exactly, but got %+v", u)
	}
}

func TestFreplaceProgramIsNotShownAsIdle(t *testing.T) {
	m := start(t)
	target, replacement := testbpf.Freplace(t)
	if testbpf.Run(t, target, 50) != 2 {
		t.Fatal("the replacement did not run")
	}
	if u, _ := refresh(t, m, bpf.ProgramID(testbpf.ID(t, replacement))); u.Runs != nil || u.Uncounted != meter.Replaces {
		t.Errorf("got %+v, want no figures, and the reason", u)
	}
}
