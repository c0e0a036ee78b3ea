package result

import (
	"time"

	"github.com/sideband-perf/sideband/internal/count/metric"
)

// Scrape is what the counters that watch a machine have counted since they were opened.
type Scrape struct {
	Events   *EventTotals   // nil if the counters have failed
	Restarts int            // how often they have, and so have started again from 0
	Programs *ProgramTotals // nil if BPF programs are not followed, or could not be read
}

// EventTotals has a row for each event that is open. No count is scaled, since a scaled count can fall.
type EventTotals struct {
	Machine []Row
	Cgroups *CgroupTotals   // nil if no cgroups were asked for
	Clocks  map[string]bool // the names of the events that count time

	// Figures are the named metrics since the last scrape, by the path of a cgroup, or "" for the machine.
	Figures map[string][]metric.Metric
}

// CgroupTotals is the counts of the cgroups that match now.
type CgroupTotals struct {
	Rows      map[string][]Row // by the cgroup's path within its hierarchy
	OverLimit int              // cgroups that are left out for want of room
	Failed    int              // cgroups that are left out because of an error
}

// ProgramTotals is what the loaded BPF programs have done.
type ProgramTotals struct {
	Programs  []ProgramTotal // oldest first
	OverLimit int            // programs that are left out for want of room
	Unseen    *uint64        // programs that were unloaded before any scrape had them; nil if unknown
}

// ProgramTotal is what a BPF program has done since it was first seen.
type ProgramTotal struct {
	ID          uint32
	Name, Type  string
	Runs        uint64
	RunTime     time.Duration
	Misses      uint64 // runs that the kernel skipped because the program was running already
	MissesKnown bool
	Uncounted   bool // the kernel may have left out runs, so Runs and RunTime are lower bounds
}
