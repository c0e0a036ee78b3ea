package endings

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Cuts reports whether a stack with an ending is known to lack frames.
func Cuts(e unwind.Ending) bool { return explain(e, dumps{}) != "" }

// Describe says what share of the user stacks lacks frames, and why, if that is 1% or more.
// It takes the events that the stacks are of. Waits that a look has cut are always told of,
// since a few of them may have most of the time.
func (counts Counts) Describe(attrs []record.Attr) string {
	looked := counts[unwind.NoRegister]
	counts[unwind.NoRegister] = 0
	text := strings.TrimSpace(counts.describeShares(attrs) + "\n" + counts.describeLanguages())
	if looked == 0 {
		return text
	}
	waits := fmt.Sprintf("the stacks of %d of the waits are cut short: %s", looked, explain(unwind.NoRegister, dumps{}))
	return strings.TrimSpace(text + "\n" + waits)
}

// describeLanguages tells of the stacks that may lack only native frames between those of a language.
func (counts Counts) describeLanguages() string {
	var total uint64
	for _, n := range counts {
		total += n
	}
	deep := counts[unwind.LanguageWhole]
	if deep == 0 || 100*deep < total {
		return ""
	}
	return fmt.Sprintf("%.1f%% of the stacks are deeper than their dumps. They have all of Python's frames, "+
		"and may lack those of an extension that called one. For more: --call-graph unwind,65528", 100*float64(deep)/float64(total))
}

func (counts Counts) describeShares(attrs []record.Attr) string {
	var dump dumps
	for i := range attrs {
		if size := attrs[i].SampleStackUser; size > 0 {
			dump.size = max(dump.size, size)
			dump.least = min(cmp.Or(dump.least, size), size)
		}
		dump.kept = dump.kept || attrs[i].SampleType&record.SampleStackUser != 0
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
	sorting.Stable(reasons, func(a, b unwind.Ending) int { return int(counts[b]) - int(counts[a]) })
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

// dumps describes a recording's stack dumps.
type dumps struct {
	size  uint32 // 0 if there were none, or the recording does not tell
	least uint32 // of the events, if they differ, as waits do
	kept  bool   // they are in the recording, and were not unwound while it was made
}

// explain returns the cause of an ending and its fix, or nothing if it is not known to cut a stack.
func explain(e unwind.Ending, dump dumps) string {
	const largestDump = 65528
	switch e {
	case unwind.NoFramePointer:
		return "no frame pointers. Record with --call-graph unwind, or build with -fno-omit-frame-pointer"
	case unwind.SkipsCaller:
		return "no frame pointer in the sampled function, so its caller is missing. Record with --call-graph unwind"
	case unwind.DumpTooSmall:
		switch {
		case dump.size == 0:
			return fmt.Sprintf("stack dump too small. If it was under %d bytes, record with --call-graph unwind,%[1]d",
				largestDump)
		case dump.least < dump.size:
			return fmt.Sprintf("stack dump too small (%d to %d bytes, by the event). Record with --call-graph unwind,%d",
				dump.least, dump.size, largestDump)
		case dump.size < largestDump:
			larger := min(max(4*dump.size, 32768), largestDump)
			return fmt.Sprintf("stack dump too small (%d bytes). Record with --call-graph unwind,%d or dwarf,%[2]d",
				dump.size, larger)
		}
		return "stack dump too small, and the kernel makes none larger. Build with -fno-omit-frame-pointer and record with --call-graph fp"
	case unwind.NoInformation:
		return "no unwind information. If the outermost function is yours, build it with -fasynchronous-unwind-tables; " +
			"assembly and libraries such as musl often have none"
	case unwind.GeneratedCode:
		return "code made at run time keeps no frame pointer. That is a setting of its runtime: " +
			"for a JVM, -XX:+PreserveFramePointer. HotSpot 17, 21 and 25 need only --call-graph unwind"
	case unwind.OtherStack:
		if !dump.kept {
			return "the callers are on another stack, to which no frame pointer leads, as while Go grows a goroutine's stack"
		}
		return "the callers are on another stack, which was not dumped. With frame pointers, --call-graph unwind follows them"
	case unwind.NoFile:
		if !dump.kept {
			return "no unwind information: a binary could not be opened while recording"
		}
		return "no unwind information: a binary is missing or has changed. Supply it with --symfs"
	case unwind.TooDeep:
		if dump.size > 0 {
			return "the limit on frames was reached: the event's max-stack, or else some thousands"
		}
		return "the limit on frames was reached. Raise kernel.perf_event_max_stack and the N of --call-graph fp,N"
	case unwind.NoDump:
		if !dump.kept {
			return "the stack dump stops at a page that was not in memory, as in an unused buffer or during an exec, " +
				"and no frame pointer leads past it"
		}
		return "the stack dump stops at a page that was not in memory, as in a large unused buffer. With frame pointers, --call-graph unwind passes it"
	case unwind.NoRegister:
		return "they were read from a blocked thread, which gives no frame pointer and no link register.\n" +
			"Recorded as root, each wait that lies within the recording has its whole stack"
	case unwind.RuntimeUnread:
		return "the frames of a language's runtime could not all be read, as while it starts, ends or is between two functions"
	case unwind.Suspended:
		return "a virtual thread has waited, and the JVM keeps its outer frames off the stack until it returns to them"
	case unwind.NeverCame:
		return "the kernel put off their user part, and the recording does not have it"
	default:
		return ""
	}
}
