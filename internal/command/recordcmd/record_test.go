package recordcmd

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

func TestCommand(t *testing.T) {
	r := run(t, "-g", "-F", "999", "--", "sh", "-c", load(t)+" -spin 50ms; exit")
	r.namesSpin(t)
	samples := r.samples()
	contains(t, r.stderr, fmt.Sprintf("perf.data (%d samples)", len(samples)))
	check(t, "times", [2]uint64{samples[0].Time, samples[len(samples)-1].Time}, [2]uint64{r.header.SampleTime.First, r.header.SampleTime.Last})
	check(t, "a call chain", true, slices.ContainsFunc(samples, func(s *record.Sample) bool { return len(s.Callchain) > 2 }))
	host, _ := os.Hostname()
	check(t, "host", host, r.header.Hostname)
	check(t, "CPUs", int(r.header.CPUsAvailable), len(r.header.Topology.CPUs))

	want, err := object.BuildID(load(t))
	must(t, err)
	check(t, "in the table", true, slices.ContainsFunc(r.header.BuildIDs, func(b record.BuildID) bool { return b.Path == load(t) && slices.Equal(b.ID, want) }))
	check(t, "in the mapping", true, slices.ContainsFunc(all[*record.Mmap](r), func(m *record.Mmap) bool { return slices.Equal(m.BuildID, want) }))
}

func TestWithoutBuildIDs(t *testing.T) {
	testenv.NeedHost(t)
	r := run(t, "-B", "-q", load(t))
	check(t, "messages", "", r.stderr)
	check(t, "the table", 0, len(r.header.BuildIDs))
	check(t, "in a mapping", false, slices.ContainsFunc(all[*record.Mmap](r), func(m *record.Mmap) bool { return len(m.BuildID) > 0 }))
}

func TestTracepointsAreExact(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedHost(t)
	work := []string{"sh", "-c", load(t) + " -calls 1000; exit"}
	for line, want := range map[string]int{"": 1000, "-z": 1000, "--filter who<3 --filter who>0": 200, "-i": 0, "-D 600000": 0} {
		r := run(t, slices.Concat([]string{"-e", calls}, strings.Fields(line), work)...)
		check(t, "samples with "+line, want, len(r.samples()))
		contains(t, string(r.header.TracingData), "name: sys_enter_getpriority")
	}
	// Each CPU counts its own period, and may be left with part of one.
	r := run(t, slices.Concat([]string{"-e", calls, "-c", "10"}, work)...)
	if n := len(r.samples()); n > 100 || n < 100-int(r.header.CPUsOnline) {
		t.Errorf("%d samples of 1000 hits with -c 10", n)
	}
}

func TestDelay(t *testing.T) {
	testenv.NeedHost(t)
	p := startRecording(t, "-D", "1", "-F", "999", "-e", "cpu-clock", "sh", "-c", "exec "+load(t)+" -wait -spin 300ms")
	p.line(t)
	p.work(t)
	p.recording(t).namesSpin(t)
}

func TestRunningProcessAndThread(t *testing.T) {
	for _, flag := range []string{"-p", "-t"} {
		target := start(t, exec.Command(load(t), "-wait", "-spin", "50ms"))
		worker := target.line(t)
		p := startRecording(t, "-F", "999", flag, map[string]string{"-p": target.pid(), "-t": worker}[flag])
		target.work(t)
		target.wait()
		r := p.recording(t) // it ends with its target
		check(t, "status", 0, p.ProcessState.ExitCode())
		r.namesSpin(t)
		for _, s := range r.samples() {
			if int(s.PID) != target.Process.Pid || flag == "-t" && strconv.Itoa(int(s.TID)) != worker {
				t.Fatalf("%s sampled %d/%d", flag, s.PID, s.TID)
			}
		}
	}
}

func TestWholeCPUs(t *testing.T) {
	testenv.NeedGuest(t)
	for _, line := range []string{"-a", "-C 1", "-a --all-cgroups --namespaces"} {
		target := start(t, exec.Command(load(t), "-wait", "-spin", "50ms"))
		worker, _ := strconv.Atoi(target.line(t))
		var one unix.CPUSet
		one.Set(1)
		must(t, unix.SchedSetaffinity(worker, &one))
		p := startRecording(t, append(strings.Fields(line), "-F", "499", "cat")...)
		target.work(t)
		r := p.recording(t)
		r.namesSpin(t)
		if line == "-C 1" {
			check(t, "other CPUs", false, slices.ContainsFunc(r.samples(), func(s *record.Sample) bool { return s.CPU != 1 }))
		}
		check(t, "the kernel's mapping", "[kernel.kallsyms]_", all[*record.Mmap](r)[0].Path[:18])
		check(t, "cgroups", strings.Contains(line, "--all-cgroups"), len(all[*record.Cgroup](r)) > 0)
		check(t, "namespaces", strings.Contains(line, "--namespaces"), len(all[*record.Namespaces](r)) > 0)
	}
}

func TestCgroup(t *testing.T) {
	testenv.NeedGuest(t) // it describes every process
	cgroup := testenv.NewCgroup(t)
	args := []string{"-wait", "-calls", "300"}
	inside, outside := start(t, cgroup.Enter(t, exec.Command(load(t), args...))), start(t, exec.Command(load(t), args...))
	inside.line(t)
	outside.line(t)
	p := startRecording(t, "-e", calls, "-G", cgroup.Name, "cat")
	inside.work(t)
	outside.work(t)
	samples := p.recording(t).samples()
	check(t, "samples", 300, len(samples))
	check(t, "of others", false, slices.ContainsFunc(samples, func(s *record.Sample) bool { return int(s.PID) != inside.Process.Pid }))
}

// whileStopped records a workload that does all its work while the recorder cannot run.
func whileStopped(t *testing.T, args ...string) *recording {
	t.Helper()
	p := startRecording(t, args...)
	p.line(t)
	must(t, p.Process.Signal(syscall.SIGSTOP))
	var stopped unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, p.Process.Pid, &stopped, unix.WSTOPPED, nil))
	p.work(t)
	must(t, p.Process.Signal(syscall.SIGCONT))
	return p.recording(t)
}

func anonymousMappings(r *recording) int {
	return len(slices.DeleteFunc(all[*record.Mmap](r), func(m *record.Mmap) bool { return m.Path != "//anon" }))
}

func TestFloodCostsNoMetadata(t *testing.T) {
	testenv.NeedRoot(t)
	for events, hits := range map[string]int{calls: 5000, "{" + calls + ",syscalls:sys_exit_getpriority}": 10000} {
		r := whileStopped(t, "-m", "1", "-e", events, load(t), "-wait", "-calls", "5000", "-maps", "100")
		lost := 0
		for _, total := range all[*record.LostSamples](r) {
			lost += int(total.Count)
		}
		check(t, "samples and lost", hits, len(r.samples())+lost)
		check(t, "mappings", 100, anonymousMappings(r))
		contains(t, r.stderr, fmt.Sprintf("; lost %d (", lost), "such as -m ")
	}
}

func TestLostMetadataIsCountedApart(t *testing.T) {
	testenv.NeedHost(t)
	r := whileStopped(t, "-e", "alignment-faults", "--no-bpf-event", "--all-user", load(t), "-wait", "-maps", "20000")
	lost := 0
	for _, l := range all[*record.Lost](r) {
		check(t, "the event", "dummy:u", r.events[l.Event].Name)
		lost += int(l.Count)
	}
	// The exits may find the ring still full.
	if missing := 20000 - anonymousMappings(r); missing == 0 || lost < missing || lost > missing+20 {
		t.Errorf("%d mappings are missing, and %d records are said to be lost", missing, lost)
	}
	check(t, "lost samples", 0, len(all[*record.LostSamples](r)))
	contains(t, r.stderr, fmt.Sprintf("lost %d records of mappings", lost))
}

func TestSwitchesAndDataMappings(t *testing.T) {
	r := run(t, "--switch-events", "-d", "-e", "page-faults:u", "-c", "1", "sleep", "0.01")
	check(t, "switches", true, len(all[*record.Switch](r)) > 0)
	check(t, "data mappings", true, slices.ContainsFunc(all[*record.Mmap](r), func(m *record.Mmap) bool { return m.Data }))
	check(t, "addresses", true, r.samples()[0].Addr != 0)
}

func TestOrdinaryUser(t *testing.T) {
	if level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid"); string(level) != "2\n" {
		t.Skip("needs kernel.perf_event_paranoid 2")
	}
	asUser := func(args ...string) *exec.Cmd {
		const limited = `ulimit -l 0; exec "$@"`
		return testenv.AsUser(t, exec.Command("sh", append([]string{"-c", limited, "sh", program(t, "cmd/sideband"), "record", "-o", "perf.data"}, args...)...))
	}
	r := finish(t, asUser("-g", "-F", "999", load(t), "-spin", "50ms"))
	r.namesSpin(t)
	contains(t, r.stderr, "user space only", "locked memory allows rings of only")
	check(t, "notices about BPF", 0, strings.Count(r.stderr, "BPF"))
	contains(t, r.header.BPFCapture.Unknown, "CAP_SYS_ADMIN")

	for line, fix := range map[string]string{"-m 64M": "perf_event_mlock_kb", "-p " + strconv.Itoa(os.Getpid()): "another user"} {
		cmd := asUser(append(strings.Fields(line), "true")...)
		before := files(t, cmd.Dir)
		result := testenv.Try(t, cmd)
		check(t, "status", 1, result.Status)
		contains(t, result.Stderr, fix)
		check(t, "files", before, files(t, cmd.Dir))
	}
}
