// Package losses shows the account of what a recording lacks, as a table and as JSON.
package losses

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// Text writes the account as a table.
func Text(w io.Writer, a loss.Account) error {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "Samples\tLost\tDropped\tProbe missed\tRecursion missed\tTotal missing\tThrottled\t  Event")
	row := func(name string, l record.Loss) {
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\t%s\t  %s\n", l.Samples, loss.Figure(l.Lost), loss.Figure(l.Dropped),
			loss.Misses(l.ProbeMissed), loss.Misses(l.RecursionMissed), loss.Missing(l), loss.Duration(l.Throttled), safe.Text(name))
	}
	for _, e := range a.Events {
		row(e.Name, e.Loss)
	}
	if len(a.Events) > 1 || a.Unattributed > 0 {
		row("(all events)", a.Sum())
	}
	_ = table.Flush() // a builder takes all
	b.WriteByte('\n')
	for _, e := range a.Events {
		if e.Uncounted != "" {
			fmt.Fprintf(&b, "Not counted for %s: %s\n", safe.Text(e.Name), safe.Text(e.Uncounted))
		}
	}
	if n := a.Sum().Overwritten; n > 0 {
		fmt.Fprintf(&b, "Of the lost samples, overwritten by newer ones (--overwrite): %d\n", n)
	}
	if a.Unattributed > 0 {
		fmt.Fprintf(&b, "Lost records that the recording assigns to no event: %d\n", a.Unattributed)
	}
	fmt.Fprintf(&b, "Metadata records lost: %s\n", loss.Figure(a.Metadata))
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
