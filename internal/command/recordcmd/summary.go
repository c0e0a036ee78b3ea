package recordcmd

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/safe"
)

// summarize prints the closing line, which starts as perf's does.
func (s *session) summarize(account recorder.Account) {
	if s.quiet {
		return
	}
	if account.MetadataLost > 0 {
		s.notice("lost %s of mappings, tasks and kernel code. Some samples may have no name, or a wrong one.", counted(account.MetadataLost, "record"))
	}
	if text := describeMissed(account.BPF); text != "" {
		s.notice("%s", text)
	}
	const megabyte = 1 << 20
	stored, original := s.writer.Written()
	line := fmt.Sprintf("Captured and wrote %.3f MB %s (%s)", float64(stored)/megabyte, s.out.path, counted(account.Samples, "sample"))
	if s.compression > 0 {
		line += fmt.Sprintf(", compressed (original %.3f MB, ratio is %.3f)", float64(original)/megabyte, float64(original)/float64(stored))
	}
	_, _ = fmt.Fprintf(s.cmd.ErrOrStderr(), "[ sideband record: %s ]\n", safe.Text(line+describeLoss(account)+describeCapture(account.BPF)))
}

func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// describeLoss gives each cause of missing samples, with the flag that would prevent it.
func describeLoss(a recorder.Account) (text string) {
	const slower = "sample less often, with -F or -c"
	if a.Lost > 0 {
		bound, fix := "", "the rings had room, so "+slower
		if !a.LostExact {
			bound = "at least "
		}
		if a.RingFilled {
			fix = "use larger rings, such as -m " + ringSize(4*a.RingPages)
		}
		text += fmt.Sprintf("; lost %s%d (%.2f%%): %s", bound, a.Lost, 100*float64(a.Lost)/float64(a.Lost+a.Samples), fix)
	} else if a.RingFilled && !a.LostExact {
		text += "; loss unknown, and a ring filled up: use larger rings, such as -m " + ringSize(4*a.RingPages)
	}
	if a.Dropped > 0 {
		text += fmt.Sprintf("; the hardware dropped %d: %s", a.Dropped, slower)
	}
	if a.Throttles > 0 {
		text += fmt.Sprintf("; the kernel throttled sampling %s: %s", counted(a.Throttles, "time"), slower)
	}
	return text
}

const inexactCapture = "the kernel's reports of some loads may have been lost"

func describeCapture(a *recorder.BPFAccount) string {
	if a == nil || a.Refused != nil {
		return ""
	}
	text := fmt.Sprintf("; %s by %v", counted(uint64(a.Captured), "BPF program"), a.Method)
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
	if a.Fallback != nil {
		lines = append(lines, fmt.Sprintf("They were captured by %v: %v", a.Method, a.Fallback))
	}
	return strings.Join(lines, "\n")
}

func ringSize(pages int) string {
	return fmt.Sprintf("%dM", max(4, pages*os.Getpagesize()>>20))
}
