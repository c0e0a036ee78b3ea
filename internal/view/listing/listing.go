// Package listing prints annotated functions in the layout of perf annotate --stdio.
package listing

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Figure says what the columns show.
type Figure uint8

// The figures.
const (
	Percent Figure = iota
	Samples
	Period
)

// Options says what a listing shows.
type Options struct {
	Figure    Figure
	Global    bool // shares are of the whole recording, not of the function
	Hits      bool // shares are of samples, not of their periods
	Raw       bool // show each instruction's bytes
	HotLines  bool // begin with the hottest source lines, and mark their instructions
	FullPaths bool
	Compact   bool // the layout of the browser
}

// Events are the events that stand side by side, one in each column.
type Events struct {
	Title   string
	Indexes []int
	Total   annotate.Weights // of the whole recording
}

// A line's share must reach this percentage for HotLines to show it.
const hot = 0.5

type printer struct {
	strings.Builder
	Options
	events  Events
	listing *annotate.Listing
	width   int // of a column
}

// Write prints a listing.
func Write(w io.Writer, l *annotate.Listing, events Events, options Options) error {
	p := &printer{Options: options, events: events, listing: l, width: 8}
	if p.Figure == Period {
		p.width = 12
	}
	if p.HotLines {
		p.summary()
	}
	if p.Compact && !l.IsSource() {
		p.writeBrief()
	} else {
		p.writeFull()
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *printer) writeFull() {
	l := p.listing
	p.heading()
	var scope object.Line
	digits := len(strconv.FormatUint(l.End-1, 16))
	for _, in := range l.Instructions {
		if next := (object.Line{Function: in.Line.Function, File: in.Line.File}); len(in.Source) > 0 && next != scope {
			scope = next
			p.remark("%s(): %s", safe.Text(cmp.Or(scope.Function, "??")), p.path(scope.File))
		}
		for _, source := range in.Source {
			p.source(source, in.Line)
		}
		for _, text := range in.Bytecode {
			p.remark("     %s", safe.Text(text))
		}
		p.instruction(in, digits)
	}
}

func (p *printer) path(file string) string {
	if file == "" {
		return "??"
	} else if !p.FullPaths {
		file = path.Base(file)
	}
	return safe.Text(file)
}

func (p *printer) place(file string, line int) string { return p.path(file) + ":" + strconv.Itoa(line) }

func (o Options) amount(w aggregate.Weight) float64 {
	if o.Hits {
		return float64(w.Samples)
	}
	return float64(w.Period)
}

// Share returns the percentage that stands for a part of a listing's samples.
func (o Options) Share(w annotate.Weights, l *annotate.Listing, events Events, event int) float64 {
	total := l.Weights
	if o.Global {
		total = events.Total
	}
	return 100 * o.amount(w.Of(event)) / max(1, o.amount(total.Of(event)))
}

func (p *printer) share(w annotate.Weights, event int) float64 {
	return p.Share(w, p.listing, p.events, event)
}

func (p *printer) isHot(w annotate.Weights) bool {
	return slices.ContainsFunc(p.events.Indexes, func(event int) bool { return p.share(w, event) >= hot })
}

func (p *printer) summary() {
	fmt.Fprintf(p, "\nSorted summary for file %s\n%s\n\n", safe.Text(p.listing.Path), strings.Repeat("-", 46))
	lines := slices.DeleteFunc(p.listing.HotLines(p.events.Indexes[0]), func(l annotate.HotLine) bool { return !p.isHot(l.Weights) })
	if len(lines) == 0 {
		fmt.Fprintf(p, " Nothing higher than %.1f%%\n", hot)
	}
	for _, line := range lines {
		for _, event := range p.events.Indexes {
			fmt.Fprintf(p, " %7.2f", p.share(line.Weights, event))
		}
		fmt.Fprintf(p, " %s\n", p.place(line.File, line.Number))
	}
}

func (p *printer) percentType() string {
	scope, measure := "local", "period"
	if p.Global {
		scope = "global"
	}
	if p.Hits {
		measure = "hits"
	}
	return scope + " " + measure
}

func (p *printer) figureTitle() string { return [...]string{"Percent", "Samples", "Period"}[p.Figure] }

func (p *printer) figure(w annotate.Weights, event int) string {
	switch p.Figure {
	case Samples:
		return strconv.FormatUint(w.Of(event).Samples, 10)
	case Period:
		return strconv.FormatUint(w.Of(event).Period, 10)
	}
	return strconv.FormatFloat(p.share(w, event), 'f', 2, 64)
}

func (p *printer) heading() {
	l, file := p.listing, p.listing.Object
	if p.FullPaths {
		file = l.Path
	}
	title := fmt.Sprintf(" %-*s|\tSource code & Disassembly of %s for %s (%d samples, percent: %s)",
		p.width*len(p.events.Indexes), p.figureTitle(),
		safe.Text(file), safe.Text(p.events.Title), l.Weights.Sum(p.events.Indexes).Samples, p.percentType())
	const tab = 5 // the width of the tab, but for its own byte
	fmt.Fprintf(p, "%s\n%s\n", title, strings.Repeat("-", len(title)+tab))
	fmt.Fprintf(p, "%*s :\n", p.width*len(p.events.Indexes), "")
	if l.IsSource() {
		p.remark("%s(): %s", safe.Text(l.Name), p.path(l.Path))
		return
	}
	p.remark("%016x <%s>:", l.Start, safe.Text(l.Name))
}

// remark prints a line without figures.
func (p *printer) remark(format string, args ...any) {
	fmt.Fprintf(p, "%*s : %s\n", p.width*len(p.events.Indexes), "", fmt.Sprintf(format, args...))
}

func (p *printer) source(source annotate.Source, line object.Line) {
	text := safe.Text(strings.ReplaceAll(strings.TrimSpace(source.Text), "\t", " "))
	if text == "" {
		text = p.place(line.File, source.Number)
	} else if line.Text != "" {
		text += " // " + p.place(line.File, source.Number) // a BPF program's lines come without their neighbours
	}
	p.remark("%-4d %s", source.Number, text)
}

func (p *printer) instruction(in annotate.Instruction, digits int) {
	for _, event := range p.events.Indexes {
		fmt.Fprintf(p, " %*s", p.width-1, p.figure(in.Weights, event))
	}
	if p.listing.IsSource() {
		fmt.Fprintf(p, " : %-4d %s\n", in.Line.Line, in.SourceText())
		return
	}
	fmt.Fprintf(p, " :   %*x:   ", digits, in.Addr)
	if p.Raw && p.listing.Machine == elf.EM_AARCH64 && len(in.Bytes) == 4 {
		fmt.Fprintf(p, "%08x   ", binary.LittleEndian.Uint32(in.Bytes))
	} else if p.Raw {
		fmt.Fprintf(p, "% -23x ", in.Bytes)
	}
	p.WriteString(safe.Text(in.String()))
	switch {
	case in.Use == disasm.Memory:
		fmt.Fprintf(p, "        # %x", in.Target)
	case in.Use == disasm.Register:
		fmt.Fprintf(p, "        // %x", in.Target)
	case in.Mnemonic == disasm.Unknown && !p.Raw, in.Mnemonic == disasm.Bad && !p.Raw:
		fmt.Fprintf(p, " % x", in.Bytes)
	}
	if in.TargetName != "" {
		fmt.Fprintf(p, " <%s>", safe.Text(in.TargetName))
	}
	if in.Note != "" {
		p.WriteString(" // " + in.Note)
	}
	p.endInstruction(&in)
}

func (p *printer) endInstruction(in *annotate.Instruction) {
	if p.HotLines && in.Line.Line != 0 && p.isHot(in.Weights) {
		p.WriteString(" // " + p.place(in.Line.File, in.Line.Line))
	}
	p.WriteByte('\n')
}

// WriteIndex prints a line for each function, with its samples of the events.
func WriteIndex(w io.Writer, functions []*annotate.Function, events []int) error {
	var b strings.Builder
	b.WriteString("# Samples  Symbol (Shared Object)\n")
	for _, f := range functions {
		fmt.Fprintf(&b, "%9d  %s", f.Weights.Sum(events).Samples, safe.Text(f.Name))
		if f.Object != f.Name {
			fmt.Fprintf(&b, " (%s)", safe.Text(f.Object))
		}
		b.WriteByte('\n')
	}
	_, err := io.WriteString(w, b.String())
	return err
}
