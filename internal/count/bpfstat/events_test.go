//go:build linux

package bpfstat

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The program has no link, and the holder has only the event.
func TestAProgramOnAPerfEvent(t *testing.T) {
	testenv.Mounts(t)
	defer sys.LiftMemoryLock()()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Returning 1 hides no hit from others.
	code := asm.Instructions{asm.Mov.Imm(asm.R0, 1), asm.Return()}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.TracePoint, License: "MIT", Instructions: code})
	must(err)
	defer program.Close()
	text, err := os.ReadFile("/sys/kernel/tracing/events/task/task_rename/id")
	must(err)
	tracepoint, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	must(err)
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: tracepoint}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	must(err)
	event := os.NewFile(uintptr(fd), "event")
	defer event.Close()
	must(unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, program.FD()))

	holder := exec.Command("sleep", "600")
	holder.ExtraFiles = []*os.File{event, event}
	must(holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()

	_, id := readOwnInfo(program.FD())
	got := findUses()[id]
	holds := slices.ContainsFunc(got.Holders, func(h result.ProgramHolder) bool { return h.PID == holder.Process.Pid })
	if !holds || !slices.Equal(got.Attached, []string{"tracepoint task_rename"}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnEventAndItsLinkAreOnePlace(t *testing.T) {
	for link, want := range map[string]string{"perf": "kprobe f", "perf f": "perf f"} {
		u := uses{1: {Attached: []string{link}}}
		u.addEvent(1, "kprobe f")
		if got := u[1].Attached; !slices.Equal(got, []string{want}) {
			t.Errorf("with the link %q: got %q, want %q", link, got, want)
		}
	}
}
