//go:build linux

package bpf_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

func startSharer(t *testing.T) *puppet {
	return startPuppet(t, exec.Command(testenv.Program(t, "internal/test/prog/sharer"), faulterCommand(t).Path))
}

// leaderMaps returns the maps of the registry's only leader, one of which holds its events.
func leaderMaps(t *testing.T) []ebpf.MapID {
	t.Helper()
	links := registeredLinks(t)
	if len(links) != 1 {
		t.Fatalf("the leaders are %v, want one", links)
	}
	for id := range links {
		leader, err := link.NewFromID(link.ID(id))
		noError(t, err)
		defer leader.Close()
		attached, err := leader.Info()
		noError(t, err)
		program, err := ebpf.NewProgramFromID(attached.Program)
		noError(t, err)
		defer program.Close()
		info, err := program.Info()
		noError(t, err)
		ids, _ := info.MapIDs()
		return ids
	}
	return nil
}

func waitUntilFreed(t *testing.T, ids []ebpf.MapID) {
	t.Helper()
	for _, id := range ids {
		testenv.Eventually(t, "the leader's maps to be freed", func() bool {
			next, err := ebpf.MapGetNextID(id - 1)
			return errors.Is(err, fs.ErrNotExist) || err == nil && next != id
		})
	}
}

func TestSharedSurvivesItsCreator(t *testing.T) {
	needSharing(t)
	creator, p := startSharer(t), startPuppet(t, faulterCommand(t))
	before := kernelObjects(t)
	shared := sharedCounter(t, processTarget(t, p.pid()), faultsSpec, bpf.SharedOptions{})
	maps := leaderMaps(t)
	whileEnabled(t, func() {
		p.do("fault", 2000)
		noError(t, creator.cmd.Process.Kill())
		creator.stop()
		p.do("fault", 2000)
	}, shared)
	wantNear(t, "faults", countOf(t, shared).Value, 4000, ownFaults)

	noError(t, shared.Close())
	waitUntilFreed(t, maps)
	if _, err := os.Stat(registryPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the registry is left after its last user: %v", err)
	}
	if after := kernelObjects(t); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestSharedAfterAllAreKilled(t *testing.T) {
	needSharing(t)
	user := startSharer(t)
	maps := leaderMaps(t)
	noError(t, user.cmd.Process.Kill())
	user.stop()
	waitUntilFreed(t, maps)
	sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{})
	leaderMaps(t) // the dead entry is gone
}

func TestSharedManyAtOnce(t *testing.T) {
	testenv.NeedHost(t)
	needSharing(t)
	var users []*exec.Cmd
	for range 8 {
		cmd := exec.Command(testenv.Program(t, "internal/test/prog/sharer"), faulterCommand(t).Path, "fault", "2000")
		cmd.Stdout, cmd.Stderr = new(bytes.Buffer), os.Stderr
		users = append(users, cmd)
	}
	for _, cmd := range users {
		noError(t, cmd.Start())
	}
	for _, cmd := range users {
		if err, out := cmd.Wait(), cmd.Stdout.(*bytes.Buffer).String(); err != nil || len(out) != len("2000\n") || out[0] != '2' {
			t.Errorf("got %q, %v; want a little over 2000", out, err)
		}
	}
}

func TestSharedInPerfsRegistry(t *testing.T) {
	for _, keySize := range []uint32{120, 128, 136, 144} {
		t.Run("", func(t *testing.T) {
			needSharing(t)
			sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{Registry: "/sys/fs/bpf/other"}) // Linux 5.10 needs its limit lifted
			table := pinRegistry(t, keySize)
			for i := range 16 {
				noError(t, table.Put(bytes.Repeat([]byte{byte(i + 1)}, int(keySize)), [2]uint32{1<<32 - 1, 1<<32 - 1}))
			}
			shared := sharedCounter(t, perf.Target{}, faultsSpec, bpf.SharedOptions{})
			leaderMaps(t)
			// What perf 6.12's parser makes of page-faults: type, size, config and exclude_guest.
			key := make([]byte, keySize)
			key[0], key[4], key[8], key[42] = 1, byte(keySize), 2, 0x10
			noError(t, table.Lookup(key, new([2]uint32)))
			noError(t, shared.Close())
			if left := registeredLinks(t); len(left) > 0 {
				t.Errorf("entries are left: %v", left)
			}
		})
	}
}

func TestSharedRegistrySuitsTheKernelsPerf(t *testing.T) {
	needSharing(t)
	sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{})
	table, err := ebpf.LoadPinnedMap(registryPath, nil)
	noError(t, err)
	defer table.Close()
	kernel, err := btf.LoadKernelSpec()
	noError(t, err)
	var attr *btf.Struct
	noError(t, kernel.TypeByName("perf_event_attr", &attr))
	if want := max(136, attr.Size); table.KeySize() != want {
		t.Errorf("the key has %d bytes, want %d", table.KeySize(), want)
	}
}

// Only Linux 5.10 has the limit lifted.
func TestSharedPutsTheMemoryLimitBack(t *testing.T) {
	testenv.NeedGuest(t)
	needSharing(t)
	var before, after unix.Rlimit
	small := unix.Rlimit{Cur: 4096, Max: 4096}
	noError(t, unix.Prlimit(0, unix.RLIMIT_MEMLOCK, &small, &before))
	first := sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{})
	second := sharedCounter(t, perf.Target{}, faultsSpec, bpf.SharedOptions{})
	noError(t, errors.Join(first.Close(), second.Enable(), second.Close()))
	noError(t, unix.Prlimit(0, unix.RLIMIT_MEMLOCK, &before, &after))
	if after != small {
		t.Errorf("the limit is left at %+v", after)
	}
}

func TestSharedLeavesRoomForPerf(t *testing.T) {
	needSharing(t)
	sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{Registry: "/sys/fs/bpf/other"})
	table := pinRegistry(t, 136)
	var err error
	for i := uint64(0); err == nil && i < 16; i++ {
		spec := faultsSpec
		spec.Attr.Config1 = i // ignored, but for the key
		var counter *bpf.Shared
		if counter, err = bpf.OpenShared(perf.Target{}, spec, bpf.SharedOptions{}); err == nil {
			closeAfter(t, counter)
		}
	}
	wantUnavailable(t, err, "is full")
	noError(t, table.Put(make([]byte, 136), [2]uint32{}))
	sharedCounter(t, perf.Target{}, faultsSpec, bpf.SharedOptions{}) // joining takes no entry
}

func TestSharedRefusals(t *testing.T) {
	needSharing(t)
	sharedCounter(t, perf.Target{}, clockSpec, bpf.SharedOptions{})
	array, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	noError(t, err)
	noError(t, errors.Join(array.Pin("/sys/fs/bpf/array"), array.Close()))
	before, self := kernelObjects(t), processTarget(t, os.Getpid())
	for _, c := range []struct {
		reason, registry string
		spec             record.Spec
	}{
		{"group", "", record.Spec{Attr: faultsSpec.Attr, Member: true}},
		{"filter", "", record.Spec{Attr: faultsSpec.Attr, Filter: "pid == 1"}},
		{"not a kernel event", "", record.Spec{Tool: record.ToolDuration}},
		{"single CPU", "", record.Spec{Attr: faultsSpec.Attr, CPUOnly: true}},
		{"only some CPUs", "", record.Spec{Attr: faultsSpec.Attr, CPUs: []int{4000}}},
		{"breakpoint", "", record.Spec{Attr: record.Attr{Type: record.PMUBreakpoint}}},
		{"scheduler", "", record.Spec{Name: "sched:sched_wakeup", Attr: record.Attr{Type: record.PMUTracepoint}}},
		{"does not support", "", softwareSpec("none", 999)},
		{"name a file in /sys/fs/bpf", t.TempDir() + "/map", faultsSpec},
		{"has a dot", "/sys/fs/bpf/attr.map", faultsSpec},
		{"is a folder", "/sys/fs/bpf/", faultsSpec},
		{"not a map of perf attrs", "/sys/fs/bpf/array", faultsSpec},
	} {
		_, err := bpf.OpenShared(self, c.spec, bpf.SharedOptions{Registry: c.registry})
		wantUnavailable(t, err, c.reason)
	}

	gone := startPuppet(t, faulterCommand(t))
	gone.stop()
	var refusal *bpf.UnavailableError
	for want, target := range map[error]perf.Target{syscall.ESRCH: {Threads: perf.NewThreads(gone.pid())}, fs.ErrNotExist: {Cgroup: "no-such-cgroup"}} {
		if _, err := bpf.OpenShared(target, faultsSpec, bpf.SharedOptions{}); !errors.Is(err, want) || errors.As(err, &refusal) {
			t.Errorf("got %v, want just %v", err, want)
		}
	}
	if after := kernelObjects(t); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestSharedWithoutPrivilege(t *testing.T) {
	testenv.Mounts(t)
	cmd := exec.Command(testenv.Program(t, "internal/test/prog/sharer"), faulterCommand(t).Path, "fault", "1")
	if r := testenv.Try(t, testenv.AsUser(t, cmd)); !strings.Contains(r.Stderr, "cannot count page-faults through BPF: no permission") {
		t.Errorf("got %+v", r)
	}
}

func TestSharedWithoutTheHelper(t *testing.T) {
	if testenv.Guest() != helperlessGuest {
		t.Skip("needs a kernel without bpf_perf_event_read_value")
	}
	testenv.Mounts(t)
	_, err := bpf.OpenShared(perf.Target{}, faultsSpec, bpf.SharedOptions{})
	wantUnavailable(t, err, "does not let BPF programs read counters")
	if _, err := os.Stat(registryPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the registry is left: %v", err)
	}
}
