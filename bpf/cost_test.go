//go:build linux

package bpf_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

func startRunner(t *testing.T, args ...string) (*puppet, bpf.ProgramID) {
	t.Helper()
	testenv.NeedRoot(t)
	p := startPuppet(t, exec.Command(testenv.Program(t, "internal/test/prog/bpfrun"), args...))
	id, err := strconv.ParseUint(p.greeting, 10, 32)
	noError(t, err)
	return p, bpf.ProgramID(id)
}

func costOf(t *testing.T, id bpf.ProgramID, specs ...record.Spec) *bpf.Cost {
	t.Helper()
	cost, err := bpf.OpenCost(id, specs)
	noError(t, err)
	closeAfter(t, cost)
	return cost
}

func eventOf(t *testing.T, cost *bpf.Cost, i int) perf.Count {
	t.Helper()
	counter, err := cost.Event(i)
	noError(t, err)
	return countOf(t, counter)
}

func TestCostRuns(t *testing.T) {
	p, id := startRunner(t)
	other, otherID := startRunner(t, "-no-btf")
	before := kernelObjects(t)
	cost, otherCost := costOf(t, id, clockSpec), costOf(t, otherID, clockSpec)
	p.do(7)
	noError(t, errors.Join(cost.Enable(), otherCost.Enable()))
	p.do(50000)
	other.do(300)
	noError(t, errors.Join(cost.Disable(), otherCost.Disable()))
	p.do(7)
	other.do(7)
	for c, want := range map[*bpf.Cost]uint64{cost: 50000, otherCost: 300} {
		runs, spent := countOf(t, c.Runs()), countOf(t, c.RunTime())
		if scaled, ok := runs.Scaled(); !ok || scaled != want || spent.Value == 0 || spent.Value > spent.Enabled || spent.Running != spent.Enabled {
			t.Errorf("got %+v in %+v, want %d runs", runs, spent, want)
		}
		if misses, known := c.Misses(); misses != 0 || known == (testenv.Guest() == "5.10") {
			t.Errorf("%d misses, known: %t", misses, known)
		}
		overhead, err := c.Overhead()
		if err != nil || overhead.Added <= 0 || overhead.RunTime <= 0 || len(overhead.Events) != 1 {
			t.Errorf("overhead: %+v, %v", overhead, err)
		}
		t.Logf("%d ns a run, overhead %+v, fallback: %v", spent.Value/want, overhead, c.Fallback())
	}
	_, err := otherCost.Event(0)
	wantUnavailable(t, err, "no BTF")
	wantUnavailable(t, otherCost.Fallback(), "no BTF")

	noError(t, errors.Join(cost.Close(), otherCost.Runs().Close(), otherCost.RunTime().Close()))
	if _, err := cost.Runs().Read(); !errors.Is(err, perf.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if after := kernelObjects(t); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestCostEvents(t *testing.T) {
	testenv.NeedFentry(t)
	p, id := startRunner(t)
	cost := costOf(t, id, softwareSpec("none", 999), faultsSpec, clockSpec)
	if testenv.Guest() == helperlessGuest {
		wantUnavailable(t, cost.Fallback(), "does not let BPF programs read counters")
		return
	}
	noError(t, cost.Fallback())
	_, err := cost.Event(0)
	wantUnavailable(t, err, "does not support")
	noError(t, cost.Enable())
	p.do(1000)
	noError(t, faulterCommand(t, "fault", "100").Run())
	noError(t, cost.Disable())
	if faults := eventOf(t, cost, 1); faults.Value != 0 || faults.Running == 0 {
		t.Errorf("faults outside the program were counted: %+v", faults)
	}
	if clock, spent := eventOf(t, cost, 2), countOf(t, cost.RunTime()); clock.Value < spent.Value*9/10 || clock.Value >= clock.Enabled {
		t.Errorf("cpu-clock is %+v, and the run time %+v", clock, spent)
	}
}

func TestCostInstructions(t *testing.T) {
	testenv.NeedFentry(t)
	testenv.NeedHardwareCounters(t)
	p, id := startRunner(t)
	cost := costOf(t, id, instructionsSpec)
	noError(t, cost.Enable())
	p.do(1000)
	overhead, err := cost.Overhead()
	noError(t, err)
	// The program has 200 additions, which are one or two machine instructions each.
	if own := float64(eventOf(t, cost, 0).Value)/1000 - overhead.Events[0]; own < 190 || own > 450 {
		t.Errorf("%.0f instructions a run besides the overhead, %+v", own, overhead)
	}
}

func TestFindProgram(t *testing.T) {
	testenv.Mounts(t)
	name := fmt.Sprintf("p%07d_with_a_long_name", os.Getpid())
	_, id := startRunner(t, "-name", name, "-pin", "/sys/fs/bpf/program")
	for _, reference := range []string{fmt.Sprint(id), name, " " + name + " ", name[:15], "/sys/fs/bpf/program"} {
		if got, err := bpf.FindProgram(reference); got != id || err != nil {
			t.Errorf("%q: got %d, %v; want %d", reference, got, err, id)
		}
	}
	if info, err := id.Info(); err != nil || info.Name != name || info.Type != "raw_tracepoint" || !info.HasBTF || len(info.Tag) != 16 {
		t.Errorf("got %+v, %v", info, err)
	}
	for _, reference := range []string{"4294967295", "99999999999", "no_such_program", "/sys/fs/bpf/none", "/proc/version"} {
		if _, err := bpf.FindProgram(reference); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %v", reference, err)
		}
	}
	_, twin := startRunner(t, "-name", name)
	if _, err := bpf.FindProgram(name); err == nil || !strings.Contains(err.Error(), fmt.Sprintf(": %d (", id)) || !strings.Contains(err.Error(), fmt.Sprintf(", %d (", twin)) {
		t.Errorf("an ambiguous name: %v", err)
	}
}
