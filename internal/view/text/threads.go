package text

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/tally"
	"github.com/sideband-perf/sideband/internal/analysis/tasks"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// WriteThreads prints each thread's counts, as perf report -T does.
func WriteThreads(w io.Writer, c tally.Counts) error {
	rows := [][]string{{"PID", "TID"}}
	for _, t := range c.Threads {
		rows = append(rows, []string{strconv.Itoa(int(t.PID)), strconv.Itoa(int(t.TID))})
	}
	for event, e := range c.Events {
		counted := func(t tally.Thread) bool {
			_, ok := t.Counts[event]
			return ok
		}
		if !slices.ContainsFunc(c.Threads, counted) {
			continue
		}
		rows[0] = append(rows[0], safe.Text(e.Name))
		for i, t := range c.Threads {
			cell := "unknown"
			if counted(t) {
				cell = strconv.FormatUint(t.Counts[event], 10)
			}
			rows[i+1] = append(rows[i+1], cell)
		}
	}
	var b strings.Builder
	widths := columnWidths(rows)
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(&b, "  %*s", widths[i], cell)
		}
		b.WriteByte('\n')
	}
	_, err := io.WriteString(w, "#"+b.String()[1:])
	return err
}

// WriteTasks prints each thread under the one that started it, as perf report --tasks does, and if asked its mappings.
func WriteTasks(w io.Writer, tree *tasks.Tree, mappings bool) error {
	const deepest = 200 // A longer chain of forks would make the output grow with its square.
	text := fmt.Appendf(nil, "# %8s %8s %8s  %s\n", "pid", "tid", "ppid", "comm")
	for depth, t := range tree.All() {
		margin := strings.Repeat(" ", min(depth, deepest))
		text = fmt.Appendf(text, "  %8d %8d %8d |%s%s\n", t.PID, t.TID, t.ParentTID(), margin, safe.Text(t.Comm))
		if mappings {
			for _, m := range tree.Mappings(t) {
				text = fmt.Appendf(text, "%32s%s%x-%x %s %08x %d %s\n",
					"", margin, m.Start, m.End, m.Protection, m.Offset, m.Inode, safe.Text(m.Path))
			}
		}
		if _, err := w.Write(text); err != nil {
			return err
		}
		text = text[:0]
	}
	return nil
}
