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
	"github.com/sideband-perf/sideband/internal/testenv"
	"github.com/sideband-perf/sideband/perf"
)

// startPeer runs a faulter under a perf that was built with BPF skeletons: the one that
// SIDEBAND_TEST_PERF names, or else the one on PATH. finish ends both and returns perf's count.
func startPeer(t *testing.T) (p *puppet, finish func() uint64) {
	t.Helper()
	report := t.TempDir() + "/report"
	path := cmp.Or(os.Getenv("SIDEBAND_TEST_PERF"), "perf")
	p = startPuppet(t, exec.Command(path, "stat", "--bpf-counters", "-e", "page-faults", "-x,", "-o", report, "--", faulterCommand(t).Path))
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
