//go:build linux

package meter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Missed says what a follower has missed.
type Missed string

func (m Missed) Error() string { return string(m) }

// The faults of follower.h.
const (
	faultRead = 1 << iota
	faultFull
	faultDepth
	faultMixed
)

// Follower divides a leader's counts among accounts. It is not safe for concurrent use.
type Follower struct {
	loaded
	switches bool     // it runs at context switches, so a CPU that went offline has nothing left to flush
	vital    []string // programs that must never be skipped
	mixed    bool
}

// Mixed reports whether, up to the last flush, an account was touched by a context switch that the kernel did not report.
func (f *Follower) Mixed() bool { return f.mixed }

// hook attaches a program to a tracepoint.
type hook struct{ program, tracepoint string }

func (s *Share) follow(o object) (*Follower, error) {
	o.borrowed = map[string]*ebpf.Map{"events": s.events}
	if s.latest != nil {
		o.borrowed["prev_readings"] = s.latest
	}
	countsSwitches := s.attr.Type == record.PMUSoftware && s.attr.Config == record.SoftwareContextSwitches
	if o.constants != nil && countsSwitches && s.attr.Flags&record.FlagExcludeKernel == 0 {
		o.constants["switch_weight"] = 1
	}
	collection, err := o.load()
	if err != nil {
		return nil, err
	}
	return &Follower{loaded: loaded{collection: collection}}, nil
}

func (f *Follower) attach(hooks ...hook) error {
	f.switches = true
	for _, h := range hooks {
		l, err := attach(h.tracepoint, f.collection.Programs[h.program])
		if err != nil {
			return err
		}
		f.links = append(f.links, l)
	}
	return nil
}

// orClose returns the follower, or closes it if setting it up has failed.
func (f *Follower) orClose(err error) (*Follower, error) {
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// FollowCPUs credits everything to account 0.
func (s *Share) FollowCPUs() (*Follower, error) { return s.follow(object{name: "cpus"}) }

// FollowCgroups credits each cgroup, given by a distinct id, to the account at its index.
func (s *Share) FollowCgroups(ids []uint64) (*Follower, error) { return s.followCgroups(ids, len(ids)) }

func (s *Share) followCgroups(ids []uint64, room int) (*Follower, error) {
	f, err := s.follow(object{
		name:      "cgroups",
		constants: map[string]uint64{},
		sizes:     map[string]int{"accounts": room, "followed": room},
	})
	if err != nil {
		return nil, err
	}
	for account, id := range ids {
		if err := f.collection.Maps["followed"].Put(id, uint32(account)); err != nil {
			return f.orClose(Explain("follow a cgroup", err))
		}
	}
	if err := f.attach(hook{"leave", "sched_switch"}, hook{"move", "cgroup_attach_task"}); err != nil {
		return f.orClose(err)
	}
	// Where a CPU answers a call from another: since Linux 6.5, on older amd64, on older arm64.
	for _, hooks := range [][]hook{
		{{"move", "csd_function_entry"}},
		{{"move", "call_function_single_entry"}, {"move", "call_function_entry"}},
		{{"move", "ipi_entry"}},
	} {
		if err = f.attach(hooks...); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return f.orClose(err)
}

// CheckCgroup makes sure that the kernel interrupts a running task when it moves it
// into the open cgroup. It does so just where it can open plain events on the cgroup.
func CheckCgroup(cgroup *os.File, cpu int) error {
	dummy := record.Attr{Type: record.PMUSoftware, Config: record.SoftwareDummy, Flags: record.FlagDisabled}
	fd, err := sys.Kernel{}.OpenEvent(dummy, int(cgroup.Fd()), cpu, -1, unix.PERF_FLAG_PID_CGROUP)
	if err != nil {
		return Explain("use the perf_event controller of "+cgroup.Name(), err)
	}
	return unix.Close(fd)
}

// Flush brings the accounts up to date with what is running on cpus now.
func (f *Follower) Flush(cpus []int) error {
	flush := f.collection.Programs["flush"]
	for _, cpu := range cpus {
		faults, err := flush.Run(&ebpf.RunOptions{CPU: uint32(cpu), Flags: unix.BPF_F_TEST_RUN_ON_CPU})
		switch {
		case errors.Is(err, unix.ENXIO) && f.switches:
		case errors.Is(err, unix.ENXIO):
			return Missed(fmt.Sprintf("CPU %d is offline", cpu))
		case err != nil:
			return Explain(fmt.Sprintf("run a BPF program on CPU %d", cpu), err)
		case faults&faultRead != 0:
			return Missed("the shared counter is not running on every CPU, as after one has come online")
		case faults&faultFull != 0:
			return Missed(fmt.Sprintf("more than %d tasks were alive at once", f.collection.Maps["tasks"].MaxEntries()))
		case faults&faultDepth != 0:
			return Missed("a task ran in a cgroup more than 64 levels deep")
		case faults&faultMixed != 0:
			f.mixed = true
		}
	}
	for _, program := range f.vital {
		if n, err := f.skipped(program); err != nil {
			return err
		} else if n > 0 {
			return Missed(fmt.Sprintf("the kernel did not report %d forks or execs", n))
		}
	}
	return nil
}
