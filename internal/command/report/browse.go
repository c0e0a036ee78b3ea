package report

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/tables"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/view/browser"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/internal/view/losses"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
)

// textOnly names the flags that ask for what the browser does not show.
func (s *settings) textOnly() []string {
	flags := []string{"header", "header-only", "stats", "loss", "histogram", "field-separator", "quiet"}
	flags = append(flags, "dump-raw-trace", "tasks", "mmaps", "threads", "fields", "column-widths", "verbose")
	flags = append(flags, "show-cpu-utilization", "showcpuutilization")
	if style := s.table.CallGraph.Style; style == text.Flat || style == text.Folded {
		flags = append(flags, "call-graph")
	}
	return flags
}

func (s *settings) browse(cmd *cobra.Command, r *perfdata.Reader, p *load.Profile, shape aggregate.Options) error {
	o := browser.Options{Name: s.reading.Input.Name(cmd), Shape: shape, Layout: s.table, Notices: s.display.Notices}
	sampled := p.Sampled()
	for _, events := range p.WithoutJoined(tables.Divide(p.Events(), s.grouping())) {
		if !s.skipEmpty || slices.ContainsFunc(events, func(event int) bool { return slices.Contains(sampled, event) }) {
			o.Tables = append(o.Tables, browser.Table{Title: tables.Title(p.Events(), events), Events: events})
		}
	}
	if len(o.Tables) == 0 {
		return nil // a notice says that there are no samples
	}
	if _, filtered := reading.Filter(cmd); filtered && len(p.Cells) > 0 && !slices.ContainsFunc(o.Tables, func(t browser.Table) bool {
		shape.Events = t.Events
		return len(aggregate.NewHistogram(p.Profile, shape).Rows) > 0
	}) {
		cli.Noticef(cmd, nothingKept)
		return nil
	}
	var about strings.Builder
	if err := losses.Text(&about, p.Loss); err != nil {
		return err
	}
	about.WriteByte('\n')
	if err := header.Write(&about, r, s.showInfo); err != nil {
		return err
	}
	o.Header = about.String()
	sources := s.reading.Sources(cmd)
	code := func(f *stack.Frame, keep func(*aggregate.Context) bool) (*annotate.Listing, annotate.Weights, error) {
		return annotate.OfFrame(p.Names, p.Profile, f, keep, sources)
	}
	return browser.Browse(browser.Snapshot{Profile: p.Profile, Annotate: code}, o)
}
