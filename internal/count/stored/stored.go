// Package stored writes and reads the recordings of stat record.
//
// They are in perf's format: a map of threads and one of CPUs, the settings, and then for each
// reading the counts since the start, which a STAT_ROUND record ends.
package stored

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Settings say how the counts were to be shown.
type Settings struct {
	Split    result.Split
	Interval time.Duration // 0 for none
	NoScale  bool
}

// Round is one reading of all counters.
type Round struct {
	At    time.Duration // since the start
	Final bool          // it is the total of a run without intervals
	counting.Snapshot
}

// Holds reports whether a recording is one of counts. In a pipe perf does not say so, but
// only counters go without a period and without fields.
func Holds(r *perfdata.Reader) bool {
	samples := func(e perfdata.Event) bool {
		return e.Attr.SamplePeriod != 0 || e.Attr.SampleType&^record.SampleIdentifier != 0
	}
	return r.Header().Stat || r.Info().Pipe && len(r.Events()) > 0 && !slices.ContainsFunc(r.Events(), samples)
}

// The tags of [record.StatTerm].
const (
	termSplit = iota
	termInterval
	termScale
)

// The kinds of [record.StatRound].
const (
	roundInterval = iota
	roundFinal
)

// splitModes lists the splits by perf 6.1's numbers for them. It does not use 6, which later
// releases give to cores.
var splitModes = []result.Split{
	result.PerCPU, result.Whole, result.PerSocket, result.PerDie, result.PerCore, result.PerThread,
	result.PerCore, result.PerNode,
}

// noteConfig marks the EVENT_TYPE records that hold a note. It reads "SBCOUNTS". Perf skips such records.
const noteConfig = 0x53544e554f434253

// A note holds, as JSON, what perf's format has no place for. One of its fields is set.
type note struct {
	Event *eventNote `json:"event,omitempty"`
	Round *roundNote `json:"round,omitempty"`
}

// An eventNote describes an event in the rounds that follow, until another replaces it.
type eventNote struct {
	ID          uint64      `json:"id"`
	Source      string      `json:"source"`
	PMU         string      `json:"pmu,omitempty"`
	Cgroup      string      `json:"cgroup,omitempty"`
	ProgramID   uint32      `json:"program_id,omitempty"`
	ProgramName string      `json:"program_name,omitempty"`
	Tool        record.Tool `json:"tool,omitempty"`
	PerPackage  bool        `json:"per_package,omitempty"`
	Level       bool        `json:"level,omitempty"`
	Probe       bool        `json:"probe,omitempty"`

	Uncounted       string        `json:"uncounted,omitempty"` // why there is no count
	AtLeast         string        `json:"at_least,omitempty"`
	Inexact         string        `json:"inexact,omitempty"`
	ProbeMissed     record.Figure `json:"probe_missed,omitzero"`
	RecursionMissed record.Figure `json:"recursion_missed,omitzero"`
}

// A roundNote describes the next round, in nanoseconds.
type roundNote struct {
	Span  time.Duration `json:"span"`
	Usage *result.Usage `json:"usage,omitempty"`
}

func (n note) record() (*record.EventType, error) {
	text, err := json.Marshal(n)
	return &record.EventType{Config: noteConfig, Name: string(text)}, err
}
