package perf_test

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

func succeed[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A Go function is entered again each time its stack grows, which must not count as a call.
func TestUprobeAccount(t *testing.T) {
	testenv.NeedRoot(t)
	program := testenv.Program(t, "internal/test/prog/probed")
	specs := succeed(pmu.System().Parse("uprobe:" + program + ":main.descend/period=1/"))(t)
	specs[0].Attr.SampleType = record.SampleIP | record.SampleTime
	cmd := exec.Command(program, "-depth", "500")
	list := succeed(perf.Start(cmd, specs, perf.Options{RingPages: 1}))(t)
	defer list.Close()
	succeed(0, cmd.Wait())(t)

	layout := succeed(list.Layout())(t)
	ledger := record.NewLedger(layout)
	for _, ring := range list.Rings() {
		for raw, err := range ring.Records() {
			ledger.Add(succeed(layout.Decode(succeed(raw, err)(t)))(t))
		}
	}
	loss := ledger.Complete(0, succeed(list.Events()[0].Loss())(t))
	if total := loss.Total(); !total.Exact || total.N == 0 || loss.Samples+total.N != 500 {
		t.Errorf("got %+v, want 500 in all", loss)
	}
	succeed(0, list.Close())(t)
}

// The kernel runs no tracing program while a system call updates a map.
func TestRecursionMisses(t *testing.T) {
	testenv.NeedRoot(t)
	list, err := perf.OpenSelf(succeed(pmu.System().Parse("kprobe:array_map_update_elem"))(t), perf.Options{})
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("needs kprobes")
	}
	defer succeed(list, err)(t).Close()
	array := succeed(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: 1}))(t)
	defer array.Close()
	pass := succeed(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.Kprobe, License: "MIT", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 1), asm.Return()}}))(t)
	defer pass.Close()
	succeed(0, unix.IoctlSetInt(list.Events()[0].Descriptors()[0].FD, unix.PERF_EVENT_IOC_SET_BPF, pass.FD()))(t)

	// To this list the probe is somebody else's, with a program on it from the start.
	spec := list.Events()[0].Spec()
	spec.Probe = nil
	other := succeed(perf.OpenSelf([]record.Spec{spec}, perf.Options{}))(t)
	defer other.Close()
	succeed(0, other.Enable())(t)
	for range 25 {
		succeed(0, array.Put(uint32(0), uint32(1)))(t)
	}
	want := record.Figure{N: 25, Exact: true}
	if !strings.HasPrefix(testenv.Guest(), "6.12") && testenv.Guest() != "arm64" {
		testenv.NeedGuest(t)
		want = record.Figure{} // these kernels keep no such count
	}
	loss, count := succeed(other.Events()[0].Loss())(t), succeed(other.Events()[0].Read())(t)
	if loss.RecursionMissed != want || loss.ProbeMissed != (record.Figure{Exact: true}) || count.Value != 0 {
		t.Errorf("counted %d with %+v, want %+v", count.Value, loss, want)
	}
}
