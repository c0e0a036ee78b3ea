package recordcmd

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (r *recording) program(id uint32) *record.BPFProgram {
	if i := slices.IndexFunc(r.header.BPFPrograms, func(p record.BPFProgram) bool { return p.ID == id }); i >= 0 {
		return &r.header.BPFPrograms[i]
	}
	return nil
}

// loads returns the records of the programs that a process loaded.
func (r *recording) loads(pid int32) []*record.BPFEvent {
	return slices.DeleteFunc(all[*record.BPFEvent](r), func(e *record.BPFEvent) bool { return e.Kind != record.BPFLoad || e.PID != pid })
}

func (r *recording) workload() int32 { return all[*record.Comm](r)[0].PID }

func monotonic(t *testing.T) uint64 {
	var now unix.Timespec
	must(t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	return uint64(now.Nano())
}

func TestProgramsOfOthersAreSavedOnce(t *testing.T) {
	testenv.NeedRoot(t)
	early := start(t, exec.Command(bpfload(t), "-hold"))
	ids := []string{early.line(t)}
	p := startRecording(t, "--bpf-event", "-k", "monotonic", "-F", "99", "cat")
	before := monotonic(t)
	late := start(t, exec.Command(bpfload(t), "-hold"))
	ids = append(ids, late.line(t))
	after := monotonic(t)
	r := p.recording(t)

	for i, text := range ids {
		id, _ := strconv.Atoi(text)
		saved := r.program(uint32(id))
		if saved == nil || len(saved.Functions) != 2 || len(saved.Lines) == 0 {
			t.Fatalf("program %d was saved as %+v", id, saved)
		}
		check(t, "its BTF", true, slices.ContainsFunc(r.header.BTF, func(b record.BTF) bool { return b.ID == saved.BTFID }))
		// An earlier program may have had the same address, but not at these times.
		inTime := func(at uint64) bool { return i == 0 && at == 0 || i == 1 && before < at && at < after }
		var found []string
		for _, rec := range r.records {
			switch rec := rec.(type) {
			case *record.Ksymbol:
				ours := slices.ContainsFunc(saved.Functions, func(f record.BPFFunction) bool { return f.Addr == rec.Addr })
				if ours && !rec.Removed && (i == 0 || inTime(rec.Time) && int(rec.PID) == late.Process.Pid) && strings.Contains(rec.Name, "_brief_") {
					found = append(found, fmt.Sprint(rec.Name[len(rec.Name)-5:], inTime(rec.Time)))
				}
			case *record.BPFEvent:
				if rec.ProgramID == saved.ID {
					found = append(found, fmt.Sprint("load", inTime(rec.Time)))
				}
			}
		}
		check(t, "records, and whether they are in time", []string{"outertrue", "innertrue", "loadtrue"}, found)
	}
}

func TestBriefPrograms(t *testing.T) {
	testenv.NeedRoot(t)
	count := 1000
	if testenv.InGuest() && testenv.Guest() != "6.12" { // one slow run of the full count is enough
		count = 50
	}
	r := run(t, "--bpf-event", "-F", "99", bpfload(t), "-n", strconv.Itoa(count))
	account := r.header.BPFCapture
	check(t, "loaded", account.Captured+uint64(len(account.Missed)), account.Loaded)
	check(t, "saved", int(account.Captured), len(r.header.BPFPrograms))
	loads, captured := r.loads(r.workload()), 0
	check(t, "load records", count, len(loads))
	for _, e := range loads {
		missed := slices.ContainsFunc(account.Missed, func(m perfdata.MissedProgram) bool { return m.ID == e.ProgramID && m.Name == "brief_outer" })
		if saved := r.program(e.ProgramID) != nil; saved == missed {
			t.Errorf("program %d: saved %v, missed %v", e.ProgramID, saved, missed)
		} else if saved {
			captured++
		}
	}
	contains(t, r.stderr, "BPF programs by "+account.Method)
	check(t, "a reason is given", account.Method == "lookup", strings.Contains(r.stderr, "by lookup ("))
	if captured < count {
		contains(t, r.stderr, fmt.Sprintf("missed %d of", len(account.Missed)))
	}
	t.Logf("%d of %d by %s", captured, count, account.Method)
	if testenv.InGuest() {
		check(t, "captured by "+account.Method, count, captured)
	}
}

func TestProgramsReachAPipe(t *testing.T) {
	testenv.NeedRoot(t)
	r := runToPipe(t, "--bpf-event", "-z", "-F", "999", bpfload(t), "-burn", "800ms")
	names := []string{}
	for _, e := range r.loads(r.workload()) {
		if p := r.program(e.ProgramID); p != nil {
			names = append(names, p.Name)
		}
	}
	check(t, "burn_outer is saved", true, slices.Contains(names, "burn_outer"))
	contains(t, testenv.Run(t, program(t, "cmd/sideband"), "report", "-i", r.path).Stdout, "_burn_outer", "_burn_inner")
}

func TestNoBPFEvent(t *testing.T) {
	testenv.NeedRoot(t)
	r := run(t, "--no-bpf-event", "-F", "99", bpfload(t))
	check(t, "programs and their records", 0, len(r.header.BPFPrograms)+len(all[*record.BPFEvent](r)))
	check(t, "symbols", true, len(all[*record.Ksymbol](r)) > 0)
}

func TestManyLoadsKeepMemoryBounded(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	cmd := command(t, "-q", "-F", "99", bpfload(t), "-n", "10000")
	check(t, "status", 0, testenv.Try(t, cmd).Status)
	if kilobytes := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss; kilobytes > 100<<10 {
		t.Errorf("the recorder grew to %d KiB", kilobytes)
	}
}
