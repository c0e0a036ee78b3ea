package recordcmd

import (
	"cmp"
	"fmt"
	"math/bits"
	"os"
	"strings"

	"github.com/sideband-perf/sideband/internal/loss"
	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/record"
)

// summarize prints the closing line, which starts as perf's does.
func (s *session) summarize(account recorder.Account) {
	if s.quiet {
		return
	}
	lacks := loss.NewAccount(s.events(), account.Losses, s.file.writer.Header(), account.Announced)
	if lacks.Metadata.N > 0 {
		s.notice("%s Tasks that were still running were described again from /proc.", losses.Metadata(lacks.Metadata))
	}
	if text := describeMissed(account.BPF); text != "" {
		s.notice("%s", text)
	}
	const megabyte = 1 << 20
	stored, original, name := s.stored, s.original, s.out.path
	if s.series.stampsLast || !s.stamp.IsZero() {
		name += ".<timestamp>"
	}
	if !s.series.stampsLast && !s.stamp.IsZero() {
		name += " and " + s.out.path
	}
	line := fmt.Sprintf("Captured and wrote %.3f MB %s (%s)", float64(stored)/megabyte, name, counted(account.Samples, "sample"))
	if s.compression > 0 {
		line += fmt.Sprintf(", compressed (original %.3f MB, ratio is %.3f)", float64(original)/megabyte, float64(original)/float64(stored))
	}
	if s.removed > 0 {
		line += fmt.Sprintf("; of those, --switch-max-files removed %s", counted(s.removed, "file"))
	}
	_, _ = fmt.Fprintf(s.cmd.ErrOrStderr(), "[ sideband record: %s ]\n", safe.Text(line+describeLoss(lacks.Sum(), account)+describeCapture(account.BPF)))
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// describeLoss gives each cause of missing samples, with the flag that would prevent it.
func describeLoss(sum record.Loss, a recorder.Account) (text string) {
	const slower = "sample less often, with -F or -c"
	advice := losses.Advice{
		Lost: "the rings had room, so " + slower, Overwritten: "to keep more, raise -m", Dropped: slower, Throttled: slower,
		ProbeMissed:     "give a kretprobe a higher /maxactive=N/",
		RecursionMissed: "detach the BPF programs that are on the event",
	}
	if a.RingFilled {
		advice.Lost = largerRings(a)
	}
	if a.RingFilled && !sum.Lost.Known() {
		text = "; loss unknown, and a ring filled up: " + advice.Lost
	}
	for _, cause := range losses.Causes(sum, advice) {
		text += "; " + cause
	}
	return text
}

// largerRings names a size that would have held the worst burst. A ring wakes its reader when half full.
func largerRings(a recorder.Account) string {
	const least, most = 4, 256 // MiB
	needed := 2 * (uint64(a.RingPages*os.Getpagesize()) + a.Overflow) >> 20
	if needed >= most {
		return "sample less often, with -F or -c, or use far larger rings, with -m"
	}
	return fmt.Sprintf("use larger rings, such as -m %dM", max(least, 1<<bits.Len64(needed)))
}

const inexactCapture = "the kernel's reports of some loads may have been lost"

func describeCapture(a *recorder.BPFAccount) string {
	if a == nil || a.Refused != nil {
		return ""
	}
	text := fmt.Sprintf("; %s by %v", counted(uint64(a.Captured), "BPF program"), a.Method)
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
func describeMissed(a *recorder.BPFAccount) string {
	const named = 5
	if a == nil || len(a.Missed) == 0 {
		return ""
	}
	lines := []string{fmt.Sprintf("missed %d of %s, which cannot be annotated:", len(a.Missed), counted(uint64(a.Loaded), "BPF program"))}
	for _, m := range a.Missed[:min(named, len(a.Missed))] {
		lines = append(lines, fmt.Sprintf("  %s (id %d): %s", safe.Text(cmp.Or(m.Name, "unknown name")), m.ID, m.Reason))
	}
	if len(a.Missed) > named {
		lines = append(lines, fmt.Sprintf("  and %d more. To list them: sideband report --loss", len(a.Missed)-named))
	}
	return strings.Join(lines, "\n")
}
