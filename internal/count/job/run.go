package job

import (
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
)

// Run is the outcome of one run.
type Run struct {
	Elapsed time.Duration
	// Usage is the command's CPU time. It is nil if the command was not the target, or outlived the counting.
	Usage       *result.Usage
	Status      int  // the command's exit status, as a shell gives it; 0 if the session itself ended the command
	Interrupted bool // the session received a signal during the run

	snapshot counting.Snapshot
	rules    counting.Rules
	maxRSS   uint64 // as the kernel gave it, in bytes; 0 if Usage is nil
}

// Rows returns the counts, with their derived figures.
func (r *Run) Rows() []result.Row { return r.rules.Rows(r.snapshot) }

// PeakMemory returns the most bytes that were resident in the command, or in any one of the children that it waited
// for. It returns 0 and false if Usage is nil.
//
// The kernel keeps this figure across an exec, so a command starts with the peak of the process that started it.
// A figure that this process could account for is therefore not exact: the command used that much at most.
func (r *Run) PeakMemory() (bytes uint64, exact bool) {
	own, known := ownPeakMemory()
	// The kernel counts resident pages on each CPU and sums them late, so two readings of one peak differ a little.
	const slack = 1 << 20
	return r.maxRSS, known && r.maxRSS > own+slack
}

// ownPeakMemory does not use getrusage, whose figure would include the peak of this process's own parent.
func ownPeakMemory() (bytes uint64, known bool) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(status), "\nVmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kilobytes, err := strconv.ParseUint(strings.TrimSpace(number), 10, 64)
	return kilobytes << 10, err == nil
}
