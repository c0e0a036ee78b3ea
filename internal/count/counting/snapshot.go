package counting

import (
	"errors"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Count is what an event has counted, on each CPU and thread.
type Count struct {
	Event
	Readings []perf.Reading
	Missed   record.Loss // its ProbeMissed and RecursionMissed, which belong to no CPU or thread
}

// Snapshot is the counts of a set at one time, or over an interval.
type Snapshot struct {
	Counts []Count
	Span   time.Duration // for which the counters were enabled
	Usage  *result.Usage // of a command that has ended
}

// Read returns the counts since the set was opened.
func (s *Set) Read() (Snapshot, error) {
	snapshot := Snapshot{Span: s.span(), Counts: make([]Count, len(s.lines))}
	for i, l := range s.lines {
		c := Count{Event: l.Event}
		if c.Err == nil {
			c.Readings, c.Err = l.read(snapshot.Span)
			c.Inexact = l.inexact()
			if l.raw == nil {
				c.Missed = l.missed()
				c.AtLeast = c.Missed.Uncounted
			} else if c.Err == nil {
				c.AtLeast, c.Err = l.raw.fill(c.Readings)
			}
			// One count that cannot be vouched for does not spoil the others.
			if c.Err != nil && l.measure == nil && !errors.Is(c.Err, bpf.ErrInexact) {
				return Snapshot{}, c.Err
			}
		}
		snapshot.Counts[i] = c
	}
	return snapshot, s.markUnseenRuns(snapshot.Counts)
}

func (l *line) read(span time.Duration) ([]perf.Reading, error) {
	if l.measure != nil {
		value, err := l.measure()
		return []perf.Reading{wholeReading(value, span)}, err
	}
	var all []perf.Reading
	for _, counter := range l.counters {
		readings, err := counter.Readings()
		if err != nil {
			return nil, err
		}
		all = append(all, readings...)
	}
	return all, nil
}

// missed returns the hits that a tracepoint did not see. They are counted for the whole
// machine, so one target's counter tells all.
func (l *line) missed() (loss record.Loss) {
	if len(l.counters) > 0 && l.Spec.Attr.Type == record.PMUTracepoint {
		if event, ok := l.counters[0].(*perf.Event); ok {
			loss, _ = event.Loss() // unknown on failure
		}
	}
	return loss
}

// wholeReading returns a figure that belongs to no CPU or thread, and is never multiplexed.
func wholeReading(value uint64, span time.Duration) perf.Reading {
	count := perf.Count{Value: value, Enabled: uint64(span), Running: uint64(span)}
	return perf.Reading{CPU: perf.Any, Thread: perf.Any, Count: count}
}

// Since returns what was counted after an earlier snapshot of the same set, which may be the zero one.
func (s Snapshot) Since(earlier Snapshot) Snapshot {
	interval := Snapshot{Counts: slices.Clone(s.Counts), Span: s.Span - earlier.Span}
	for i, before := range earlier.Counts {
		c := &interval.Counts[i]
		if c.Err == nil {
			c.Err = before.Err // with no start, the interval is unknown
		}
		if c.Err != nil {
			continue
		}
		c.Missed.ProbeMissed = c.Missed.ProbeMissed.Sub(before.Missed.ProbeMissed)
		c.Missed.RecursionMissed = c.Missed.RecursionMissed.Sub(before.Missed.RecursionMissed)
		c.Readings = slices.Clone(c.Readings)
		for j := range min(len(c.Readings), len(before.Readings)) {
			reading := &c.Readings[j]
			level := reading.Value
			reading.Count = reading.Sub(before.Readings[j].Count)
			if c.Spec.Snapshot {
				reading.Value = level
			}
		}
	}
	return interval
}

var errNoUsage = errors.New("known only when the target is a command, once it has ended")

// WithTool fills in a count that the kernel does not make.
func (s Snapshot) WithTool(c Count) Count {
	value := s.Span
	switch {
	case c.Spec.Tool == record.ToolNone:
		return c
	case c.Spec.Tool == record.ToolDuration:
	case s.Usage == nil:
		c.Err = errNoUsage
	case c.Spec.Tool == record.ToolUserTime:
		value = s.Usage.User
	default:
		value = s.Usage.System
	}
	c.Readings = []perf.Reading{wholeReading(uint64(value), s.Span)}
	return c
}
