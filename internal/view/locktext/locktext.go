// Package locktext prints the waits for locks, in the columns of perf lock contention.
package locktext

import (
	"bufio"
	"fmt"
	"io"

	"github.com/sideband-perf/sideband/internal/analysis/locks"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Table says what to print.
type Table struct {
	Figures  []locks.Figure
	ByThread bool
	Entries  int // the most rows of each kind of lock; 0 for all
}

// Write writes the kernel's locks, and then the futexes.
func (t *Table) Write(w io.Writer, r *locks.Result) error {
	out := bufio.NewWriter(w)
	if r.HasKernel {
		t.writeRows(out, r.Kernel, fmt.Sprintf("%12s   %s", "type", "caller"), func(row *locks.Row) {
			caller := "Unknown"
			if len(row.Callers) > 0 {
				caller = row.Callers[0]
			}
			fmt.Fprintf(out, "%12s   %s\n", row.Type, safe.Text(caller))
		})
	}
	if r.HasFutexes && (len(r.Futexes) > 0 || !r.HasKernel) {
		fmt.Fprint(out, "\nUser space: futexes. A wait for a condition, a semaphore or a thread's end is one too.\n")
		t.writeRows(out, r.Futexes, fmt.Sprintf("%16s   %s", "address", "process"), func(row *locks.Row) {
			fmt.Fprintf(out, "%#16x   %s[%d]\n", row.Address, safe.Text(row.Comm), row.ID)
			for _, caller := range row.Callers {
				fmt.Fprintf(out, "\t\t\t%s\n", safe.Text(caller))
			}
		})
	}
	return out.Flush()
}

func (t *Table) writeRows(out *bufio.Writer, rows []locks.Row, heading string, writePlace func(*locks.Row)) {
	headings := map[locks.Figure]string{
		locks.Contended: " contended", locks.Total: "  total wait", locks.Longest: "    max wait",
		locks.Shortest: "    min wait", locks.Mean: "    avg wait",
	}
	if t.ByThread {
		heading = fmt.Sprintf("%12s   %s", "pid", "comm")
		writePlace = func(row *locks.Row) { fmt.Fprintf(out, "%12d   %s\n", row.ID, safe.Text(row.Comm)) }
	}
	for _, figure := range t.Figures {
		fmt.Fprint(out, headings[figure], " ")
	}
	fmt.Fprint(out, heading, "\n\n")
	if t.Entries > 0 {
		rows = rows[:min(len(rows), t.Entries)]
	}
	for i := range rows {
		for _, figure := range t.Figures {
			value := figure.Of(rows[i].Waits)
			if figure == locks.Contended {
				fmt.Fprintf(out, "%10d ", value)
			} else {
				fmt.Fprintf(out, "%12s ", duration(value))
			}
		}
		writePlace(&rows[i])
	}
}

func duration(nanoseconds uint64) string {
	for _, unit := range []struct {
		name string
		size uint64
	}{{"h ", 3600e9}, {"m ", 60e9}, {"s ", 1e9}, {"ms", 1e6}, {"us", 1e3}} {
		if nanoseconds >= unit.size {
			return fmt.Sprintf("%.2f %s", float64(nanoseconds)/float64(unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d ns", nanoseconds)
}
