package load

import (
	"errors"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	"github.com/sideband-perf/sideband/internal/analysis/timerange"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Profile is a recording that has been read.
type Profile struct {
	*aggregate.Profile
	Name    string
	Source  Source
	Names   *names.Namer // has the code of the frames, until Close
	Loss    loss.Account
	Moments *moments.Log // nil unless it was needed
	Cut     string       // the warning about stacks that are cut short, if there was one
	Filter  filter.Filter

	kinds   kinds
	weight  string
	weighed []int      // the events that have it
	pooled  []*Profile // the runs, if it is from Pool

	Timeline  *aggregate.Timeline // nil unless it was needed
	CutStacks []bool              // by stack, up to the last that is cut short
	spans     []timerange.Range   // by cell
}

// Close closes the files that names came from, and that of the moments.
func (p *Profile) Close() error {
	if p.Moments != nil {
		return errors.Join(p.Names.Close(), p.Moments.Close())
	}
	return p.Names.Close()
}

// Has reports whether the samples of some event have a field.
func (p *Profile) Has(field record.SampleType) bool {
	return replay.AnyHas(p.Source.Layout().Attrs(), field)
}

// Filtered returns o with the filters that leave rows out.
func (p *Profile) Filtered(o aggregate.Options) aggregate.Options {
	o.KeepContext, o.KeepFrame = p.Filter.KeepsContext, p.Filter.KeepsFrame
	return o
}

// widenFilters gives profiles that have the same filter one meaning for the names in it.
func widenFilters(profiles []*Profile, notice func(string)) {
	functions := func(yield func(string) bool) {
		for _, p := range profiles {
			for name := range filter.Functions(p.Frames) {
				if !yield(name) {
					return
				}
			}
		}
	}
	if text := profiles[0].Filter.Widen(functions); text != "" {
		notice(text)
	}
	for _, p := range profiles[1:] {
		p.Filter = profiles[0].Filter
	}
}

// Narrow drops the samples that the filters refuse, and those of other events than these.
func (p *Profile) Narrow(events ...int) {
	const dropped = -1
	moved := make([]int32, len(p.Cells))
	kept := p.Cells[:0]
	for i, cell := range p.Cells {
		moved[i] = dropped
		if p.keeps(cell, events) {
			moved[i] = int32(len(kept))
			kept = append(kept, cell)
			if p.spans != nil {
				p.spans[moved[i]] = p.spans[i]
			}
		}
	}
	if p.Timeline != nil {
		p.Timeline.Renumber(moved)
	}
	if p.Moments != nil {
		p.Moments.Renumber(moved)
	}
	p.Cells = kept
}

// Span returns the times of the first and last samples, which takes [Needs.Span].
func (p *Profile) Span() (first, last uint64) {
	for i, span := range p.spans[:min(len(p.spans), len(p.Cells))] {
		if i == 0 || span.First < first {
			first = span.First
		}
		last = max(last, span.Last)
	}
	return first, last
}

func (p *Profile) keeps(cell aggregate.Cell, events []int) bool {
	context := &p.Contexts[cell.Context]
	if !slices.Contains(events, context.Event) || !p.Filter.KeepsContext(context) {
		return false
	}
	if !p.Filter.ByFrame() {
		return true
	}
	frames := p.Stacks(cell.Stack)
	return p.Filter.KeepsFrame(&p.Frames[frames[p.Own(frames)]])
}

// Sampled returns the events that have samples.
func (p *Profile) Sampled() []int {
	var events []int
	for _, c := range p.Contexts {
		if !slices.Contains(events, c.Event) {
			events = append(events, c.Event)
		}
	}
	slices.Sort(events)
	return events
}

// Event returns one of the recording's events.
func (p *Profile) Event(index int) perfdata.Event { return p.Events()[index] }

// EventNames lists the events that have samples.
func (p *Profile) EventNames() string {
	var list []string
	for _, event := range p.Sampled() {
		list = append(list, p.Event(event).Name)
	}
	if len(list) == 0 {
		return "no samples"
	}
	return strings.Join(list, ", ")
}

// FindEvent returns the event with samples that has a name, in any letter case, or else
// the one that has it without its modifiers.
func (p *Profile) FindEvent(name string) (int, bool) {
	const wholeName = "\x00"
	for _, end := range []string{wholeName, ":", "/", ","} {
		if strings.HasSuffix(name, "/") && end == "/" {
			end = "" // modifiers follow the slash directly
		}
		for _, event := range p.Sampled() {
			if strings.HasPrefix(strings.ToLower(p.Event(event).Name)+wholeName, strings.ToLower(name)+end) {
				return event, true
			}
		}
	}
	return 0, false
}
