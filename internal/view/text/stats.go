package text

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/record"
)

// Stats counts a recording's records.
type Stats struct {
	Records map[record.Type]uint64
	Unknown uint64 // records of types that were skipped
	Events  []EventStats
}

// EventStats counts one event's samples.
type EventStats struct {
	Name    string
	Samples uint64
}

// Write prints the counts as perf report --stats does.
func (s Stats) Write(w io.Writer, skipEmpty bool) error {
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
