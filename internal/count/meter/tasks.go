//go:build linux

package meter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
)

const (
	initialPIDNamespace = 0xeffffffc // its inode number, which the kernel fixes
	lateThreads         = 1024       // how many may be started while the first are being named
	defaultMaxTasks     = 16384
)

// A seed is a thread to follow that the programs have not met yet. It is struct task in tasks.h.
type seed struct {
	Account uint32
	Waiting bool
	_       [3]byte
}

// Tasks says which tasks to follow.
type Tasks struct {
	Threads []int // each has the account at its index, which its descendants use too
	Inherit bool
	OnExec  bool
	Limit   int // of tasks alive at once

	// Again, if set, lists the threads once more, each with an account.
	Again func() map[int]int
}

// Inheriting returns the tasks with all that they start, of which most may be alive at once, or a default for 0.
// The threads are those of the processes, if any are given.
func (t Tasks) Inheriting(pids []int, most int) Tasks {
	t.Inherit = true
	t.Limit += cmp.Or(max(0, most), defaultMaxTasks)
	if len(pids) == 0 {
		return t
	}
	// Who started a thread that was not listed is unknown: it counts towards its process's first.
	t.Again = func() map[int]int {
		accounts := map[int]int{}
		for _, pid := range pids {
			now, _ := perf.ProcessThreads(pid) // a process that is gone has none
			for _, tid := range now.Slice() {
				accounts[tid] = max(0, slices.Index(t.Threads, pid))
			}
		}
		return accounts
	}
	return t
}

// object sets up a compiled file that includes tasks.h.
func (t Tasks) object(name string) (object, error) {
	device, inode, err := pidNamespace(t.Threads)
	if err != nil {
		return object{}, err
	}
	count := len(t.Threads)
	o := object{
		name: name,
		// Once the last of a known number of seeds is claimed, the programs stop looking for more.
		constants: map[string]uint64{"seed_count": uint64(count), "namespace_device": device, "namespace_inode": inode},
		sizes:     map[string]int{"accounts": count, "seeds": count, "tasks": t.Limit},
	}
	if t.Inherit {
		o.constants["inherit"] = 1
	}
	if t.Again != nil {
		o.constants["seed_count"] = math.MaxUint32
		o.sizes["seeds"] += lateThreads
	}
	if !t.OnExec {
		o.unused = []string{"begin"}
	}
	return o, nil
}

// vital returns the programs that must never be skipped.
func (t Tasks) vital() (programs []string) {
	if t.Inherit {
		programs = append(programs, "birth")
	}
	if t.OnExec {
		programs = append(programs, "begin")
	}
	return programs
}

// FollowTasks follows threads. It returns an error that wraps ESRCH if all of them are gone.
func (s *Share) FollowTasks(tasks Tasks) (*Follower, error) {
	o, err := tasks.object("tasks")
	if err != nil {
		return nil, err
	}
	f, err := s.follow(o)
	if err != nil {
		return nil, err
	}
	f.vital = tasks.vital()
	hooks := []hook{{"end", "sched_process_exit"}, {"birth", "task_newtask"}, {"leave", "sched_switch"}}
	if tasks.OnExec {
		hooks = append(hooks, hook{"begin", "task_rename"})
	}
	if err := f.attach(hooks...); err != nil {
		return f.orClose(err)
	}
	return f.orClose(f.addSeeds(tasks))
}

// addSeeds tells the programs of the first threads, and then of those that they started meanwhile.
func (f *Follower) addSeeds(tasks Tasks) error {
	added := map[int]bool{}
	alive := false
	for account, tid := range tasks.Threads {
		ok, err := f.addSeed(tid, seed{Account: uint32(account), Waiting: tasks.OnExec})
		if err != nil {
			return err
		}
		added[tid] = true
		alive = alive || ok
	}
	if !alive {
		return fmt.Errorf("thread %d: %w", tasks.Threads[0], unix.ESRCH)
	}
	// The programs see what an added thread starts, so each round has a shorter gap to cover.
	const rounds = 3
	for round := 0; tasks.Again != nil && round < rounds; round++ {
		before := len(added)
		for tid, account := range tasks.Again() {
			if added[tid] {
				continue
			}
			if _, err := f.addSeed(tid, seed{Account: uint32(account), Waiting: tasks.OnExec}); err != nil {
				return err
			}
			added[tid] = true
		}
		if len(added) == before {
			break
		}
	}
	return nil
}

// addSeed reports whether the thread is alive. The exit hook removes the seed of a thread that
// ends from now on; that of one which has ended is removed here, before its id can be reused.
func (f *Follower) addSeed(tid int, s seed) (bool, error) {
	seeds := f.collection.Maps["seeds"]
	if err := seeds.Put(uint32(tid), s); err != nil {
		return false, Explain("follow a thread", err)
	}
	if running(tid) {
		return true, nil
	}
	_ = seeds.Delete(uint32(tid)) // a hook may have been first
	return false, nil
}

func running(tid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", tid))
	state := stat[bytes.LastIndexByte(stat, ')')+1:]
	return err == nil && !bytes.HasPrefix(state, []byte(" Z")) && !bytes.HasPrefix(state, []byte(" X"))
}

// pidNamespace identifies the namespace in which the threads have their ids, or returns
// zeros for the initial one. Elsewhere, BPF gives a task's id only in its own namespace.
func pidNamespace(threads []int) (device, inode uint64, err error) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return 0, 0, errors.New("/proc is not that of this pid namespace")
	}
	var own unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &own); errors.Is(err, unix.ENOENT) || own.Ino == initialPIDNamespace {
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, Explain("identify the pid namespace", err)
	}
	for _, tid := range threads {
		var theirs unix.Stat_t
		err := unix.Stat(fmt.Sprintf("/proc/%d/ns/pid", tid), &theirs)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return 0, 0, Explain(fmt.Sprintf("identify the pid namespace of thread %d", tid), err)
		}
		if err == nil && theirs.Ino != own.Ino {
			return 0, 0, fmt.Errorf("thread %d is in a nested pid namespace, "+
				"which BPF can see only from the initial one", tid)
		}
	}
	const kernelMinorBits = 20
	return uint64(unix.Major(own.Dev))<<kernelMinorBits | uint64(unix.Minor(own.Dev)), own.Ino, nil
}
