// Package counts writes counts as perf stat does: as text, CSV or JSON.
package counts

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/metric"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/record"
)

// Split says what a row stands for.
type Split uint8

// The ways to split counts.
const (
	Whole Split = iota
	PerThread
	PerCPU
	PerCore
	PerDie
	PerSocket
	PerNode
)

// Pools reports whether a row sums several CPUs, and says how many.
func (s Split) Pools() bool { return s >= PerCore }

// Place is a thread, a CPU or a pool of CPUs.
type Place struct {
	Name string // a thread's command, or a pool's name, such as S0-D0-C1
	ID   int    // the number of the thread or CPU
}

func (p Place) label(split Split) string {
	switch split {
	case PerThread:
		return p.Name + "-" + strconv.Itoa(p.ID)
	case PerCPU:
		return "CPU" + strconv.Itoa(p.ID)
	default:
		return p.Name
	}
}

// Program is a BPF program.
type Program struct {
	ID   uint32
	Name string
}

// State says whether a row has a value.
type State uint8

// The states of a row.
const (
	Counted State = iota
	NotCounted
	NotSupported
)

// Row is one event's count in one place.
type Row struct {
	Place   Place
	CPUs    int // how many a pool has
	Program Program
	Cgroup  string
	Event   string
	Source  string // what counted it

	State    State
	Reason   string // why there is no value, where the state does not say it all
	Value    float64
	Unit     string
	Fraction bool    // the value is in a unit that is not whole
	Noise    float64 // the standard error over repeated runs, in percent

	Enabled, Running uint64 // nanoseconds
	Metrics          []metric.Metric

	ProbeMissed, RecursionMissed *record.Figure // hits that Value lacks; nil if there is nothing to say
}

func (r Row) value(decimals int) string {
	switch r.State {
	case NotCounted:
		return "<not counted>"
	case NotSupported:
		return "<not supported>"
	default:
		return strconv.FormatFloat(r.Value, 'f', decimals, 64)
	}
}

// misses says what the value lacks, or is empty.
func (r Row) misses() string {
	var parts []string
	switch f := r.ProbeMissed; {
	case f == nil:
	case !f.Known():
		parts = append(parts, "misses unknown")
	case f.N > 0:
		parts = append(parts, losses.Figure(*f)+" missed")
	}
	if r.RecursionMissed != nil {
		parts = append(parts, losses.Figure(*r.RecursionMissed)+" skipped by BPF recursion")
	}
	return strings.Join(parts, ", ")
}

func (r Row) rounded() string {
	if r.Fraction {
		return r.value(2)
	}
	return r.value(0)
}

func (r Row) percentRunning() float64 {
	if r.Running >= r.Enabled {
		return 100
	}
	return 100 * float64(r.Running) / float64(r.Enabled)
}

func figure(m metric.Metric) string {
	if m.Style == metric.Rate {
		return strconv.FormatFloat(m.Value, 'f', 3, 64)
	}
	return strconv.FormatFloat(m.Value, 'f', 2, 64)
}

// Usage is the CPU time that a command took.
type Usage struct {
	User, System time.Duration
}

// Total is the outcome of one run, or of several.
type Total struct {
	Subject string // what was counted, as the heading names it
	Rows    []Row
	Elapsed []time.Duration // one for each run
	Usage   *Usage          // nil if there was no command, or it has not ended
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
	Split     Split
	Cgroups   bool // rows have a cgroup field
	Repeated  bool // rows have a noise field
	Thousands bool // text groups digits
	Table     bool // text lists the time of each run
	Clear     bool // text clears the screen before each interval
	Summary   bool // CSV totals start with "summary", in the column of an interval's time
}

// Printer writes counts, each batch in one write so that a reader never sees half a line.
type Printer struct {
	Options
	w         io.Writer
	out       bytes.Buffer
	intervals int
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
func (p *Printer) Interval(at time.Duration, rows []Row) error {
	if p.Format == Text {
		p.columnHeadings()
	}
	p.intervals++
	p.rows(fmt.Sprintf("%6d.%09d", at/time.Second, at%time.Second), rows)
	return p.flush()
}

// Total writes the final counts.
func (p *Printer) Total(total Total) error {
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

func (p *Printer) rows(stamp string, rows []Row) {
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
