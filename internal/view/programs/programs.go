// Package programs shows loaded BPF programs, and what they cost, as text and as JSON.
package programs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

const (
	unknown    = "unknown"
	notCounted = "<not counted>"
)

// List writes a table of programs.
func List(w io.Writer, programs []result.LoadedProgram) error {
	rows := [][]string{{"ID", "TYPE", "TAG", "LOADED", "UID", "BTF", "CODE", "MAPS", "NAME", "HOLDERS", "ATTACHED"}}
	for _, p := range programs {
		btf := "no"
		if p.BTF {
			btf = "yes"
		}
		rows = append(rows, []string{
			fmt.Sprint(p.ID), p.Type, p.Tag, p.Loaded.Format(time.DateTime), fmt.Sprint(p.UID), btf,
			figure("%d", p.CodeBytes), strconv.Itoa(p.Maps), name(p.Name),
			holders(p.ProgramUses), few(p.Attached),
		})
	}
	_, err := io.WriteString(w, strings.Join(align(rows, "rlllrlrrlll"), "\n")+"\n")
	return err
}

// ListJSON writes programs as one object.
func ListJSON(w io.Writer, programs []result.LoadedProgram) error {
	return json.NewEncoder(w).Encode(struct {
		Programs []result.LoadedProgram `json:"programs"`
	}{append([]result.LoadedProgram{}, programs...)})
}

// row is what a program did, with its rates.
type row struct {
	result.ProgramUsage
	Share  *float64 `json:"cpu_percent"`
	Rate   *float64 `json:"runs_per_second"`
	PerRun *float64 `json:"ns_per_run"`
}

// Order is the column that a table is sorted by, highest first.
type Order string

// The orders.
const (
	ByShare  Order = "cpu"
	ByRate   Order = "runs"
	ByPerRun Order = "time"
	ByMisses Order = "misses"
)

// Orders returns all orders.
func Orders() []Order { return []Order{ByShare, ByRate, ByPerRun, ByMisses} }

func (o Order) key(r row) float64 {
	value := r.Share
	switch o {
	case ByRate:
		value = r.Rate
	case ByPerRun:
		value = r.PerRun
	case ByMisses:
		value = ratio(r.Misses, 1)
	}
	if value == nil {
		return -1
	}
	return *value
}

func ratio(n *uint64, by float64) *float64 {
	if n == nil || by == 0 {
		return nil
	}
	return new(float64(*n) / by)
}

func sortedRows(in result.ProgramInterval, order Order) []row {
	rows := make([]row, len(in.Programs))
	for i, u := range in.Programs {
		rows[i] = row{
			ProgramUsage: u,
			Share:        ratio(u.RunTime, float64(in.Length)/100),
			Rate:         ratio(u.Runs, in.Length.Seconds()),
		}
		if u.Runs != nil {
			rows[i].PerRun = ratio(u.RunTime, float64(*u.Runs))
		}
	}
	sorting.Stable(rows, func(a, b row) int {
		return cmp.Or(
			cmp.Compare(order.key(b), order.key(a)),
			cmp.Compare(ByShare.key(b), ByShare.key(a)),
			cmp.Compare(a.ID, b.ID),
		)
	})
	return rows
}

// JSON writes an interval as one line.
func JSON(w io.Writer, in result.ProgramInterval, order Order) error {
	return json.NewEncoder(w).Encode(struct {
		Time     time.Time `json:"time"`
		Length   int64     `json:"interval_ns"`
		Complete bool      `json:"complete"`
		Programs []row     `json:"programs"`
	}{in.End, int64(in.Length), in.Complete, sortedRows(in, order)})
}

// Lines returns a summary, the headings, and a line for each program.
func Lines(in result.ProgramInterval, order Order) []string {
	// A narrow terminal cuts off the end of a line, so the type comes after the name.
	table := [][]string{{"ID", "CPU%", "RUNS/s", "NS/RUN", "MISSES", "STATE", "NAME", "TYPE", "HOLDERS", "ATTACHED"}}
	var share float64
	var added, gone int
	var reasons []string
	for _, r := range sortedRows(in, order) {
		perRun := figure("%.0f", r.PerRun)
		if r.Runs != nil && *r.Runs == 0 || r.Runs == nil && r.Uncounted != "" {
			perRun = "-"
		}
		label := unknown
		if r.Name != nil {
			label = name(*r.Name)
		}
		if r.Uncounted != "" {
			reasons = append(reasons, r.Uncounted)
		}
		table = append(table, []string{
			fmt.Sprint(r.ID), r.counted("%.2f", r.Share), r.counted("%.1f", r.Rate), perRun, figure("%d", r.Misses),
			state(r.ProgramUsage), label, figure("%s", r.Type), holders(r.ProgramUses), few(r.Attached),
		})
		share += max(0, ByShare.key(r))
		if r.New {
			added++
		}
		if r.Gone {
			gone++
		}
	}
	summary := fmt.Sprintf("%s  %d loaded, %d new, %d gone, %.2f%% of a CPU in %.2f s",
		in.End.Format(time.TimeOnly), len(in.Programs)-gone, added, gone, share, in.Length.Seconds())
	if !in.Complete {
		summary += "; brief programs may be missing"
	}
	lines := append([]string{summary}, align(table, "rrrrrlllll")...)
	slices.Sort(reasons)
	for _, reason := range slices.Compact(reasons) {
		lines = append(lines, notCounted+" or >=: "+reason)
	}
	return lines
}

// counted formats a figure that may lack runs.
func (r row) counted(format string, value *float64) string {
	switch {
	case r.Uncounted == "":
		return figure(format, value)
	case value == nil:
		return notCounted
	}
	return ">=" + figure(format, value)
}

func state(u result.ProgramUsage) string {
	switch {
	case u.New && u.Gone:
		return "brief"
	case u.New:
		return "new"
	case u.Gone:
		return "gone"
	}
	return "-"
}

func holders(u result.ProgramUses) string {
	var names []string
	for _, h := range u.Holders {
		names = append(names, fmt.Sprintf("%s(%d)", h.Comm, h.PID))
	}
	return few(append(names, u.Pins...))
}

// few joins the first of some texts. None means unknown, since not every use of a program can be seen.
func few(texts []string) string {
	const most = 2
	text := safe.Text(strings.Join(texts[:min(most, len(texts))], ", "))
	if len(texts) > most {
		return fmt.Sprintf("%s and %d more", text, len(texts)-most)
	}
	return cmp.Or(text, unknown)
}

func name(s string) string { return cmp.Or(safe.Text(s), "-") }

func figure[T any](format string, value *T) string {
	if value == nil {
		return unknown
	}
	return fmt.Sprintf(format, *value)
}

// align pads each column to the left or the right, as its letter in sides says.
func align(rows [][]string, sides string) []string {
	widths := make([]int, len(sides))
	for _, cells := range rows {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, cells := range rows {
		var line strings.Builder
		for i, cell := range cells {
			width := widths[i]
			if sides[i] == 'l' {
				width = -width
			}
			fmt.Fprintf(&line, "%*s  ", width, cell)
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}
