// Package job counts events while a command runs, or for a target that runs already.
//
// A [Job] says what to count. [Job.Plan] looks up its events and its target, once for all runs. [Plan.Open] gives a
// [Session], which makes one run at a time with [Session.Run], or averages several with [Session.Repeat].
package job

import (
	"fmt"
	"time"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
)

// Job says what to count, and when. With only a command, it counts perf's default events for that command.
type Job struct {
	// Command is what is counted. If there is another target, it only sets how long to count.
	Command   workload.Command
	Target    target.Flags
	Programs  []string // lists of BPF programs, whose runs are counted in place of Target
	NoInherit bool     // leave out the threads and processes that the target starts

	Events Events
	Config *perfconfig.Config // may list events to share through BPF; nil for none

	Split      result.Split
	CacheLevel int  // of a split by cache; 0 for the last
	NoScale    bool // do not make up for multiplexing
	NoMerge    bool // keep apart the units that one event name stands for

	Timing    Timing
	Control   string // a channel of orders: fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]
	Pre, Post string // shell commands to run before and after each run
	Sync      bool   // flush the file systems before each run

	Observer Observer
}

// Timing says when to count within a run. The zero value counts all of it, in one piece.
type Timing struct {
	Delay     time.Duration // before counting starts
	Disabled  bool          // counting starts only when an order from Control says so
	Timeout   time.Duration // after which counting stops and the command is ended; 0 for never
	Interval  time.Duration // between the calls of Observer.Interval; 0 for none
	Intervals int           // how many, before counting stops; 0 for no limit
}

func (t Timing) startsAtOnce() bool { return t.Delay == 0 && !t.Disabled }

// Observer is told what happens, on the goroutine that called the job. Any of its functions may be nil.
type Observer struct {
	// Notice tells of a fallback. The same text may come in every run.
	Notice func(text string)
	// Status tells of something that has just happened, such as "Events enabled".
	Status func(text string)
	// Opened is called in each run once the counters are open, before they start. An error ends the run.
	Opened func() error
	// Interval gets the counts of each interval, and the time since counting began. An error ends the run.
	Interval func(at time.Duration, rows []result.Row) error
	// Read gets the raw readings since the start, at the end of each interval or else of the run. An error ends the run.
	Read func(at time.Duration, total counting.Snapshot) error
	// Stopped gets the raw readings at the end of each run.
	Stopped func(counting.Snapshot)
}

// withDefaults replaces each nil function with one that does nothing.
func (o Observer) withDefaults() Observer {
	if o.Notice == nil {
		o.Notice = func(string) {}
	}
	if o.Status == nil {
		o.Status = func(string) {}
	}
	if o.Opened == nil {
		o.Opened = func() error { return nil }
	}
	if o.Interval == nil {
		o.Interval = func(time.Duration, []result.Row) error { return nil }
	}
	if o.Read == nil {
		o.Read = func(time.Duration, counting.Snapshot) error { return nil }
	}
	if o.Stopped == nil {
		o.Stopped = func(counting.Snapshot) {}
	}
	return o
}

// usageError reports a job that is wrong in itself, such as one with an unknown event.
type usageError struct{ error }

// IsUsage tells a command that the fault lies in its command line.
func (usageError) IsUsage() bool { return true }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
