//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Shared is one user's part of a counter that runs on every CPU for all its users.
// For threads and cgroups, its enabled time is the time that they spent on a CPU.
type Shared struct {
	spec   record.Spec
	source *sharedSource
	cpus   []int
	parts  []sharedPart
	// merged gives a thread one reading, not one for each CPU.
	merged bool
	tally  tally
}

var _ perf.Counter = (*Shared)(nil)

// sharedPart is an account of the follower, and the thread that it stands for.
type sharedPart struct{ account, thread int }

// sharedSource is a follower, which the counters of several cgroups can have in common.
type sharedSource struct {
	mu       sync.Mutex // guards the counters too
	share    *meter.Share
	follower *meter.Follower
	users    int
	inexact  error
}

// flush brings the accounts up to date, unless they have ever missed something.
func (s *sharedSource) flush(cpus []int) error {
	if s.inexact != nil {
		return s.inexact
	}
	err := s.follower.Flush(cpus)
	if missed, ok := errors.AsType[meter.Missed](err); ok {
		s.inexact = fmt.Errorf("%w: %w", ErrInexact, missed)
		return s.inexact
	}
	return err
}

func (s *sharedSource) close() error {
	err := s.follower.Close()
	s.share.Close()
	return err
}

// Spec returns the event.
func (s *Shared) Spec() record.Spec { return s.spec }

// Enable starts counting from this moment.
func (s *Shared) Enable() error { return s.set(true) }

// Disable stops counting at this moment.
func (s *Shared) Disable() error { return s.set(false) }

func (s *Shared) set(enable bool) error {
	s.source.mu.Lock()
	defer s.source.mu.Unlock()
	return s.tally.update(enable, s.totals)
}

// Read returns the total up to this moment, or an error that matches [ErrInexact].
func (s *Shared) Read() (perf.Count, error) { return totalOf(s.Readings()) }

// Readings returns a count for each of the target's threads and CPUs, thread by thread.
// A thread's count includes the tasks that it started.
func (s *Shared) Readings() ([]perf.Reading, error) {
	s.source.mu.Lock()
	defer s.source.mu.Unlock()
	if err := s.tally.update(s.tally.enabled, s.totals); err != nil {
		return nil, err
	}
	readings := make([]perf.Reading, len(s.tally.sum))
	for i, total := range s.tally.sum {
		count := perf.Count{Value: total.Value, Enabled: total.Enabled, Running: total.Running()}
		if s.merged {
			readings[i] = perf.Reading{CPU: perf.Any, Thread: s.parts[i].thread, Count: count}
		} else {
			readings[i] = perf.Reading{CPU: s.cpus[i%len(s.cpus)], Thread: s.parts[i/len(s.cpus)].thread, Count: count}
		}
	}
	return readings, nil
}

// Mixed reports whether the kernel has left out a context switch to or from what is counted, up to
// the last read. Some kernels do. The two time slices around it have then both gone to the later task.
func (s *Shared) Mixed() bool {
	s.source.mu.Lock()
	defer s.source.mu.Unlock()
	return s.source.follower.Mixed()
}

func (s *Shared) size() int {
	if s.merged {
		return len(s.parts)
	}
	return len(s.parts) * len(s.cpus)
}

// totals flushes, and returns a total for each reading.
func (s *Shared) totals() ([]meter.Total, error) {
	if err := s.source.flush(s.cpus); err != nil {
		return nil, err
	}
	totals := make([]meter.Total, 0, s.size())
	for _, part := range s.parts {
		byCPU, err := s.source.follower.Totals(part.account)
		if err != nil {
			return nil, err
		}
		if s.merged {
			totals = append(totals, meter.Sum(byCPU))
			continue
		}
		for _, cpu := range s.cpus {
			totals = append(totals, byCPU[cpu])
		}
	}
	return totals, nil
}

// Close ends this use of the counter, which stops with its last user. Later calls do nothing.
// Close several counters newest first: in any other order the kernel waits for RCU grace periods.
func (s *Shared) Close() error {
	s.source.mu.Lock()
	defer s.source.mu.Unlock()
	if s.tally.closed {
		return nil
	}
	s.tally.closed = true
	if s.source.users--; s.source.users > 0 {
		return nil
	}
	return s.source.close()
}
