// Package outcome describes a finished recording in plain values. It stands apart from
// package capture so that a view can show them without linking the recorder.
package outcome

import (
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/perfdata"
)

// Summary says what a recording holds, and what it lacks.
type Summary struct {
	Samples uint64
	WakeUps uint64 // of the recorder, to drain the rings
	Loss    loss.Account
	Rings   Rings
	BPF     *BPF  // nil if programs were not captured
	Files   Files // zero for a live job
}

// Rings says how the rings of samples coped.
type Rings struct {
	Bytes    uint64 // of each
	Filled   bool   // if not, larger rings would have lost as much
	Overflow uint64 // about the most bytes that did not fit a ring at one time
	Largest  uint64 // if samples are missing, the most bytes that locked memory allows each; 0 without a limit
}

// Enlarge advises larger rings, and says so if this user may not lock them.
func (r Rings) Enlarge() string {
	if r.Largest != 0 && r.Bytes >= r.Largest {
		return "raise -m, which needs sudo or a higher ulimit -l"
	}
	return "raise -m"
}

// BPF says what became of the machine's BPF programs.
type BPF struct {
	Method   string
	Fallback error // why a surer method could not be used
	Loaded   uint64
	Captured uint64
	Missed   []perfdata.MissedProgram
	Exact    bool // no load went unseen
}

// Files says what was written.
type Files struct {
	Path        string   // as the job gave it, or "-" for standard output
	Stamped     []string // the files with a time in their name that remain, oldest first
	LastStamped bool     // the last file is among those, so none is named Path
	Removed     uint64   // the files that made way for later ones
	SizeReached bool     // the limit on size ended the recording

	Compressed bool
	Stored     int64 // the bytes of all files, the removed ones included
	Original   int64 // the same before compression
}
