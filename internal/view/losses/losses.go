// Package losses shows the account of what a recording lacks: as a table, as JSON and in a few words.
package losses

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sideband-perf/sideband/internal/loss"
	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/record"
)

// Figure returns "12", "at least 12" or "unknown".
func Figure(f record.Figure) string { return qualified(f, strconv.FormatUint(f.N, 10)) }

// Duration is Figure for nanoseconds.
func Duration(f record.Figure) string {
	return qualified(f, time.Duration(min(f.N, 1<<63-1)).Round(time.Microsecond).String())
}

func qualified(f record.Figure, value string) string {
	switch {
	case f.Exact:
		return value
	case f.Known():
		return "at least " + value
	}
	return "unknown"
}

// Text writes the account as a table.
func Text(w io.Writer, a loss.Account) error {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "Samples\tLost\tDropped\tProbe missed\tRecursion missed\tTotal missing\tThrottled\t  Event")
	row := func(name string, l record.Loss) {
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\t%s\t  %s\n", l.Samples, Figure(l.Lost), Figure(l.Dropped),
			Figure(l.ProbeMissed), Figure(l.RecursionMissed), Figure(l.Total()), Duration(l.Throttled), safe.Text(name))
	}
	for _, e := range a.Events {
		row(e.Name, e.Loss)
	}
	if len(a.Events) > 1 || a.Unattributed > 0 {
		row("(all events)", a.Sum())
	}
	_ = table.Flush() // a builder takes all
	b.WriteByte('\n')
	if n := a.Sum().Overwritten; n > 0 {
		fmt.Fprintf(&b, "Of the lost samples, overwritten by newer ones (--overwrite): %d\n", n)
	}
	if a.Unattributed > 0 {
		fmt.Fprintf(&b, "Lost records that the recording assigns to no event: %d\n", a.Unattributed)
	}
	fmt.Fprintf(&b, "Metadata records lost: %s\n", Figure(a.Metadata))
	if a.BPF.Loaded.Exact {
		fmt.Fprintf(&b, "BPF programs: %d loaded, %d captured, %d missed\n", a.BPF.Loaded.N, a.BPF.Captured, len(a.BPF.Missed))
	} else {
		fmt.Fprintf(&b, "BPF programs: %d captured; how many were loaded is unknown\n", a.BPF.Captured)
	}
	for _, m := range a.BPF.Missed {
		fmt.Fprintf(&b, "  missed %d %s: %s\n", m.ID, safe.Text(cmp.Or(m.Name, "(name unknown)")), safe.Text(m.Reason))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Advice says what would prevent each cause of loss. An empty field adds nothing.
type Advice struct {
	Lost, Overwritten, Dropped, ProbeMissed, RecursionMissed, Throttled string
}

// Causes returns a phrase for each cause of which some loss is known, such as "lost 12 (0.50%): ADVICE".
func Causes(sum record.Loss, advice Advice) (phrases []string) {
	add := func(f record.Figure, phrase, fix string) {
		if f.N > 0 {
			phrases = append(phrases, strings.TrimSuffix(phrase+": "+fix, ": "))
		}
	}
	share := func(f record.Figure) string {
		return fmt.Sprintf("%s (%.2f%%)", Figure(f), 100*float64(f.N)/(float64(sum.Samples)+float64(sum.Total().N)))
	}
	overwritten := record.Figure{N: min(sum.Overwritten, sum.Lost.N), Exact: true}
	refused := record.Figure{N: sum.Lost.N - overwritten.N, Exact: sum.Lost.Exact}
	add(refused, "lost "+share(refused), advice.Lost)
	add(overwritten, "overwrote the oldest "+share(overwritten), advice.Overwritten)
	add(sum.Dropped, "the hardware dropped "+share(sum.Dropped), advice.Dropped)
	// These two are of all tasks, and so no share of the target's samples.
	add(sum.ProbeMissed, "probes missed "+Figure(sum.ProbeMissed), advice.ProbeMissed)
	add(sum.RecursionMissed, "BPF recursion skipped "+Figure(sum.RecursionMissed), advice.RecursionMissed)
	add(sum.Throttled, "the kernel throttled sampling for "+Duration(sum.Throttled), advice.Throttled)
	return phrases
}

// Warnings returns what to say above a profile: nothing, unless something is known to be missing.
func Warnings(a loss.Account) (warnings []string) {
	sum := a.Sum()
	if causes := Causes(sum, Advice{}); causes != nil {
		warnings = append(warnings, fmt.Sprintf("the recording lacks samples, so the shares may be skewed: kept %d; %s. See: sideband report --loss",
			sum.Samples, strings.Join(causes, "; ")))
	}
	if a.Metadata.N > 0 {
		warnings = append(warnings, Metadata(a.Metadata))
	}
	return warnings
}

// Metadata returns the warning about lost metadata.
func Metadata(lost record.Figure) string {
	noun := "records"
	if lost.N == 1 {
		noun = "record"
	}
	return fmt.Sprintf("lost %s %s of mappings, tasks and kernel code, so names may be wrong or missing.", Figure(lost), noun)
}
