package runtimes

import (
	"sort"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Clock relates the times of samples to those at which a reader looks at a target. A program
// cannot read the kernel's default clock for samples, so the rounds that drain the rings give bounds.
type Clock struct {
	readable bool
	id       int32

	mu     sync.Mutex
	rounds []round // the oldest first
}

// A round stands for those in a row after which the latest sample was the same.
type round struct {
	latest    uint64
	firstEnd  time.Time
	lastStart time.Time
}

const maxRounds = 4096

// Set tells of the clock that an event's samples are timed by. It comes before any is taken.
func (c *Clock) Set(attr record.Attr) {
	c.readable = attr.Flags&record.FlagUseClockID != 0
	c.id = attr.ClockID
	c.Drained(time.Now(), 0)
}

// Drained tells that all rings have been drained since a time, and of the latest sample so far.
func (c *Clock) Drained(began time.Time, latest uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.rounds); n > 0 && c.rounds[n-1].latest == latest {
		c.rounds[n-1].lastStart = began
		return
	}
	if len(c.rounds) == maxRounds {
		c.rounds = append(c.rounds[:0], c.rounds[maxRounds/2:]...)
	}
	c.rounds = append(c.rounds, round{latest, time.Now(), began})
}

// Bounds returns times between which a sample was taken. The first is zero if nothing tells.
func (c *Clock) Bounds(sample uint64) (from, to time.Time) {
	now := time.Now()
	var reading unix.Timespec
	if c.readable && unix.ClockGettime(c.id, &reading) == nil {
		age := max(0, time.Duration(uint64(reading.Nano())-sample))
		return now.Add(-age), time.Now().Add(-age)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	to = now
	i := sort.Search(len(c.rounds), func(i int) bool { return c.rounds[i].latest >= sample })
	if i < len(c.rounds) {
		to = c.rounds[i].firstEnd
	}
	if i > 0 { // Had it been taken sooner, that round would have found it.
		from = c.rounds[i-1].lastStart
	}
	return from, to
}
