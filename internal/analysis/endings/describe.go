package endings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Cuts reports whether a stack with an ending is known to lack frames.
func Cuts(e unwind.Ending) bool { return explain(e, 0) != "" }

// Describe says what share of the user stacks lacks frames, and why, if that is 1% or more.
// It takes the events that the stacks are of.
func (counts Counts) Describe(attrs []record.Attr) string {
	var dump uint32 // the size of the stack dumps, or 0 if the recording holds none
	for i := range attrs {
		dump = max(dump, attrs[i].SampleStackUser)
	}
	var total, cut uint64
	var reasons []unwind.Ending
	for e, n := range counts {
		total += n
		if n > 0 && Cuts(unwind.Ending(e)) {
			cut += n
			reasons = append(reasons, unwind.Ending(e))
		}
	}
	if cut == 0 || 100*cut < total {
		return ""
	}
	share := func(n uint64) float64 { return 100 * float64(n) / float64(total) }
	var b strings.Builder
	fmt.Fprintf(&b, "%.1f%% of the %d user stacks are cut short:", share(cut), total)
	slices.SortStableFunc(reasons, func(a, b unwind.Ending) int { return int(counts[b]) - int(counts[a]) })
	for _, e := range reasons {
		if share(counts[e]) >= 0.05 {
			fmt.Fprintf(&b, "\n%6.1f%%  %s", share(counts[e]), explain(e, dump))
		}
	}
	if unclear := share(counts[unwind.Unclear]); unclear >= 0.05 {
		fmt.Fprintf(&b, "\nWhether another %.1f%% are whole is unknown.", unclear)
	}
	return b.String()
}

// explain returns the cause of an ending and its fix, or nothing if it is not known to cut a stack.
func explain(e unwind.Ending, dump uint32) string {
	const largestDump = 65528
	switch e {
	case unwind.NoFramePointer:
		return "no frame pointers. Record with --call-graph unwind, or build with -fno-omit-frame-pointer"
	case unwind.SkipsCaller:
		return "no frame pointer in the sampled function, so its caller is missing. Record with --call-graph unwind"
	case unwind.DumpTooSmall:
		switch {
		case dump == 0:
			return fmt.Sprintf("stack dump too small. Record with a larger one, up to --call-graph unwind,%d", largestDump)
		case dump < largestDump:
			return fmt.Sprintf("stack dump too small (%d bytes). Record with --call-graph unwind,%d or dwarf,%[2]d", dump, min(max(4*dump, 32768), largestDump))
		}
		return "stack dump too small, and the kernel makes none larger. Build with -fno-omit-frame-pointer and record with --call-graph fp"
	case unwind.NoInformation:
		return "no unwind information. Build with -fasynchronous-unwind-tables or -fno-omit-frame-pointer"
	case unwind.OtherStack:
		if dump == 0 {
			return "the callers are on another stack, to which no frame pointer leads, as while Go grows a goroutine's stack"
		}
		return "the callers are on another stack, which was not dumped. With frame pointers, --call-graph unwind follows them"
	case unwind.NoFile:
		if dump == 0 {
			return "no unwind information: a binary could not be opened while recording"
		}
		return "no unwind information: a binary is missing or has changed. Supply it with --symfs"
	case unwind.TooDeep:
		return "the limit on frames was reached. Raise kernel.perf_event_max_stack and the N of --call-graph fp,N"
	case unwind.NoDump:
		if dump == 0 {
			return "the stack dump stops at a page that was not in memory, and no frame pointer leads past it"
		}
		return "the stack dump stops at a page that was not in memory, as in a large unused buffer. With frame pointers, --call-graph unwind passes it"
	case unwind.NeverCame:
		return "the kernel put off their user part, and the recording does not have it"
	default:
		return ""
	}
}
