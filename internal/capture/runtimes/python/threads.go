package python

import (
	"io"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
)

// A threadState is where a thread has its state in one interpreter.
type threadState struct{ addr, id uint64 }

// threadList is the states of one process, newest first. All of a process's threads
// are looked at in a row, and to list them for each would take quadratic time.
type threadList struct {
	pid    int32
	read   time.Time
	newest []threadState // the first two of each interpreter, which change when a thread begins
	all    []threadState
}

const (
	listBudget = 8 << 20
	listLife   = 100 * time.Millisecond
)

// update lists a process's states, unless it has just done so and no thread has begun since.
func (list *threadList) update(pid int32, p *process, from io.ReaderAt) error {
	newest, err := p.threadStates(from, 2)
	if err == nil && pid == list.pid && time.Since(list.read) < listLife && slices.Equal(newest, list.newest) {
		return nil
	}
	all, err := p.threadStates(from, listBudget)
	if err != nil {
		*list = threadList{}
		return err
	}
	*list = threadList{pid, time.Now(), newest, all}
	return nil
}

// threadStates returns at most so many states of each interpreter.
func (p *process) threadStates(from io.ReaderAt, most int) (states []threadState, err error) {
	m, l := runtimes.NewMemory(from, listBudget), &p.Layout
	pointer := func(addr uint64, offset uint16) uint64 { return m.U64(addr + uint64(offset)) }
	for in := pointer(p.Runtime, l.Interpreters); in != 0; in = pointer(in, l.NextInterpreter) {
		limit := len(states) + most
		for state := pointer(in, l.Threads); state != 0 && len(states) < limit; state = pointer(state, l.NextThread) {
			states = append(states, threadState{state, pointer(state, l.ThreadID)})
		}
	}
	return states, m.Err()
}

// idOf returns the id of the thread with a stack pointer. That is an address just above its stack,
// unless it is the thread that the process began with, whose state is the oldest.
// A thread that runs no Python gets a neighbour's id, which only its native frames can tell.
func (list *threadList) idOf(sp uint64, first bool) (id uint64, doubtful bool) {
	const largestStack, smallestStack = 1 << 30, 32 << 10
	if first && len(list.all) > 0 {
		return list.all[len(list.all)-1].id, false
	}
	for _, state := range list.all {
		if state.id-sp < min(id-sp, largestStack) {
			id = state.id
		}
	}
	return id, id-sp > smallestStack
}
