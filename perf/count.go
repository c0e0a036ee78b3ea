package perf

import (
	"math"
	"math/bits"

	"github.com/sideband-perf/sideband/record"
)

// Counter is an event that can be counted. [*Event] is one, and so are the counters of package bpf.
type Counter interface {
	// Spec describes the event as it was opened, after any fallback.
	Spec() record.Spec
	Enable() error
	Disable() error
	// Read returns the total since the counter was opened: the [Total] of its readings.
	Read() (Count, error)
	// Readings returns the count of each CPU and thread, in the same order each time.
	Readings() ([]Reading, error)
	Close() error
}

// Count is what an event has counted.
type Count struct {
	Value   uint64 // as counted, before scaling
	Enabled uint64 // nanoseconds for which the event was enabled
	Running uint64 // the part of Enabled for which it had a counter

	Lost      uint64 // records that the kernel could not write
	LostKnown bool   // false if the kernel does not tell: Lost is then no answer
	UserOnly  bool   // the kernel's share was asked for, but refused

	// A sum keeps what scaling added to each of its parts, which the sums of the times cannot tell.
	isSum bool
	added uint64
}

// Reading is the count of one CPU and thread, either of which may be [Any].
type Reading struct {
	CPU, Thread int
	Count
}

// Total returns the sum of the readings.
func Total(readings []Reading) Count {
	if len(readings) == 0 {
		return Count{}
	}
	total := readings[0].Count
	for _, r := range readings[1:] {
		total = total.Add(r.Count)
	}
	return total
}

// Scaled estimates what the event would have counted had it run all the time that it
// was enabled. It reports false if the event never ran. It saturates, and never overflows.
func (c Count) Scaled() (uint64, bool) {
	if c.Running == 0 {
		return 0, false
	}
	return plus(c.Value, c.missed()), true
}

// missed estimates the events that happened while c had no counter.
func (c Count) missed() uint64 {
	switch {
	case c.isSum:
		return c.added
	case c.Running == 0 || c.Running >= c.Enabled:
		return 0
	}
	return scale(c.Value, c.Enabled-c.Running, c.Running)
}

// Add returns the sum of two counts. Each is scaled by its own times, as perf does.
func (c Count) Add(other Count) Count {
	if c == (Count{}) {
		return other
	}
	if other == (Count{}) {
		return c
	}
	return Count{
		Value: plus(c.Value, other.Value), Enabled: plus(c.Enabled, other.Enabled), Running: plus(c.Running, other.Running),
		Lost: plus(c.Lost, other.Lost), LostKnown: c.LostKnown && other.LostKnown, UserOnly: c.UserOnly || other.UserOnly,
		isSum: true, added: plus(c.missed(), other.missed()),
	}
}

// Sub returns what was counted since an earlier count, to be scaled by the times of
// that interval. To scale each CPU and thread on its own, subtract readings and add those.
func (c Count) Sub(earlier Count) Count {
	return Count{
		Value: minus(c.Value, earlier.Value), Enabled: minus(c.Enabled, earlier.Enabled), Running: minus(c.Running, earlier.Running),
		Lost: minus(c.Lost, earlier.Lost), LostKnown: c.LostKnown, UserOnly: c.UserOnly,
	}
}

func plus(a, b uint64) uint64  { return a + min(b, math.MaxUint64-a) }
func minus(a, b uint64) uint64 { return a - min(a, b) }

// scale returns value*times/per, or the largest number if that is more.
func scale(value, times, per uint64) uint64 {
	high, low := bits.Mul64(value, times)
	if high >= per {
		return math.MaxUint64
	}
	quotient, _ := bits.Div64(high, low, per)
	return quotient
}
