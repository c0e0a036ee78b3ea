package perf

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
)

// Threads is an immutable set of thread ids. The zero value is empty.
type Threads struct {
	sorted    []int
	named     []int // those that were given one by one, and so must exist
	processes []int // those whose threads are the rest

	choose func() []int // if set, it gives the processes anew at each listing
}

// NewThreads returns the set of the given threads.
func NewThreads(tids ...int) Threads {
	sorted := sortedSet(tids)
	return Threads{sorted: sorted, named: sorted}
}

// ProcessThreads returns the threads that the processes have now. The set remembers
// the processes, and [Open] lists their threads again as it attaches.
// It needs a pid, since a [Target] takes the empty set for every task.
func ProcessThreads(pids ...int) (Threads, error) {
	if len(pids) == 0 {
		return Threads{}, errors.New("no process to list the threads of")
	}
	return Threads{processes: sortedSet(pids)}.relist(sys.Kernel{})
}

// ChosenThreads is [ProcessThreads] for processes that come and go, such as a server's workers.
// [Open] calls choose again as it attaches, so that a process born meanwhile is counted once.
// One that has exited is left out. It is an error if none is left.
func ChosenThreads(choose func() (pids []int)) (Threads, error) {
	if choose == nil {
		return ProcessThreads()
	}
	return Threads{choose: choose}.relist(sys.Kernel{})
}

func (t Threads) relist(calls sys.Calls) (Threads, error) {
	if t.choose != nil {
		t.processes = t.Processes()
	}
	if len(t.processes) > 0 {
		if err := sys.CheckProc(); err != nil {
			return Threads{}, fmt.Errorf("cannot list the threads of process %d: %w", t.processes[0], err)
		}
	}
	tids := slices.Clone(t.named)
	for _, pid := range t.processes {
		names, err := calls.ReadNames("/proc/" + strconv.Itoa(pid) + "/task")
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(names) == 0 {
			err = unix.ESRCH
		}
		if t.choose != nil && errors.Is(err, unix.ESRCH) {
			continue
		}
		if err != nil {
			return Threads{}, fmt.Errorf("cannot list the threads of process %d: %w", pid, err)
		}
		for _, name := range names {
			if tid, err := strconv.Atoi(name); err == nil {
				tids = append(tids, tid)
			}
		}
	}
	if t.choose != nil && len(tids) == 0 { // The empty set would stand for every task.
		return Threads{}, fmt.Errorf("all the processes have exited: %w", unix.ESRCH)
	}
	t.sorted = sortedSet(tids)
	return t, nil
}

// Len returns the number of threads.
func (t Threads) Len() int { return len(t.sorted) }

// Slice returns the thread ids in rising order.
func (t Threads) Slice() []int { return slices.Clone(t.sorted) }

// Has reports whether tid is in the set.
func (t Threads) Has(tid int) bool { return has(t.sorted, tid) }

// Processes returns the pids that were given to [ProcessThreads], or that [ChosenThreads] would choose now.
func (t Threads) Processes() []int {
	if t.choose != nil {
		return sortedSet(t.choose())
	}
	return slices.Clone(t.processes)
}

// Union returns the threads that are in either set.
func (t Threads) Union(other Threads) Threads {
	union := Threads{
		sorted:    sortedSet(t.sorted, other.sorted),
		named:     sortedSet(t.named, other.named),
		processes: sortedSet(t.processes, other.processes),
	}
	if t.choose != nil || other.choose != nil {
		union.choose = func() []int { return slices.Concat(t.Processes(), other.Processes()) }
	}
	return union
}

func (t Threads) without(tid int) Threads {
	t.sorted = slices.DeleteFunc(t.Slice(), func(other int) bool { return other == tid })
	return t
}

// ThreadName returns a thread's name, which the kernel calls its comm.
func ThreadName(tid int) (string, error) {
	name, err := sys.Kernel{}.ReadFile("/proc/" + strconv.Itoa(tid) + "/comm")
	return strings.TrimSuffix(string(name), "\n"), err
}
