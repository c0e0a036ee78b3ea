//go:build linux

package bpfstat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestAProgramsHoldersPinsAndLinks(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	defer sys.LiftMemoryLock()()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	code := asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.RawTracepoint, License: "MIT", Instructions: code})
	must(err)
	defer program.Close()
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "task_rename", Program: program})
	must(err)
	defer attached.Close()

	pins := []string{filepath.Join(pinFolder, "link"), filepath.Join(pinFolder, "program")}
	must(attached.Pin(pins[0]))
	must(program.Pin(pins[1]))

	fd, err := unix.FcntlInt(uintptr(program.FD()), unix.F_DUPFD_CLOEXEC, 0)
	must(err)
	file := os.NewFile(uintptr(fd), "program")
	defer file.Close()
	holder := exec.Command("sleep", "600")
	holder.ExtraFiles = []*os.File{file, file}
	must(holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	testenv.Eventually(t, "the holder's exec", func() bool {
		comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", holder.Process.Pid))
		return string(comm) == "sleep\n"
	})

	_, id := readOwnInfo(program.FD())
	want := result.ProgramUses{
		Holders:  []result.ProgramHolder{{PID: holder.Process.Pid, Comm: "sleep"}},
		Pins:     pins,
		Attached: []string{"raw_tracepoint task_rename"},
	}
	got := findUses()[id]
	// Another test may hold this program for a moment.
	got.Holders = slices.DeleteFunc(got.Holders, func(h result.ProgramHolder) bool {
		return h.PID != holder.Process.Pid && h.PID != os.Getpid()
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
