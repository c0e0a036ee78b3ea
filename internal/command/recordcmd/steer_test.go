package recordcmd

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A remote steers a recorder through FIFOs.
type remote struct {
	flag   string
	orders *os.File
	acks   *bufio.Reader
}

func newRemote(t *testing.T) remote {
	open := func(name string) *os.File {
		path := filepath.Join(t.TempDir(), name)
		must(t, syscall.Mkfifo(path, 0o600))
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		must(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	orders, acks := open("orders"), open("acks")
	return remote{"--control=fifo:" + orders.Name() + "," + acks.Name(), orders, bufio.NewReader(acks)}
}

func (r remote) order(t *testing.T, order string) {
	t.Helper()
	_, err := r.orders.WriteString(order + "\n")
	must(t, err)
	answer, err := r.acks.ReadString(0)
	must(t, err)
	check(t, "the answer to "+order, "ack\n\x00", answer)
}

// startCaller starts a shell, whose every line of input runs recordload for that many calls.
func startCaller(t *testing.T) (pid string, call func(n int)) {
	shell := start(t, exec.Command("sh", "-c", `while read n; do "$0" -calls $n; echo done; done`, load(t)))
	return shell.pid(), func(n int) {
		_, err := fmt.Fprintln(shell.in, n)
		must(t, err)
		shell.line(t)
	}
}

func TestControl(t *testing.T) {
	testenv.NeedRoot(t)
	pid, call := startCaller(t)
	control := newRemote(t)
	p := startRecording(t, "-e", calls, "-D", "-1", control.flag, "-p", pid)
	// Each step has its own bit in the number of samples.
	for i, order := range []string{"ping", "enable", "disable", "enable " + calls, "enable moon", "disable " + calls, "evlist -F"} {
		control.order(t, order)
		call(1 << i)
	}
	control.order(t, "stop")
	r := p.recording(t)
	check(t, "samples", 2+8+16, len(r.samples()))
	check(t, "status", 0, p.ProcessState.ExitCode())
	contains(t, r.stderr, "Events disabled", "Events enabled", "cannot enable moon", calls+": sample_period=1")
}

func TestRangesEndTheCommand(t *testing.T) {
	r := run(t, "-e", "cpu-clock", "-D", "10-20,30-40", "sleep", "600")
	var states []string
	for line := range strings.Lines(r.stderr) {
		if state, found := strings.CutPrefix(strings.TrimSpace(line), "sideband: Events "); found {
			states = append(states, state)
		}
	}
	check(t, "states", []string{"disabled", "enabled", "disabled", "enabled"}, states)
	r = run(t, "-e", "faults", "-c", "1", "-D", "500000-600000", "true")
	check(t, "samples before the first range", 0, len(r.samples()))
	contains(t, r.stderr, "nothing was sampled")
}

// lacksExitCounts reports whether record said that the kernel gave none, which must then be true.
func lacksExitCounts(t *testing.T, said string, reads int) bool {
	t.Helper()
	lacks := strings.Contains(said, "gave no counts for the threads that exited")
	check(t, "the notice that counts are missing", reads == 0, lacks)
	if testenv.Guest() == "5.10" {
		check(t, "counts are missing on a kernel that gives them", false, lacks)
	}
	return lacks
}

func TestCountsOfThreads(t *testing.T) {
	testenv.NeedRoot(t)
	r := run(t, "-s", "-n", "-e", calls, "sh", "-c", load(t)+" -calls 300; "+load(t)+" -calls 50; exit")
	check(t, "samples", 0, len(r.samples()))
	if lacksExitCounts(t, r.stderr, len(all[*record.Read](r))) {
		return
	}
	byProcess := map[int32]uint64{}
	for _, read := range all[*record.Read](r) {
		byProcess[read.PID] += read.Readout.Values[0].Count
	}
	var counts []uint64
	for _, n := range byProcess {
		counts = append(counts, n)
	}
	slices.Sort(counts)
	check(t, "the processes' counts", []uint64{50, 300}, counts)
}

func TestPerThread(t *testing.T) {
	r := run(t, "--per-thread", "-vv", "-e", "faults:u", "-c", "1", "sh", "-c", load(t)+"; exit")
	check(t, "descriptors", 1, len(r.events[0].IDs))
	threads := map[int32]bool{}
	for _, s := range r.samples() {
		threads[s.TID] = true
	}
	check(t, "threads with samples", 1, len(threads))
	contains(t, r.stderr, "opened 2 descriptors", "faults:u: type: 1")
}

func TestRegisters(t *testing.T) {
	mask, err := parseRegisters("-I", "di, R8", "amd64")
	must(t, err)
	check(t, "x86's mask", 1<<5|1<<16, mask)
	mask, err = parseRegisters("-I", "x1,PC", "arm64")
	must(t, err)
	check(t, "arm64's mask", 1<<1|1<<32, mask)

	r := run(t, "-e", "faults:u", "-c", "1", "--user-regs=sp", "-I", "true")
	for _, s := range r.samples() {
		check(t, "user registers", 1, len(s.UserRegs.Values))
		check(t, "the interrupt has the address", true, slices.Contains(s.IntrRegs.Values, s.IP))
		check(t, "the interrupt has the stack pointer", true, slices.Contains(s.IntrRegs.Values, s.UserRegs.Values[0]))
	}
	check(t, "there are samples", true, len(r.samples()) > 0)
}

func TestSynth(t *testing.T) {
	target := start(t, exec.Command(load(t), "-wait"))
	target.line(t)
	for kinds, want := range map[string][2]bool{"no": {}, "task": {true, false}, "MMAP": {true, true}, "cgroup": {}} {
		r := run(t, "--synth="+kinds, "-e", "faults:u", "-p", target.pid(), "true")
		named := slices.ContainsFunc(all[*record.Comm](r), func(c *record.Comm) bool { return c.Name == "worker" })
		mapped := slices.ContainsFunc(all[*record.Mmap](r), func(m *record.Mmap) bool { return m.Mode == record.ModeUser })
		check(t, "threads and mappings with "+kinds, want, [2]bool{named, mapped})
	}
}

func TestSwitchAtAnEvent(t *testing.T) {
	testenv.NeedRoot(t)
	pid, call := startCaller(t)
	control := newRemote(t)
	p := startRecording(t, "-e", "faults", "--switch-output-event", calls, control.flag, "-p", pid)
	files := func() []string {
		names, err := filepath.Glob(outputOf(p.Cmd) + ".2*")
		must(t, err)
		return names
	}
	control.order(t, "ping")
	call(0)
	for n := 1; n <= 2; n++ {
		call(1)
		testenv.Eventually(t, "file "+strconv.Itoa(n), func() bool { return len(files()) == n })
	}
	control.order(t, "stop")
	p.wait()
	check(t, "files", 3, len(files()))
	isTrigger := func(e perfdata.Event) bool { return e.Name == calls }
	check(t, "the trigger is recorded", false, slices.ContainsFunc(read(t, files()[0], "").events, isTrigger))
}

// Hotspot makes an empty file, and expects to read it after it has recorded through pkexec.
func TestAnEmptyFileStaysWithPkexecsCaller(t *testing.T) {
	testenv.NeedRoot(t)
	const owner = 65534
	for caller, want := range map[string]uint32{"65534": owner, "1234": 0, "": 0} {
		cmd := command(t, "-e", "faults", "true")
		cmd.Env = append(cmd.Env, "PKEXEC_UID="+caller)
		must(t, os.WriteFile(outputOf(cmd), nil, 0o644))
		must(t, os.Chown(outputOf(cmd), owner, owner))
		var stat syscall.Stat_t
		must(t, syscall.Stat(finish(t, cmd).path, &stat))
		check(t, "the owner with caller "+caller, want, stat.Uid)
	}
}

func TestNoSamplesNeedsNoHardwareCounter(t *testing.T) {
	testenv.NeedRoot(t)
	r := run(t, "-s", "-n", "sh", "-c", "sleep 0; exit")
	check(t, "samples", 0, len(r.samples()))
	reads := len(all[*record.Read](r))
	check(t, "has counts", !lacksExitCounts(t, r.stderr, reads), reads > 0)
}
