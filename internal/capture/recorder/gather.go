package recorder

import (
	"time"

	"github.com/sideband-perf/sideband/perf"
)

// The recorder must soon see a dump that stops at an unused page, to have [stackPages] cure it. But the end of a
// round wakes every goroutine on the way to the file, which costs more than a few samples do. So most
// wake-ups only move the samples to the backlog, and look at where their dumps end.
const (
	// A round ends when it has lasted this long, or is this large.
	gatherTime  = 250 * time.Millisecond
	gatherBytes = 2 << 20

	// doubtPause comes before the round that lets the engine see a dump which may have been cut.
	doubtPause = time.Millisecond

	// wakeInterval is how often a busy ring wakes the recorder.
	wakeInterval = 32 * time.Millisecond
	minLookPause = 4 * time.Millisecond
)

// wait returns how long to wait for the rings. Stacks reach new pages mostly when a program is young,
// or has just done so. After such an alert the recorder looks often, and then less and less.
func (s *schedule) wait(now time.Time) time.Duration {
	wait := max(0, s.due.Sub(now))
	if pause := max(minLookPause, now.Sub(s.alerted)/8); pause < wakeInterval {
		return min(wait, pause)
	}
	return wait
}

// mayDoubt limits doubts to a burst, and then one in each wakeInterval. A thread that switches
// between fibers raises one with almost every sample.
func (s *schedule) mayDoubt(now time.Time) bool {
	const burst = 16
	return s.doubtsPaid.Sub(now) < burst*wakeInterval
}

// doubt follows a round that held a dump which may have been cut.
func (s *schedule) doubt(now time.Time) {
	if !s.mayDoubt(now) {
		return
	}
	s.doubtsPaid = now.Add(max(0, s.doubtsPaid.Sub(now)) + wakeInterval)
	s.alerted = now
	s.hurry(now.Add(doubtPause))
}

// gather reports whether it has dealt with a wake-up. If not, a round is to end.
func (r *Recorder) gather(s *schedule, cause perf.PollResult, now time.Time) (bool, error) {
	if !r.unwindsSamples() || r.mixed || r.watchesMemory() || cause.Woken || !now.Before(s.due) {
		return false, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.drainAllSamples(); err != nil {
		return false, err
	}
	u := r.unwinding
	if u.trimmer.doubt && s.mayDoubt(now) || u.added >= gatherBytes || u.added > 0 && now.Sub(s.last) >= gatherTime {
		return false, nil
	}
	return true, r.drainPython()
}

// followUp plans what comes after a round.
func (r *Recorder) followUp(s *schedule, cause perf.PollResult, now time.Time) {
	if !r.unwindsSamples() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.unwinding.trimmer
	if cause.Woken && !r.mixed { // A new task or mapping wakes the recorder.
		s.alerted = now
	}
	if t.doubt {
		s.doubt(now)
	}
	t.doubt = false
}
