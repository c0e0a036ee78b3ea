//go:build linux

package bpf_test

import (
	"errors"
	"testing"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
)

func TestRoster(t *testing.T) {
	needSharing(t)
	steady, first, second := testenv.NewCgroup(t), testenv.NewCgroup(t), testenv.NewCgroup(t)
	inSteady, inFirst := startPuppet(t, steady.Enter(t, faulterCommand(t))), startPuppet(t, first.Enter(t, faulterCommand(t)))
	roster, err := bpf.OpenRoster(faultsSpec, 2, bpf.SharedOptions{})
	noError(t, err)
	closeAfter(t, roster)
	noError(t, roster.Add(steady.Name))
	if roster.Add(steady.Path) == nil {
		t.Error("a cgroup was added twice")
	}
	noError(t, roster.Add(first.Name))
	if roster.Add(second.Name) == nil {
		t.Error("a full roster took another cgroup")
	}
	inSteady.do("fault", 2000)
	inFirst.do("fault", 1000)
	noError(t, errors.Join(roster.Remove(first.Name), roster.Add(second.Name)))
	inSteady.do("fault", 3000)
	inFirst.do("fault", 1000)
	counts, err := roster.Read()
	noError(t, err)
	wantNear(t, "the cgroup that stayed", counts[steady.Name].Value, 5000, ownFaults)
	if idle, found := counts[second.Name]; !found || idle.Value != 0 || idle.Enabled != 0 || len(counts) != 2 {
		t.Errorf("want an empty cgroup in place of the one that left, got %+v", counts)
	}
	noError(t, roster.Close())
	if _, err := roster.Read(); !errors.Is(err, perf.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
