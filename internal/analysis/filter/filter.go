// Package filter says which of a recording's samples a view keeps.
package filter

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/timerange"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Filter keeps the samples that meet all of its conditions. The zero value keeps all.
type Filter struct {
	Comms, Objects, Symbols Names
	PIDs, TIDs              []int32
	HideUnresolved          bool   // keep only addresses that have a symbol
	SymbolPart              string // keep only functions whose names contain it

	partial loose.Names // those of Symbols that Widen has found to lack parts

	// These two leave a sample out of the totals as well.
	CPUs  *perf.CPUs
	Times timerange.Ranges
}

// ByThread reports whether the filter needs to know each sample's thread.
func (f *Filter) ByThread() bool { return len(f.PIDs)+len(f.TIDs) > 0 }

// BySymbol reports whether the filter needs names of code.
func (f *Filter) BySymbol() bool { return len(f.Symbols) > 0 || f.HideUnresolved || f.SymbolPart != "" }

// ByFrame reports whether KeepsFrame leaves anything out.
func (f *Filter) ByFrame() bool { return len(f.Objects) > 0 || f.BySymbol() }

// ByMoment reports whether KeepsMoment leaves anything out.
func (f *Filter) ByMoment() bool { return f.CPUs != nil || len(f.Times) > 0 }

// ByContext reports whether KeepsContext leaves anything out.
func (f *Filter) ByContext() bool { return len(f.Comms) > 0 || f.ByThread() }

// KeepsCPU applies CPUs.
func (f *Filter) KeepsCPU(cpu int32) bool { return f.CPUs == nil || f.CPUs.Has(int(cpu)) }

// KeepsMoment applies CPUs and Times. It cuts a wait down to its part within those times.
func (f *Filter) KeepsMoment(e *replay.Event) bool {
	if e.Wait && len(f.Times) > 0 {
		e.Weight, e.Time = f.Times.Overlap(e.Time-min(e.Weight, e.Time), e.Time)
		return e.Weight > 0 && f.KeepsCPU(e.CPU)
	}
	return f.Times.Contains(e.Time) && f.KeepsCPU(e.CPU)
}

// KeepsContext applies Comms, PIDs and TIDs.
func (f *Filter) KeepsContext(c *aggregate.Context) bool {
	if f.ByThread() && (!keepsID(f.PIDs, c.Thread.PID) || !keepsID(f.TIDs, c.Thread.TID)) {
		return false
	}
	return f.Comms.Keeps(c.Comm)
}

func keepsID(ids []int32, id int32) bool { return len(ids) == 0 || slices.Contains(ids, id) }

// KeepsSample applies all that needs no names of code.
func (f *Filter) KeepsSample(e *replay.Event) bool {
	return f.KeepsMoment(e) && f.KeepsContext(&aggregate.Context{Comm: e.Task.Comm, Thread: e.Task.Thread})
}

// KeepsSymbol applies Symbols.
func (f *Filter) KeepsSymbol(name string) bool {
	return f.Symbols.Keeps(name) || f.partial.Match(name)
}

// KeepsFrame applies Objects, and all that concerns symbols.
func (f *Filter) KeepsFrame(frame *stack.Frame) bool {
	if f.HideUnresolved && frame.Symbol == "" || !strings.Contains(frame.Symbol, f.SymbolPart) {
		return false
	}
	return f.Objects.Keeps(frame.Object, frame.Path) && (f.KeepsSymbol(frame.Symbol) || f.Symbols[frame.Name()])
}

// Only returns the one value that the filter leaves a key among some frames, if it names just one.
func (f *Filter) Only(key aggregate.Key, frames []stack.Frame) (string, bool) {
	names := map[aggregate.Key]Names{aggregate.Comm: f.Comms, aggregate.Object: f.Objects, aggregate.Symbol: f.Symbols}[key]
	if len(names) == 1 {
		for name := range names {
			other := func(frame stack.Frame) bool { return frame.Symbol != name && f.partial.Match(frame.Symbol) }
			return name, key != aggregate.Symbol || !slices.ContainsFunc(frames, other)
		}
	}
	return "", false
}

// Check refuses a filter that the samples of a layout cannot answer.
func (f *Filter) Check(layout *record.Layout) error {
	if f.CPUs != nil && !replay.AnyHas(layout.Attrs(), record.SampleCPU) {
		return errors.New("cannot keep only some CPUs: the samples do not say which they hit.\nRecord with --sample-cpu")
	}
	return nil
}

// Span reads a recording to its end, and returns the times of its first and last samples.
func Span(source replay.Source) (timerange.Range, error) {
	span := timerange.Range{First: math.MaxUint64}
	for raw, err := range source.Records() {
		if err != nil {
			return span, err
		}
		if time, ok := source.Layout().Time(raw); ok && raw.Type == record.TypeSample {
			span = timerange.Range{First: min(span.First, time), Last: max(span.Last, time)}
		}
	}
	span.First = min(span.First, span.Last)
	return span, nil
}
