// Package counts writes counts as perf stat does: as text, CSV or JSON.
package counts

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

func placeLabel(p result.Place, split result.Split) string {
	switch split {
	case result.PerThread:
		return p.Name + "-" + strconv.Itoa(p.ID)
	case result.PerCPU:
		return "CPU" + strconv.Itoa(p.ID)
	default:
		return p.Name
	}
}

func formatValue(r result.Row, decimals int) string {
	switch r.State {
	case result.NotCounted:
		return "<not counted>"
	case result.NotSupported:
		return "<not supported>"
	default:
		return strconv.FormatFloat(r.Value, 'f', decimals, 64)
	}
}

// describeCaveats says why the value is not to be taken as it stands, or is empty.
func describeCaveats(r result.Row) string {
	var parts []string
	if r.AtLeast != "" {
		parts = append(parts, "a lower bound: "+safe.Text(r.AtLeast))
	}
	if r.Inexact != "" {
		parts = append(parts, "inexact: "+safe.Text(r.Inexact))
	}
	switch f := r.ProbeMissed; {
	case f == nil:
	case !f.Known():
		parts = append(parts, "misses unknown")
	case f.N > 0:
		parts = append(parts, loss.Misses(*f)+" missed")
	}
	if r.RecursionMissed != nil {
		parts = append(parts, loss.Misses(*r.RecursionMissed)+" skipped by BPF recursion")
	}
	return strings.Join(parts, ", ")
}

func roundValue(r result.Row) string {
	if r.Fraction {
		return formatValue(r, 2)
	}
	return formatValue(r, 0)
}

func percentRunning(r result.Row) float64 {
	if r.Running >= r.Enabled {
		return 100
	}
	return 100 * float64(r.Running) / float64(r.Enabled)
}

func figure(m metric.Metric) string {
	if m.Unknown != "" {
		return "unknown"
	}
	// Two decimals would show a small figure, such as misses for each instruction, as 0.
	if m.Name != "" && m.Unit != "%" && m.Value != 0 && math.Abs(m.Value) < 0.1 {
		return strconv.FormatFloat(m.Value, 'g', 3, 64)
	}
	if m.Style == metric.Rate {
		return strconv.FormatFloat(m.Value, 'f', 3, 64)
	}
	return strconv.FormatFloat(m.Value, 'f', 2, 64)
}

// Format is a form of output.
type Format uint8

// The formats.
const (
	Text Format = iota
	CSV
	JSON
)

// Options shape the output.
type Options struct {
	Format    Format
	Separator string // of CSV fields
	Split     result.Split
	Cgroups   bool // rows have a cgroup field
	Repeated  bool // rows have a noise field
	Thousands bool // text groups digits
	Table     bool // text lists the time of each run
	Clear     bool // text clears the screen before each interval
	Summary   bool // CSV totals start with "summary", in the column of an interval's time

	MetricOnly bool   // a line has the metrics of one place, and no counts
	Topdown    bool   // as MetricOnly, but the totals of text are trees
	Target     string // the arguments with which record samples what was counted
}

// Printer writes counts, each batch in one write so that a reader never sees half a line.
type Printer struct {
	Options
	w         io.Writer
	out       bytes.Buffer
	intervals int
	columns   []string // the labels of the metrics so far, without counts
}

// NewPrinter returns a printer that writes to w.
func NewPrinter(w io.Writer, options Options) *Printer {
	return &Printer{Options: options, w: w}
}

// Started writes the comment that opens a file.
func (p *Printer) Started(now time.Time) error {
	p.printf("# started on %s\n\n", now.Format(time.ANSIC))
	return p.flush()
}

// Interval writes the counts of an interval that ended at some time after the start.
func (p *Printer) Interval(at time.Duration, rows []result.Row) error {
	if p.Format == Text {
		p.columnHeadings()
	}
	p.intervals++
	p.rows(fmt.Sprintf("%6d.%09d", at/time.Second, at%time.Second), rows)
	return p.flush()
}

// Total writes the final counts.
func (p *Printer) Total(total result.Total) error {
	switch {
	case p.Format == Text:
		p.textTotal(total)
	case p.Format == CSV && p.Summary:
		p.rows(fmt.Sprintf("%16s", "summary"), total.Rows)
	default:
		p.rows("", total.Rows)
	}
	return p.flush()
}

func (p *Printer) rows(stamp string, rows []result.Row) {
	if p.MetricOnly || p.Topdown {
		p.metricRows(stamp, rows)
		return
	}
	switch p.Format {
	case Text:
		p.textRows(stamp, rows)
	case CSV:
		for _, row := range rows {
			p.csvRow(stamp, row)
		}
	case JSON:
		for _, row := range rows {
			p.jsonRow(stamp, row)
		}
	}
}

func (p *Printer) printf(format string, args ...any) { fmt.Fprintf(&p.out, format, args...) }

func (p *Printer) flush() error {
	defer p.out.Reset()
	if _, err := p.w.Write(p.out.Bytes()); err != nil {
		return fmt.Errorf("cannot write the counts: %w", err)
	}
	return nil
}
