// Package load turns a recording into a profile: it is the sink that sums. Every command
// that shows a whole profile fills in a [Request].
package load

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/endings"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/moments"
	"github.com/sideband-perf/sideband/internal/analysis/timerange"
	"github.com/sideband-perf/sideband/internal/grow"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// Source is a recording that may have been found damaged. A [perfdata.Reader] is one.
type Source interface {
	session.Source
	Warnings() []string
}

// Request says which samples to read, and how to name them.
type Request struct {
	Name    string // of the recording, for messages
	Objects object.Options
	Depth   int  // the frames to keep of each stack; 0 for all
	Inline  bool // functions that were inlined are frames too
	Filter  filter.Filter
	Weight  string // as in [session.Options]
	Switch  stage.Switching

	// Unfolded keeps the native frames that the frames of a language stand for.
	Unfolded bool
	// KindsApart keeps the events of a hybrid CPU's kinds of core apart. Otherwise they count as one.
	KindsApart bool

	// Notice, if set, is told of all that the profile lacks, in place of Objects.Warn too.
	Notice func(string)
	// Reading, if set, is called as the records begin to be read, and its result once they have been.
	Reading func() (done func())
}

// Needs says what a view will tell apart. What it does not need is not kept.
type Needs struct {
	Keys    []aggregate.Key
	Subject hardware.Subject
	Stacks  bool // callers, and not only the sampled address
	Names   bool // symbols, even if no key needs them
	Lines   bool // places in the source, even if no key needs them
	Labels  bool // all that the stages say of each sample, and not only what the keys name
	Moments bool // the time of every sample
	// Timeline is the sums of each cell in some slices of time.
	Timeline bool
	// CutStacks is which of the stacks are cut short.
	CutStacks bool
	QuietCut  bool // the view says why they are, so no notice does
	Span      bool // only the times of the first and the last
	Wall      bool // the state of each sample, and all that [Profile.JoinWall] takes
	// Code is for a view of instructions. It finds its names with the code, and says itself if there is none.
	Code bool
	// Compared leaves it to [Compare] to tell which names in the filter are whole, from all of its profiles.
	Compared bool

	Slices  stage.Slicing     // for the key Time
	Parents aggregate.Parents // for the key Parent
}

func (n Needs) has(keys ...aggregate.Key) bool {
	return slices.ContainsFunc(n.Keys, func(k aggregate.Key) bool { return slices.Contains(keys, k) })
}

func (n Needs) labels() label.Wanted {
	wanted := aggregate.Labels(n.Keys)
	wanted.All = n.Labels
	if n.Wall {
		wanted.Names = append(wanted.Names, label.State)
	}
	return wanted
}

func (r *Request) notice(text string) {
	if r.Notice != nil {
		r.Notice(text)
	}
}

// Session returns the options of a session that names all frames.
func (r *Request) Session() session.Options {
	o := session.Options{Objects: r.Objects, Depth: r.Depth, Detail: names.Detail{Symbols: true, Inline: r.Inline}}
	o.NoInline = !r.Inline
	o.Objects.Warn = r.Notice
	o.Unfolded = r.Unfolded
	o.Switch = r.Switch
	return o
}

// Load reads a recording to its end. The caller closes the profile, and then the source.
func (r Request) Load(source Source, needs Needs) (*Profile, error) {
	if err := r.Filter.Check(source.Layout()); err != nil {
		return nil, err
	}
	if err := CheckKeys(source.Events(), source.Header().TracingData, needs.Keys); err != nil {
		return nil, err
	}
	if err := r.checkSubject(source, needs.Subject); err != nil {
		return nil, err
	}
	weighed, err := r.checkWeight(source)
	if err != nil {
		return nil, err
	}
	if needs.has(aggregate.Parent) {
		if !replay.AnyHas(source.Layout().Attrs(), record.SampleCallchain) {
			return nil, fmt.Errorf("cannot find parents: %s has no call chains.\nRecord with -g", r.Name)
		}
		needs.Stacks, needs.Names = true, true
	}
	options, detail := r.plan(needs)
	s := session.New(source, options)
	sums := newSums(needs, &r.Filter)
	sums.kinds = kinds{source: source, apart: r.KindsApart}
	if needs.Moments {
		sums.moments = moments.NewLog(r.notice)
	}
	if needs.Timeline {
		sums.timeline = new(aggregate.Timeline)
	}
	if options.Depth != 1 && needs.Subject != hardware.Paths {
		sums.endings = &endings.Counter{Depth: options.Depth, Marks: needs.CutStacks}
		if detail.Symbols { // It takes names to tell where a thread starts.
			sums.endings.Names = s.Names
		}
	}
	if err := sums.finish(r.Read(source, s, sums.add)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	p := &Profile{Name: r.Name, Source: source, Names: s.Names, Loss: s.Loss.Account(), Moments: sums.moments, Filter: r.Filter}
	p.Timeline = sums.timeline
	p.spans = sums.spans
	sums.kinds.update()
	p.kinds = sums.kinds
	r.warnBeforeNaming(source, s, needs, len(sums.tally.Cells) > 0)
	r.warnOfAbsentLabels(needs.Keys, sums.tally.Contexts)

	stacks := new(sums.stacks) // A pointer into the sums would keep them all in memory.
	locations := stacks.Renumber(sums.locations)
	p.Profile = aggregate.NewProfile(&sums.tally, stacks, s.Names.Name(locations, detail))
	if !needs.Compared {
		widenFilters([]*Profile{p}, r.notice)
	}
	if needs.has(aggregate.Parent) {
		p.LabelParents(needs.Parents)
	}
	p.weight, p.weighed = r.Weight, weighed
	r.warnOfWeights(p, s.Unpaired())
	if sums.endings != nil {
		sums.endings.Frames = p.Frames
		p.Cut = sums.endings.Take(stacks, locations).Describe(source.Layout().Attrs())
		p.CutStacks = sums.endings.Cut
	}
	if p.Cut != "" && !needs.QuietCut {
		r.notice(p.Cut)
	}
	return p, nil
}

// plan returns the options of the session, and how much to name once it has ended.
func (r *Request) plan(needs Needs) (session.Options, names.Detail) {
	detail := names.Detail{Lines: needs.Lines || needs.has(aggregate.SourceLine, aggregate.SourceFile)}
	detail.Symbols = needs.Names || detail.Lines || needs.has(aggregate.Symbol, aggregate.SymbolOffset) || r.Filter.BySymbol()
	detail.Inline = r.Inline && needs.Stacks && detail.Symbols && needs.Subject != hardware.Paths
	options := r.Session()
	options.Detail, options.Labels = detail, needs.labels()
	options.Detail.Symbols = detail.Symbols || needs.Code
	options.Weight = r.Weight
	options.Wall = needs.Wall
	options.Slices = needs.Slices
	options.Subject = needs.Subject
	if !needs.Stacks {
		options.Depth = 1
	}
	if r.Filter.ByMoment() {
		options.Keep = r.Filter.KeepsMoment
	}
	return options, detail
}

// Read passes every batch to use, and then tells of any damage that the source has found.
func (r *Request) Read(source Source, s *session.Session, use func(*replay.Batch)) error {
	defer r.WarnOfDamage(source)
	if r.Reading != nil {
		defer r.Reading()()
	}
	for b, err := range s.Batches() {
		if err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		use(b)
	}
	return nil
}

func (r *Request) warnBeforeNaming(source Source, s *session.Session, needs Needs, sampled bool) {
	if needs.Code {
		r.warnOfLoss(s)
		return
	}
	r.WarnOfGaps(source, s)
	r.warnOfSubject(source, s, needs.Subject)
	switch {
	case sampled:
	case r.Filter.ByMoment():
		r.notice(r.Name + " has no samples at the times and on the CPUs given")
	case r.Switch.Any():
		r.notice(r.Name + " has no samples between those that switch on and off")
	default:
		r.notice(r.Name + " has no samples")
	}
}

// sums is the sink.
type sums struct {
	tally     aggregate.Tally
	kinds     kinds
	stacks    stack.Table
	ids       []stack.ID // of the batch that is being added
	locations []stack.Location
	spans     []timerange.Range   // by cell; nil unless they are needed
	moments   *moments.Log        // nil unless it is needed
	timeline  *aggregate.Timeline // nil unless it is needed
	endings   *endings.Counter    // nil without stacks

	// What to keep of each sample. The less that is, the fewer contexts are distinct.
	comm, thread, cpu, cpuType, span bool
	labels                           label.Sieve
}

func newSums(needs Needs, f *filter.Filter) *sums {
	return &sums{
		comm:    needs.has(aggregate.Comm) || len(f.Comms) > 0,
		thread:  needs.has(aggregate.PID, aggregate.TID, aggregate.TGID) || f.ByThread(),
		cpu:     needs.has(aggregate.CPU),
		cpuType: needs.labels().Has(label.CPUType),
		labels:  label.Sieve{Wanted: needs.labels()},
		span:    needs.Span,
	}
}

func (s *sums) add(b *replay.Batch) {
	if len(b.Locations) > len(s.locations) {
		s.locations = b.Locations
	}
	s.ids = s.ids[:0]
	for i := range b.Events {
		s.ids = append(s.ids, s.stacks.Intern(b.Events[i].Frames))
	}
	s.tally.Fetch(s.ids)
	for i, id := range s.ids {
		e := &b.Events[i]
		cell := s.tally.Add(s.context(e), id, e.Weight)
		if s.moments != nil {
			s.moments.Add(moments.Moment{Time: e.Time, Period: e.Weight, Cell: cell})
		}
		if s.span {
			s.extend(cell, e.Time)
		}
		if s.timeline != nil && e.Wait {
			s.timeline.AddSpan(cell, e.Time-min(e.Weight, e.Time), e.Time)
		} else if s.timeline != nil {
			s.timeline.Add(cell, e.Time, aggregate.Weight{Samples: 1, Period: e.Weight})
		}
		if s.endings != nil {
			s.endings.Add(b, e, id)
		}
	}
}

// finish takes the result of the reading. After a failure it holds nothing.
func (s *sums) finish(err error) error {
	if s.moments == nil || err == nil {
		return err
	}
	return errors.Join(err, s.moments.Close())
}

func (s *sums) extend(cell int32, time uint64) {
	if int(cell) == len(s.spans) {
		s.spans = grow.Append(s.spans, timerange.Range{First: time})
	}
	span := &s.spans[cell]
	span.First, span.Last = min(span.First, time), max(span.Last, time)
}

func (s *sums) context(e *replay.Event) aggregate.Context {
	c := aggregate.Context{Event: int(e.Index), Unit: e.Unit, Wait: e.Wait}
	if s.comm {
		c.Comm = e.Task.Comm
	}
	if s.thread {
		c.Thread = e.Task.Thread
	}
	if s.cpu {
		c.CPU = e.CPU
	}
	if s.labels.Any() {
		c.Labels = s.labels.Keep(e.Labels)
	}
	s.kinds.join(&c, s.cpuType)
	return c
}
