package text

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/tally"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// WriteStats prints the counts as perf report --stats does.
func WriteStats(w io.Writer, s tally.Counts, skipEmpty bool) error {
	total := s.Unknown
	for _, n := range s.Records {
		total += n
	}
	var b strings.Builder
	fmt.Fprintf(&b, "\nAggregated stats:\n%16s events: %10d\n", "TOTAL", total)
	line := func(name string, n uint64) {
		if n > 0 {
			fmt.Fprintf(&b, "%16s events: %10d  (%4.1f%%)\n", name, n, 100*float64(n)/float64(total))
		}
	}
	for _, t := range slices.Sorted(maps.Keys(s.Records)) {
		line(t.String(), s.Records[t])
	}
	line("UNKNOWN", s.Unknown)
	for _, e := range s.Events {
		if e.Samples > 0 || !skipEmpty {
			fmt.Fprintf(&b, "%s stats:\n%16s events: %10d\n", safe.Text(e.Name), record.TypeSample, e.Samples)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
