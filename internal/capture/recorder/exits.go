package recorder

import (
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/record"
)

// exitCounts finds out whether the kernel writes a thread's counts as it exits. Many
// versions take the flag that asks for them, and then write none.
type exitCounts struct {
	wanted, seen bool
	// A thread's counts are due once it has both started and exited. The two may come in either order, from different rings.
	halves map[int32]record.Type
	due    bool
}

// noteThread takes any record of the metadata.
func (r *Recorder) noteThread(raw record.Raw) {
	c := &r.exits
	if !c.wanted || c.seen || c.due || raw.Type != record.TypeFork && raw.Type != record.TypeExit {
		return
	}
	rec, _ := r.layout.Decode(raw) // nil if it is damaged, which its reader will say
	_, tid := replay.Subject(rec)
	if c.halves == nil {
		c.halves = map[int32]record.Type{}
	}
	other, known := c.halves[tid]
	c.due = known && other != raw.Type
	c.halves[tid] = raw.Type
}

func (r *Recorder) announceExitCounts() error {
	if r.exits.due && !r.exits.seen {
		r.notice("this kernel gave no counts for the threads that exited, so report -T has none.\n" +
			"For the threads of a running process: sideband stat --per-thread -p PID")
	}
	return nil
}
