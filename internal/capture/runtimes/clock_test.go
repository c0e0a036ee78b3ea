package runtimes

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

func TestRoundsBoundASample(t *testing.T) {
	var c Clock
	c.Set(record.Attr{})
	c.Drained(time.Now(), 100)
	idle := time.Now()
	c.Drained(idle, 100)
	found := time.Now()
	c.Drained(found, 200)
	later := time.Now()
	c.Drained(later, 300)
	if from, to := c.Bounds(150); !from.Equal(idle) || to.Before(found) || to.After(later) {
		t.Errorf("a sample of the round at %v is from %v to %v", found, from, to)
	}
	if from, to := c.Bounds(400); !from.Equal(later) || to.Before(later) {
		t.Errorf("a sample after the round at %v is from %v to %v", later, from, to)
	}
}

func TestAClockThatCanBeReadDatesASample(t *testing.T) {
	var c Clock
	c.Set(record.Attr{Flags: record.FlagUseClockID, ClockID: unix.CLOCK_MONOTONIC})
	before := time.Now()
	var sample unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &sample); err != nil {
		t.Fatal(err)
	}
	after := time.Now()
	c.Drained(time.Now(), 0)
	if from, to := c.Bounds(uint64(sample.Nano())); from.After(after) || to.Before(before) {
		t.Errorf("a sample at %v is from %v to %v", before, from, to)
	}
}
