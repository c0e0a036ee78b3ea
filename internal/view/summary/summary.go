// Package summary words what record says when it ends.
package summary

import (
	"cmp"
	"fmt"
	"math/bits"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// Notices returns the warnings that come before the closing line.
func Notices(s outcome.Summary) []string {
	notices := loss.Uncounted(s.Loss)
	if s.Loss.Metadata.N > 0 {
		const repair = " Tasks that were still running were described again from /proc."
		notices = append(notices, loss.MetadataWarning(s.Loss.Metadata)+repair)
	}
	if s.BPF != nil && len(s.BPF.Missed) > 0 {
		notices = append(notices, describeMissed(s.BPF))
	}
	return notices
}

// Line returns the closing line, which starts as perf's does.
func Line(s outcome.Summary) string {
	return bracket(written(s) + describeLoss(s.Loss.Sum(), s.Rings) + describeCapture(s.BPF))
}

// PerfLines returns perf's two closing lines, which scripts parse. What [Line] adds follows the last bracket.
func PerfLines(s outcome.Summary) string {
	more := strings.Replace(describeLoss(s.Loss.Sum(), s.Rings)+describeCapture(s.BPF), "; ", " ", 1)
	return fmt.Sprintf("[ perf record: Woken up %d times to write data ]\n[ perf record: %s ]%s",
		s.WakeUps, safe.Text(written(s)), safe.Text(more))
}

func written(s outcome.Summary) string {
	const megabyte = 1 << 20
	files := s.Files
	stored := float64(files.Stored) / megabyte
	text := fmt.Sprintf("Captured and wrote %.3f MB %s (%s)", stored, names(files), counted(s.Samples, "sample"))
	if files.Compressed {
		original := float64(files.Original) / megabyte
		text += fmt.Sprintf(", compressed (original %.3f MB, ratio is %.3f)", original, original/stored)
	}
	if files.Removed > 0 {
		text += "; of those, --switch-max-files removed " + counted(files.Removed, "file")
	}
	return text
}

// Dump returns the line that announces one finished file of a series.
func Dump(path string) string { return bracket("Dump " + path) }

func bracket(text string) string { return "[ sideband record: " + safe.Text(text) + " ]" }

func names(files outcome.Files) string {
	switch {
	case files.LastStamped:
		return files.Path + ".<timestamp>"
	case len(files.Stamped) > 0:
		return files.Path + ".<timestamp> and " + files.Path
	}
	return files.Path
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// describeLoss gives each cause of missing samples, with the flag that would prevent it.
func describeLoss(sum record.Loss, rings outcome.Rings) (text string) {
	const slower = "sample less often, with -F or -c"
	advice := loss.Advice{
		Lost:            "the rings had room, so " + slower,
		Overwritten:     "to keep more, " + rings.Enlarge(),
		Dropped:         slower,
		Throttled:       slower,
		ProbeMissed:     "give a kretprobe a higher /maxactive=N/",
		RecursionMissed: "detach the BPF programs that are on the event",
	}
	if rings.Filled {
		advice.Lost = largerRings(rings)
	}
	if rings.Filled && !sum.Lost.Known() {
		text = "; loss unknown, and a ring filled up: " + advice.Lost
	}
	for _, cause := range loss.Causes(sum, advice) {
		text += "; " + cause
	}
	return text
}

// largerRings names a size that would have held the worst burst. A ring wakes its reader when half full.
func largerRings(rings outcome.Rings) string {
	const least, most = 4, 256 // MiB
	needed := 2 * (rings.Bytes + rings.Overflow) >> 20
	if needed >= most {
		return "sample less often, with -F or -c, or use far larger rings, with -m"
	}
	enough := uint64(1) << bits.Len64(needed)
	size := max(least, enough)
	if allowed := rings.Largest >> 20; rings.Largest != 0 && size > allowed {
		if enough > allowed {
			return fmt.Sprintf("sample less often, with -F or -c. Rings that are large enough (-m %dM) need sudo or a higher ulimit -l", enough)
		}
		size = allowed
	}
	return fmt.Sprintf("use larger rings, such as -m %dM", size)
}

func describeCapture(a *outcome.BPF) string {
	if a == nil {
		return ""
	}
	text := fmt.Sprintf("; %s by %v", counted(a.Captured, "BPF program"), a.Method)
	if a.Fallback != nil && a.Loaded > 0 {
		text += fmt.Sprintf(" (%v)", a.Fallback)
	}
	if len(a.Missed) > 0 {
		text += fmt.Sprintf(", %d missed", len(a.Missed))
	}
	if !a.Exact {
		text += ", and perhaps others unseen"
	}
	return text
}

// describeMissed names the first programs that were missed, and says why.
func describeMissed(a *outcome.BPF) string {
	const named = 5
	loaded := counted(a.Loaded, "BPF program")
	lines := []string{fmt.Sprintf("missed %d of %s, which cannot be annotated:", len(a.Missed), loaded)}
	for _, m := range a.Missed[:min(named, len(a.Missed))] {
		lines = append(lines, fmt.Sprintf("  %s (id %d): %s", safe.Text(cmp.Or(m.Name, "unknown name")), m.ID, m.Reason))
	}
	if len(a.Missed) > named {
		lines = append(lines, fmt.Sprintf("  and %d more. To list them: sideband report --loss", len(a.Missed)-named))
	}
	return strings.Join(lines, "\n")
}
