package loss

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Figure returns "12", "at least 12" or "unknown".
func Figure(f record.Figure) string { return qualified(f, strconv.FormatUint(f.N, 10)) }

// Misses is Figure for hits that the kernel counts for the whole machine, of which the target's are a part.
func Misses(f record.Figure) string {
	switch {
	case f.N == 0:
		return Figure(f)
	case f.Exact:
		return "at most " + Figure(f)
	}
	return "perhaps " + strconv.FormatUint(f.N, 10)
}

// Missing is Figure for all that an event lacks.
func Missing(l record.Loss) string {
	total := l.Total()
	if l.ProbeMissed.N == 0 && l.RecursionMissed.N == 0 {
		return Figure(total)
	}
	if total.Exact {
		return Misses(total)
	}
	return Figure(record.Figure{N: l.Lost.Add(l.Dropped).N})
}

// Uncounted returns a line for each event that may lack more than its figures say.
func Uncounted(a Account) (lines []string) {
	for _, e := range a.Events {
		if e.Uncounted != "" {
			lines = append(lines, fmt.Sprintf("the samples of %s are a lower bound: %s.", e.Name, e.Uncounted))
		}
	}
	return lines
}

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
	add(sum.ProbeMissed, "probes missed "+Misses(sum.ProbeMissed), advice.ProbeMissed)
	add(sum.RecursionMissed, "BPF recursion skipped "+Misses(sum.RecursionMissed), advice.RecursionMissed)
	add(sum.Throttled, "the kernel throttled sampling for "+Duration(sum.Throttled), advice.Throttled)
	return phrases
}

// Warnings returns what to say above a profile: nothing, unless something is known to be missing.
func Warnings(a Account) (warnings []string) {
	sum := a.Sum()
	if causes := Causes(sum, Advice{}); causes != nil {
		warnings = append(warnings, fmt.Sprintf("the recording lacks samples, so the shares may be skewed: kept %d; %s. See: sideband report --loss",
			sum.Samples, strings.Join(causes, "; ")))
	}
	if a.Metadata.N > 0 {
		warnings = append(warnings, MetadataWarning(a.Metadata))
	}
	return append(warnings, Uncounted(a)...)
}

// MetadataWarning returns the warning about lost metadata.
func MetadataWarning(lost record.Figure) string {
	noun := "records"
	if lost.N == 1 {
		noun = "record"
	}
	return fmt.Sprintf("lost %s %s of mappings, tasks and kernel code, so names may be wrong or missing.", Figure(lost), noun)
}
