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

func (t Threads) relist(calls sys.Calls) (Threads, error) {
	tids := slices.Clone(t.named)
	for _, pid := range t.processes {
		names, err := calls.ReadNames("/proc/" + strconv.Itoa(pid) + "/task")
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(names) == 0 {
			err = unix.ESRCH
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
	t.sorted = sortedSet(tids)
	return t, nil
}

// Len returns the number of threads.
func (t Threads) Len() int { return len(t.sorted) }

// Slice returns the thread ids in rising order.
func (t Threads) Slice() []int { return slices.Clone(t.sorted) }

// Has reports whether tid is in the set.
func (t Threads) Has(tid int) bool { return has(t.sorted, tid) }

// Processes returns the pids that were given to [ProcessThreads].
func (t Threads) Processes() []int { return slices.Clone(t.processes) }

// Union returns the threads that are in either set.
func (t Threads) Union(other Threads) Threads {
	return Threads{sortedSet(t.sorted, other.sorted), sortedSet(t.named, other.named), sortedSet(t.processes, other.processes)}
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
