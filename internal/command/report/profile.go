package report

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/tables"
	"github.com/sideband-perf/sideband/internal/analysis/tally"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// histogramOptions settles what depends on the recording: without call chains there
// are neither children nor trees.
func (s *settings) histogramOptions(r *perfdata.Reader) aggregate.Options {
	chains, graph := replay.AnyHas(r.Layout().Attrs(), record.SampleCallchain), s.table.CallGraph
	if s.subject == hardware.Branches || s.subject == hardware.Paths {
		chains = s.subject == hardware.Paths
	}
	return aggregate.Options{
		Keys:        s.keys,
		Children:    chains && s.children,
		Trees:       chains && graph.Style != text.None,
		CallerFirst: graph.Order == text.Caller || graph.Order == text.DefaultOrder && s.callerFirst,
		ByLine:      graph.ByLine,
		Order:       s.order,
		Modes:       s.modes,
		ByAddress:   graph.ByAddress,
		Relative:    s.percentage == "relative",
	}
}

func (s *settings) writeProfile(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) (err error) {
	shape := s.histogramOptions(r)
	needs := load.Needs{Keys: s.keys, Subject: s.subject, Stacks: shape.Children || shape.Trees, Names: shape.Trees}
	needs.Lines = shape.Trees && shape.ByLine
	needs.Slices = s.slices
	needs.Parents = aggregate.Parents{Pattern: s.parentPattern, Outermost: shape.CallerFirst}
	if s.calleePattern != nil || slices.Contains(s.table.Fields, aggregate.Inclusive) {
		if !replay.AnyHas(r.Layout().Attrs(), record.SampleCallchain) {
			return errors.New("--ignore-callees and overhead_children take call chains, and the samples have none.\nRecord with -g")
		}
		needs.Stacks, needs.Names = true, true
	}
	if s.display.Browses() {
		needs.Keys = append(slices.Clone(s.keys), aggregate.TID) // to narrow to a thread
	}
	request, err := s.reading.Request(cmd, r)
	if err != nil {
		return err
	}
	var source load.Source = r
	counter := tally.NewCounter(r)
	if s.threads {
		source = counter
	}
	p, err := request.Load(source, needs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	if err := s.writeHeader(w, r); err != nil {
		return err
	}
	if s.calleePattern != nil {
		p.DropCallees(s.calleePattern)
	}
	shape = p.Filtered(shape)
	if s.excludeOther {
		shape.KeepContext = withParents(shape.KeepContext)
	}
	err = s.display.Show(
		func() error { return s.browse(cmd, r, p, shape) },
		func() error { return s.writeTables(cmd, w, p.Events(), p, shape) },
	)
	if err != nil || !s.threads {
		return err
	}
	counts := counter.Counts()
	if len(counts.Threads) == 0 {
		cli.Noticef(cmd, "%s has no counts of threads. Record with -s: the kernel gives those of each thread that starts and ends meanwhile, "+
			"though Linux 6.1 and 6.12 give none", p.Name)
	}
	return text.WriteThreads(w, counts)
}

func (s *settings) writeTables(cmd *cobra.Command, w io.Writer, events []perfdata.Event, p *load.Profile, shape aggregate.Options) error {
	table := s.table
	var comments string
	if !table.Hierarchy && !table.OnlyFields {
		table.Hidden, comments = singleColumns(p, s.keys)
	}
	if !s.header {
		comments = "# To display the perf.data header info, please use --header/--header-only options.\n#\n" + comments
	}
	if !table.Quiet {
		if _, err := fmt.Fprintf(w, "%s#\n# Total Lost Samples: %s\n#\n", comments, loss.Figure(p.Loss.LostSamples())); err != nil {
			return err
		}
	}
	sampled := func(event int) bool {
		return slices.ContainsFunc(p.Contexts, func(c aggregate.Context) bool { return c.Event == event })
	}
	rows := 0
	for _, shape.Events = range p.WithoutJoined(tables.Divide(events, s.grouping())) {
		if s.skipEmpty && !slices.ContainsFunc(shape.Events, sampled) {
			continue
		}
		histogram := aggregate.NewHistogram(p.Profile, shape)
		rows += len(histogram.Rows)
		title := tables.Title(events, shape.Events)
		if len(shape.Events) == 1 && p.WeightOf(shape.Events[0]) != "" {
			title = p.Title(shape.Events[0])
		}
		if err := table.Write(w, histogram, title); err != nil {
			return err
		}
	}
	if _, filtered := reading.Filter(cmd); filtered && rows == 0 && len(p.Cells) > 0 {
		cli.Noticef(cmd, nothingKept)
	}
	return nil
}

// singleColumns returns the columns in which a filter leaves one value, and the comment
// lines that stand in for them.
func singleColumns(p *load.Profile, keys []aggregate.Key) (hidden []aggregate.Key, comments string) {
	for _, key := range keys {
		if name, ok := p.Filter.Only(key, p.Frames); ok {
			hidden = append(hidden, key)
			comments += "# " + key.String() + ": " + safe.Text(name) + "\n"
		}
	}
	if len(hidden) == len(keys) {
		return nil, ""
	}
	return hidden, comments
}

const nothingKept = "the filters keep no samples. A name must be whole, and spelled as the report without them shows it"

func (s *settings) grouping() tables.Grouping {
	switch {
	case s.group:
		return tables.Together
	case s.recorded:
		return tables.AsRecorded
	}
	return tables.Apart
}
