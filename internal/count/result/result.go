// Package result holds what counting yields, as finished values: rows of counts, and the figures of BPF programs.
// The packages that count fill them in, and the views format them. It opens nothing.
package result

import (
	"time"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/record"
)

// Split says what a row stands for.
type Split uint8

// The ways to split counts.
const (
	Whole Split = iota
	PerThread
	PerCPU
	PerCore
	PerDie
	PerSocket
	PerNode
	PerCache
	PerCluster
)

// Pools reports whether a row sums several CPUs.
func (s Split) Pools() bool { return s >= PerCore }

// Place is a thread, a CPU or a pool of CPUs.
type Place struct {
	Name string // a thread's command, or a pool's name, such as S0-D0-C1
	ID   int    // the number of the thread or CPU
}

// Program is a BPF program.
type Program struct {
	ID   uint32
	Name string
}

// State says whether a row has a value.
type State uint8

// The states of a row.
const (
	Counted State = iota
	NotCounted
	NotSupported
)

// Row is one event's count in one place.
type Row struct {
	Place   Place
	CPUs    int // how many a pool has
	Program Program
	Cgroup  string
	Event   string
	Source  string // what counted it: perf_event, bpf or tool

	State    State
	Reason   string // why there is no value, where the state does not say it all
	Value    float64
	AtLeast  string // why the value is only a lower bound
	Inexact  string // why it may be too high or too low
	Unit     string
	Fraction bool    // the value is in a unit that is not whole
	Noise    float64 // the standard error over repeated runs, in percent

	Enabled, Running uint64 // nanoseconds
	Metrics          []metric.Metric

	// These are the hits that Value lacks. Each is nil if there is nothing to say.
	ProbeMissed, RecursionMissed *record.Figure
}

// Usage is the CPU time that a command took.
type Usage struct {
	User, System time.Duration
}

// Total is the outcome of one run, or of several.
type Total struct {
	Subject string // what was counted, as the heading names it
	Rows    []Row
	Elapsed []time.Duration // one for each run
	Usage   *Usage          // nil if there was no command, or it has not ended
}
