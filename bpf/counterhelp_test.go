//go:build linux

package bpf_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const (
	registryPath = "/sys/fs/bpf/perf_attr_map"
	// helperlessGuest offers bpf_perf_event_read_value to no program.
	helperlessGuest = "6.12.122"
	// ownFaults allows for those that a Go program makes besides the ones it is asked for.
	ownFaults = 0.08
)

func softwareSpec(name string, config uint64) record.Spec {
	return record.Spec{Name: name, Attr: record.Attr{Type: record.PMUSoftware, Config: config}}
}

func hardwareSpec(name string, config uint64) record.Spec {
	return record.Spec{Name: name, Attr: record.Attr{Type: record.PMUHardware, Config: config}}
}

var (
	faultsSpec       = softwareSpec("page-faults", record.SoftwarePageFaults)
	clockSpec        = softwareSpec("cpu-clock", record.SoftwareCPUClock)
	cyclesSpec       = hardwareSpec("cycles", record.HardwareCycles)
	instructionsSpec = hardwareSpec("instructions", record.HardwareInstructions)
)

// needSharing gives the test's goroutine an empty registry of its own.
func needSharing(t testing.TB) {
	t.Helper()
	if testenv.Guest() == helperlessGuest {
		t.Skip("needs bpf_perf_event_read_value")
	}
	testenv.Mounts(t)
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closeAfter(t testing.TB, c io.Closer) {
	t.Cleanup(func() { noError(t, c.Close()) })
}

func sharedCounter(t testing.TB, target perf.Target, spec record.Spec, options bpf.SharedOptions) *bpf.Shared {
	t.Helper()
	counter, err := bpf.OpenShared(target, spec, options)
	noError(t, err)
	closeAfter(t, counter)
	return counter
}

func plainCounter(t testing.TB, target perf.Target, spec record.Spec, options perf.Options) perf.Counter {
	t.Helper()
	list, err := perf.Open(target, []record.Spec{spec}, options)
	noError(t, err)
	closeAfter(t, list)
	return list.Events()[0]
}

func countOf(t testing.TB, counter perf.Counter) perf.Count {
	t.Helper()
	count, err := counter.Read()
	noError(t, err)
	return count
}

// whileEnabled runs work with the counters enabled, the first of them the longest.
func whileEnabled(t testing.TB, work func(), counters ...perf.Counter) {
	t.Helper()
	if len(counters) == 0 {
		work()
		return
	}
	noError(t, counters[0].Enable())
	whileEnabled(t, work, counters[1:]...)
	noError(t, counters[0].Disable())
}

func wantNear(t testing.TB, what string, got, want uint64, tolerance float64) {
	t.Helper()
	if math.Abs(float64(got)-float64(want)) > tolerance*float64(want) {
		t.Errorf("%s: got %d, want within %g%% of %d", what, got, 100*tolerance, want)
	}
}

func wantUnavailable(t testing.TB, err error, reason string) {
	t.Helper()
	var refusal *bpf.UnavailableError
	if !errors.As(err, &refusal) || !strings.Contains(refusal.Reason, reason) || strings.Contains(refusal.Reason, "\n") {
		t.Errorf("got %v, want an UnavailableError of one line with %q", err, reason)
	}
}

// puppet is a test program that obeys lines.
type puppet struct {
	t        testing.TB
	cmd      *exec.Cmd
	in       io.WriteCloser
	out      *bufio.Scanner
	greeting string
}

func startPuppet(t testing.TB, cmd *exec.Cmd) *puppet {
	t.Helper()
	in, err := cmd.StdinPipe()
	noError(t, err)
	out, err := cmd.StdoutPipe()
	noError(t, err)
	cmd.Stderr = os.Stderr
	noError(t, cmd.Start())
	p := &puppet{t: t, cmd: cmd, in: in, out: bufio.NewScanner(out)}
	t.Cleanup(p.stop)
	p.greeting = p.line()
	return p
}

func (p *puppet) line() string {
	p.t.Helper()
	if !p.out.Scan() {
		p.t.Fatalf("%v ended early", p.cmd)
	}
	return p.out.Text()
}

func (p *puppet) do(words ...any) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.in, words...)
	noError(p.t, err)
	p.line()
}

func (p *puppet) pid() int { return p.cmd.Process.Pid }

func (p *puppet) stop() {
	_ = p.in.Close()
	_ = p.cmd.Wait() // some are killed
}

func faulterCommand(t testing.TB, args ...string) *exec.Cmd {
	return exec.Command(testenv.Program(t, "internal/test/prog/faulter"), args...)
}

func processTarget(t testing.TB, pid int) perf.Target {
	t.Helper()
	threads, err := perf.ProcessThreads(pid)
	noError(t, err)
	return perf.Target{Threads: threads}
}

func lastCPU(t testing.TB) int {
	online, err := perf.OnlineCPUs()
	noError(t, err)
	return online.Slice()[online.Len()-1]
}

// registeredLinks returns the distinct leaders in the registry.
func registeredLinks(t testing.TB) map[uint32]bool {
	t.Helper()
	table, err := ebpf.LoadPinnedMap(registryPath, nil)
	noError(t, err)
	defer table.Close()
	var key []byte
	var value [2]uint32
	links := map[uint32]bool{}
	for cursor := table.Iterate(); cursor.Next(&key, &value); {
		links[value[0]] = true
	}
	return links
}

// pinRegistry creates the registry as perf does.
func pinRegistry(t testing.TB, keySize uint32) *ebpf.Map {
	t.Helper()
	table, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: keySize, ValueSize: 8, MaxEntries: 16})
	noError(t, err)
	closeAfter(t, table)
	noError(t, table.Pin(registryPath))
	return table
}

// kernelObjects counts this process's descriptors of BPF objects and events.
func kernelObjects(t testing.TB) (n int) {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	noError(t, err)
	for _, entry := range entries {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); strings.Contains(target, "anon_inode:") && !strings.Contains(target, "[event") {
			n++
		}
	}
	return n
}
