package counting

import (
	"cmp"
	"errors"
	"time"

	"github.com/sideband-perf/sideband/perf"
)

// followsTasks reports whether the count comes from events that the kernel keeps on the target's tasks.
func (e Event) followsTasks() bool {
	return (e.Source == SourcePlain || e.raw != nil) && e.Err == nil && !e.Spec.CPUOnly
}

// Detach notes that the kernel will take the events off the target, and reports whether that costs any count.
func (s *Set) Detach(reason string) (affected bool) {
	for _, l := range s.lines {
		if l.followsTasks() {
			l.Err = errors.New(reason)
			affected = true
		}
	}
	return affected
}

// Followed returns the CPU time for which the target's tasks had events on them, if any count tells.
func (s Snapshot) Followed() (followed time.Duration, known bool) {
	for _, c := range s.Counts {
		if c.followsTasks() && len(c.Readings) > 0 && c.Readings[0].CPU == perf.Any {
			followed = max(followed, time.Duration(perf.Total(c.Readings).Enabled))
			known = true
		}
	}
	return followed, known
}

// MarkPlain makes lower bounds of the counts that follow tasks.
func (s Snapshot) MarkPlain(reason string) {
	for i := range s.Counts {
		if c := &s.Counts[i]; c.followsTasks() {
			c.AtLeast = cmp.Or(c.AtLeast, reason)
		}
	}
}
