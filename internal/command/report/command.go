// Package report is the report command.
package report

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/view/text"
)

const defaultSort = "comm,dso,sym"

type options struct {
	reading reading.Flags
	display display.Display
	table   text.Table

	sort, percentage       string
	fields, widths         string
	parent, ignoredCallees string
	excludeOther           bool
	quantum                string
	nanoseconds            bool
	callGraphs             []string
	children, inverted     bool
	group                  bool
	skipEmpty              bool

	header, headerOnly, showInfo bool
	stats, loss, json            bool
	spread                       bool
	dump, tasks, mmaps, threads  bool

	accesses, branches, paths bool
}

// New returns the command.
func New() *cobra.Command { return newCommand(new(options)) }

func newCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [flags]",
		Short: "Show where a recording's samples fell",
		Long: `Report reads a recording, sideband's or perf's, and shows the share of each
command, file and function, with call graphs if it was recorded with -g.

On a terminal it opens a browser, in which ? lists the keys. --stdio or a pipe gives text.`,
		Example: `  sideband report
  sideband report --no-children -g none --percent-limit 1
  sideband report --sort dso --comms nginx --time 50%-100%
  sideband record -o - -- ./app | sideband report -i -`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.display.Close(o.run(cmd)) },
	}
	o.reading.Register(cmd)
	f := cmd.Flags()
	o.display.Register(cmd)
	o.reading.RegisterWeight(cmd)
	o.reading.RegisterKinds(cmd)
	o.reading.RegisterSwitches(cmd)
	o.reading.RegisterSymbolFilter(cmd)
	o.registerSubjects(f)
	o.registerColumns(f)
	o.registerParents(f)
	f.BoolVarP(&o.dump, "dump-raw-trace", "D", false, "print every record's bytes and fields, in place of the profile")
	f.BoolVar(&o.tasks, "tasks", false, "list the recording's threads, in place of the profile")
	f.BoolVar(&o.mmaps, "mmaps", false, "list the threads with their mappings, in place of the profile")
	f.BoolVarP(&o.threads, "threads", "T", false, "end with each thread's event counts, which record -s saves")
	f.BoolVar(&o.spread, "histogram", false, "print how the samples' weights are spread, in place of the profile")
	f.StringVarP(&o.sort, "sort", "s", defaultSort, "tell rows apart by these `keys`: "+aggregate.KeyNames()+", or a tracepoint's field")
	f.BoolVar(&o.children, "children", true, "credit samples to their callers too; --no-children ranks by a function's own")
	f.StringArrayVarP(&o.callGraphs, "call-graph", "g", nil,
		"call graph `settings`, any of: graph|fractal|flat|folded|none, THRESHOLD[,LIMIT],\ncaller|callee, function|address|srcline, percent|period|count")
	cli.OptionalWord(cmd, "call-graph", "graph,0.5")
	f.BoolVarP(&o.inverted, "inverted", "G", false, "same as -g caller")
	f.BoolVarP(&o.table.Samples, "show-nr-samples", "n", false, "add a column of sample counts")
	f.BoolVar(&o.table.Periods, "show-total-period", false, "add a column of event counts")
	f.Float64Var(&o.table.PercentLimit, "percent-limit", 0, "leave out rows and branches under this `percent`")
	f.StringVar(&o.percentage, "percentage", "absolute", "the `kind` of share: absolute, of all samples, or relative, of those that the filters keep")
	f.BoolVar(&o.group, "group", false, "show all events side by side; --no-group splits recorded groups too")
	f.BoolVar(&o.skipEmpty, "skip-empty", true, "leave out events without samples")
	f.StringVarP(&o.table.Separator, "field-separator", "t", "", "put this `text` between fields, in place of alignment")
	f.BoolVarP(&o.table.Quiet, "quiet", "q", false, "print no headings")
	f.BoolVar(&o.header, "header", false, "begin with what the recording says of itself")
	f.BoolVar(&o.headerOnly, "header-only", false, "print only what the recording says of itself")
	f.BoolVarP(&o.showInfo, "show-info", "I", false, "add the machine's topology to the header")
	f.BoolVar(&o.stats, "stats", false, "count the records of each type")
	f.BoolVar(&o.loss, "loss", false, "print what the recording lacks")
	f.BoolVar(&o.json, "json", false, "with --loss: print JSON")
	return cmd
}
