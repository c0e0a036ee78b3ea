package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/timerange"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (s *settings) sortsBy(keys ...aggregate.Key) bool {
	return slices.ContainsFunc(s.keys, func(k aggregate.Key) bool { return slices.Contains(keys, k) })
}

// anyHas reports whether the samples of some event have a field.
func anyHas(r *perfdata.Reader, field record.SampleType) bool {
	return slices.ContainsFunc(r.Layout().Attrs(), func(a record.Attr) bool { return a.SampleType&field != 0 })
}

// histogramOptions settles what depends on the recording: without call chains there
// are neither children nor trees.
func (s *settings) histogramOptions(r *perfdata.Reader) aggregate.Options {
	chains, graph := anyHas(r, record.SampleCallchain), s.table.CallGraph
	return aggregate.Options{
		Keys:        s.keys,
		Children:    chains && s.children,
		Trees:       chains && graph.Style != text.None,
		CallerFirst: graph.Order == text.Caller || graph.Order == text.DefaultOrder && s.children,
		ByAddress:   graph.ByAddress,
		KeepContext: s.filters.keepContext,
		KeepFrame:   s.filters.keepFrame,
		Relative:    s.percentage == "relative",
	}
}

func (s *settings) writeProfile(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) (err error) {
	times, err := s.timeRanges(cmd, r)
	if err != nil {
		return err
	}
	if s.filters.cpus != nil && !anyHas(r, record.SampleCPU) {
		return errors.New("cannot keep only some CPUs: the samples do not say which they hit.\nRecord with --sample-cpu")
	}
	shape, lines := s.histogramOptions(r), s.sortsBy(aggregate.SourceLine, aggregate.SourceFile)
	wanted := session.Options{Objects: s.objects, Depth: s.maxStack}
	wanted.Symbols = shape.Trees || lines || s.sortsBy(aggregate.Symbol) || s.filters.needSymbols()
	wanted.Objects.Warn = func(warning string) { cli.Noticef(cmd, "%s", warning) }
	if !shape.Children && !shape.Trees {
		wanted.Depth = 1
	}
	replay := session.New(r, wanted)
	defer func() { err = errors.Join(err, replay.Close()) }()

	var tally aggregate.Tally
	err = s.read(cmd, r, replay, s.counter(replay, &tally, times))
	if err != nil {
		return err
	}
	warnOfGaps(cmd, r, replay)
	if len(tally.Cells) == 0 {
		cli.Noticef(cmd, "%s has no samples%s", s.input.Name(cmd), s.narrowedBy())
	}
	profile := &aggregate.Profile{Contexts: tally.Contexts, Cells: tally.Cells, Stacks: replay.Stacks.Stack, Frames: replay.Frames(lines)}
	if err := s.writeHeader(w, r); err != nil {
		return err
	}
	return s.writeTables(w, r.Events(), profile, shape, replay.Loss.Total())
}

func (s *settings) narrowedBy() string {
	if s.time != "" || s.filters.cpus != nil {
		return " at the times and on the CPUs given"
	}
	return ""
}

// counter returns a function that adds a sample to tally, with only as much of its
// context as the keys and filters need.
func (s *settings) counter(replay *session.Session, tally *aggregate.Tally, times timerange.Ranges) func(*session.Sample) {
	comm := s.sortsBy(aggregate.Comm) || len(s.filters.comms) > 0
	thread := s.sortsBy(aggregate.PID, aggregate.TID, aggregate.TGID) || s.filters.needThreads()
	cpu, cpus := s.sortsBy(aggregate.CPU), s.filters.cpus
	return func(sample *session.Sample) {
		if !times.Contains(sample.Time) || cpus != nil && !cpus.Has(int(sample.CPU)) {
			return
		}
		context := aggregate.Context{Event: sample.Event}
		if comm {
			context.Comm = sample.Thread.Comm
		}
		if thread {
			context.Thread = sample.Thread
		}
		if cpu {
			context.CPU = sample.CPU
		}
		tally.Add(context, replay.Stack(sample), sample.Period)
	}
}

// read passes every sample to use, with progress, and then prints the reader's warnings.
func (s *settings) read(cmd *cobra.Command, r *perfdata.Reader, replay *session.Session, use func(*session.Sample)) error {
	defer input.Warn(cmd, r)
	defer cli.ShowProgress(cmd, "Reading "+s.input.Name(cmd), r.Progress).Stop()
	for sample, err := range replay.Samples() {
		if err != nil {
			return fmt.Errorf("%s: %w", s.input.Name(cmd), err)
		}
		use(sample)
	}
	return nil
}

func warnOfGaps(cmd *cobra.Command, r *perfdata.Reader, replay *session.Session) {
	if lost := replay.Loss.Total(); lost > 0 {
		cli.Noticef(cmd, "%d records were lost while recording, so the shares may be skewed. See: sideband report --loss", lost)
	}
	if replay.Strays > 0 {
		cli.Noticef(cmd, "skipped %d records that belong to none of the recording's events", replay.Strays)
	}
	if anyHas(r, record.SampleBranchStack) {
		cli.Noticef(cmd, "the samples have branch stacks, which report does not show. Showing the sampled addresses")
	}
	if anyHas(r, record.SampleStackUser) {
		cli.Noticef(cmd, "the samples have stack dumps, which report does not unwind. User stacks are missing")
	}
	if r.Header().Auxtrace {
		cli.Noticef(cmd, "the recording holds a hardware trace, which report does not decode. Showing its ordinary samples")
	}
}

func (s *settings) timeRanges(cmd *cobra.Command, r *perfdata.Reader) (timerange.Ranges, error) {
	if s.time != "" && !anyHas(r, record.SampleTime) {
		return nil, errors.New("cannot keep only some times: the samples carry none.\nRecord with -T")
	}
	return timerange.Parse(s.time, func() (timerange.Range, error) {
		if t := r.Header().SampleTime; t != nil && t.First != 0 {
			return timerange.Range{First: t.First, Last: t.Last}, nil
		}
		return s.scanTimes(cmd, r)
	})
}

// scanTimes finds the first and last samples, in a pass of its own.
func (s *settings) scanTimes(cmd *cobra.Command, first *perfdata.Reader) (_ timerange.Range, err error) {
	if _, size := first.Progress(); size == 0 || s.input.Name(cmd) == input.Stdin {
		return timerange.Range{}, errors.New("--time cannot take shares of a stream, whose length is unknown. Give seconds, or save it to a file")
	}
	r, err := s.input.Open(cmd)
	if err != nil {
		return timerange.Range{}, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	span := timerange.Range{First: math.MaxUint64}
	for raw, err := range r.Records() {
		if err != nil {
			return span, err
		}
		if time, ok := r.Layout().Time(raw); ok && raw.Type == record.TypeSample {
			span = timerange.Range{First: min(span.First, time), Last: max(span.Last, time)}
		}
	}
	span.First = min(span.First, span.Last)
	return span, nil
}

func (s *settings) writeTables(w io.Writer, events []perfdata.Event, p *aggregate.Profile, shape aggregate.Options, lost uint64) error {
	table := s.table
	hidden, comments := s.filters.single(s.keys)
	table.Hidden = hidden
	if !s.header {
		comments = "# To display the perf.data header info, please use --header/--header-only options.\n#\n" + comments
	}
	if !table.Quiet {
		if _, err := fmt.Fprintf(w, "%s#\n# Total Lost Samples: %d\n#\n", comments, lost); err != nil {
			return err
		}
	}
	sampled := func(event int) bool {
		return slices.ContainsFunc(p.Contexts, func(c aggregate.Context) bool { return c.Event == event })
	}
	for _, shape.Events = range s.columns(events) {
		if s.skipEmpty && !slices.ContainsFunc(shape.Events, sampled) {
			continue
		}
		if err := table.Write(w, aggregate.NewHistogram(p, shape), s.title(events, shape.Events)); err != nil {
			return err
		}
	}
	return nil
}

// columns returns the events of each table. Dummy events, which only carry metadata, get none.
func (s *settings) columns(events []perfdata.Event) [][]int {
	var tables [][]int
	for i, e := range events {
		switch last := len(tables) - 1; {
		case e.Attr.Type == record.PMUSoftware && e.Attr.Config == record.SoftwareDummy:
		case last >= 0 && (s.group || s.recorded && e.Member):
			tables[last] = append(tables[last], i)
		default:
			tables = append(tables, []int{i})
		}
	}
	return tables
}

func (s *settings) title(events []perfdata.Event, columns []int) string {
	names := make([]string, len(columns))
	for i, event := range columns {
		names[i] = events[event].Name
	}
	list := strings.Join(names, ", ")
	if len(columns) == 1 || !events[columns[1]].Member {
		return list
	}
	group := events[columns[0]].Group
	if group == "" {
		group = "anon group"
	}
	return group + " { " + list + " }"
}
