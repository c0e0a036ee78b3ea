// Package java puts the methods that a HotSpot JVM is running into the stacks that are being recorded.
package java

import (
	"path"
	"strings"
	"sync"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/record"
)

// Reader is a [runtimes.Reader].
type Reader struct {
	host *runtimes.Host

	mu        sync.Mutex
	processes map[int32]*process
}

// NewReader returns a reader, which does nothing until a process maps libjvm.
func NewReader(host *runtimes.Host) *Reader {
	return &Reader{host: host, processes: map[int32]*process{}}
}

// Note looks out for JVMs.
func (r *Reader) Note(rec record.Record) {
	m, ok := rec.(*record.Mmap)
	if !ok || m.Data || path.Base(strings.TrimSuffix(m.Path, " (deleted)")) != "libjvm.so" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.processes[m.PID]; old != nil {
		if old.maps(m) || m.Time != 0 && m.Time < old.time {
			return
		}
		r.drop(m.PID)
	}
	r.processes[m.PID] = newProcess(r.host, m)
	r.host.Watched.Add(1)
}

func (r *Reader) process(pid int32) *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.processes[pid]
}

// Stage returns the part that runs on one core.
func (r *Reader) Stage() stage.Runtime { return &walker{reader: r} }

// Forget lets go of JVMs that have ended.
func (r *Reader) Forget(gone machine.Gone) {
	if len(gone.Processes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ended := range gone.Processes {
		// A later process may have the same id.
		if p := r.processes[ended.PID]; p != nil && p.isOlder(gone.Time) {
			r.drop(ended.PID)
		}
	}
}

func (r *Reader) drop(pid int32) {
	r.processes[pid].close()
	delete(r.processes, pid)
	r.host.Watched.Add(-1)
}

// Close lets go of all JVMs.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for pid := range r.processes {
		r.drop(pid)
	}
	return nil
}
