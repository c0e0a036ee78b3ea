//go:build linux && peer

package bpf_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
)

// peer returns a perf that was built with BPF skeletons.
func peer() string { return cmp.Or(os.Getenv("SIDEBAND_TEST_PERF"), "perf") }

// startPeer runs a faulter under the peer. finish ends both and returns perf's count.
func startPeer(t *testing.T) (p *puppet, finish func() uint64) {
	t.Helper()
	report := t.TempDir() + "/report"
	p = startPuppet(t, exec.Command(peer(), "stat", "--bpf-counters", "-e", "page-faults", "-x,", "-o", report, "--", faulterCommand(t).Path))
	return p, func() uint64 {
		p.stop()
		text, err := os.ReadFile(report)
		noError(t, err)
		text = bytes.TrimSpace(text)
		field, _, _ := strings.Cut(string(text[bytes.LastIndexByte(text, '\n')+1:]), ",")
		count, err := strconv.ParseUint(field, 10, 64)
		noError(t, err)
		return count
	}
}

// checkBoth has both tools count, with sideband flushing all the while, and then one after the other has left.
func checkBoth(t *testing.T, shared perf.Counter, ours, theirs *puppet, finish func() uint64, peerLeavesFirst bool) {
	t.Helper()
	leaderMaps(t) // there is just one
	noError(t, shared.Enable())
	ours.do("fault", 3000)
	theirs.do("straddle", 4000)
	for range 10 {
		countOf(t, shared)
	}
	theirs.do()
	if peerLeavesFirst {
		wantNear(t, "perf's count", finish(), 8300, ownFaults)
	}
	ours.do("fault", 3000)
	count := countOf(t, shared)
	wantNear(t, "sideband's count", count.Value, 6000, ownFaults)
	noError(t, shared.Close())
	if !peerLeavesFirst {
		theirs.do("fault", 4000)
		wantNear(t, "perf's count", finish(), 12300, ownFaults)
	}
}

func TestPeerJoinsOurLeader(t *testing.T) {
	testenv.NeedFentry(t)
	needSharing(t)
	ours := startPuppet(t, faulterCommand(t))
	shared := sharedCounter(t, processTarget(t, ours.pid()), faultsSpec, bpf.SharedOptions{})
	theirs, finish := startPeer(t)
	checkBoth(t, shared, ours, theirs, finish, false)
}

func TestPeerLeadsForUs(t *testing.T) {
	testenv.NeedFentry(t)
	needSharing(t)
	ours := startPuppet(t, faulterCommand(t))
	theirs, finish := startPeer(t)
	shared := sharedCounter(t, processTarget(t, ours.pid()), faultsSpec, bpf.SharedOptions{})
	checkBoth(t, shared, ours, theirs, finish, true)
}

// perf's parser gives a tracepoint a period and sample fields, which are part of its key.
func TestPeerSharesATracepoint(t *testing.T) {
	testenv.NeedFentry(t)
	needSharing(t)
	const event = "syscalls:sys_enter_getppid"
	specs, err := pmu.System().Parse(event)
	noError(t, err)
	sharedCounter(t, perf.Target{}, specs[0], bpf.SharedOptions{})
	startPuppet(t, exec.Command(peer(), "stat", "--bpf-counters", "-e", event, "-o", os.DevNull, "--", faulterCommand(t).Path))
	leaderMaps(t) // there is just one
}
