// Package locks is the sink that sums the waits for the kernel's locks, and for futexes.
package locks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
)

// Waits sums some waits, in nanoseconds.
type Waits struct {
	Count           uint64
	Total, Min, Max uint64
}

func (w *Waits) merge(other Waits) {
	if w.Count == 0 || other.Min < w.Min {
		w.Min = other.Min
	}
	w.Max = max(w.Max, other.Max)
	w.Count += other.Count
	w.Total += other.Total
}

// Row is the waits of one thread, or at one place.
type Row struct {
	Waits
	// By thread, ID is its id. For a futex by its stack, it is the process.
	ID   int32
	Comm string

	Type    string   // of a kernel's lock
	Address uint64   // of a futex
	Callers []string // innermost first: one for a kernel's lock. Empty if there were no stacks
}

// Result has the rows of the kinds of lock that were recorded.
type Result struct {
	Kernel, Futexes       []Row
	HasKernel, HasFutexes bool
}

// Figure is a column, and a key to sort by.
type Figure string

// The figures, as perf names them.
const (
	Contended Figure = "contended"
	Total     Figure = "wait_total"
	Longest   Figure = "wait_max"
	Shortest  Figure = "wait_min"
	Mean      Figure = "avg_wait"
)

// ParseFigures reads a list of at least one figure.
func ParseFigures(list string) (figures []Figure, err error) {
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		figure := Figure(strings.TrimSpace(word))
		if !slices.Contains([]Figure{Contended, Total, Longest, Shortest, Mean}, figure) {
			return nil, fmt.Errorf("%q is none of contended, wait_total, wait_max, wait_min and avg_wait", figure)
		}
		figures = append(figures, figure)
	}
	return figures, nil
}

// Of returns the figure of some waits.
func (f Figure) Of(w Waits) uint64 {
	switch f {
	case Contended:
		return w.Count
	case Longest:
		return w.Max
	case Shortest:
		return w.Min
	case Mean:
		return w.Total / max(w.Count, 1)
	}
	return w.Total
}

// Sort puts the greatest rows first.
func (r *Result) Sort(by Figure) {
	for _, rows := range [][]Row{r.Kernel, r.Futexes} {
		sorting.Stable(rows, func(a, b Row) int { return cmp.Compare(by.Of(b.Waits), by.Of(a.Waits)) })
	}
}

// typeOf names a kernel's lock by the flags of contention_begin, as perf does.
func typeOf(flags uint64) string {
	const spin, read, write, realTime, perCPU, mutex = 1, 2, 4, 8, 16, 32
	switch flags {
	case 0:
		return "semaphore"
	case spin:
		return "spinlock"
	case spin | read:
		return "rwlock:R"
	case spin | write:
		return "rwlock:W"
	case read:
		return "rwsem:R"
	case write:
		return "rwsem:W"
	case realTime:
		return "rt-mutex"
	case realTime | read:
		return "rwlock-rt:R"
	case realTime | write:
		return "rwlock-rt:W"
	case perCPU | read:
		return "pcpu-sem:R"
	case perCPU | write:
		return "pcpu-sem:W"
	case mutex, mutex | spin:
		return "mutex"
	}
	return "unknown"
}

// takesLock reports whether a function of the kernel is part of taking any lock, and so tells nothing of which.
func takesLock(symbol string) bool {
	symbol = strings.TrimLeft(symbol, "_")
	return symbol == "down" || slices.ContainsFunc([]string{
		"perf_trace_contention", "traceiter_contention", "trace_contention",
		"raw_spin_", "raw_read_", "raw_write_", "do_raw_",
		"queued_", "native_queued_", "pv_queued_", "resilient_queued_",
		"mutex_lock", "ww_mutex_lock", "rt_mutex_", "rt_spin_lock", "rt_read_lock", "rt_write_lock", "rtlock_",
		"rwsem_", "rwbase_", "down_", "percpu_down_", "percpu_rwsem_",
	}, func(prefix string) bool { return strings.HasPrefix(symbol, prefix) })
}

// waitingOperations are FUTEX_WAIT, LOCK_PI, WAIT_BITSET, WAIT_REQUEUE_PI and LOCK_PI2.
func waitingOperations() []int64 { return []int64{0, 6, 9, 11, 13} }

// These flags may be added to an operation.
const futexPrivate, futexRealTime = 128, 256

// FutexFilter returns the filter of [FutexEnter] that keeps the calls that may wait.
func FutexFilter() string {
	var terms []string
	for _, op := range waitingOperations() {
		for _, flags := range []int64{0, futexPrivate, futexRealTime, futexPrivate | futexRealTime} {
			terms = append(terms, fmt.Sprint("op == ", op|flags))
		}
	}
	return strings.Join(terms, " || ")
}
