// Package list is the list command.
package list

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/eventlist"
	"github.com/sideband-perf/sideband/internal/view/events"
	"github.com/sideband-perf/sideband/pmu"
)

type options struct {
	raw, json, details bool
	output, unit       string
	fetch              bool
	metricFiles        []string
}

// New returns the command.
func New() *cobra.Command { return newCommand(pmu.System(), eventlist.TryOpen) }

func newCommand(catalog *pmu.Catalog, try eventlist.Opener) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "list [hw|sw|tool|cache|pmu|tracepoint|metric|metricgroup|usdt:PATH|GLOB ...]",
		Short: "List the events that this machine has",
		Long: `List the events that -e takes on this machine.

An argument is a category or a pattern. A pattern matches any part of a name,
unless it has a colon: then it must match a whole tracepoint, system:name.
Generic hardware, cache and software events are listed if the kernel opens them.
After metric or metricgroup, other words choose among the metrics that -M takes.`,
		Example: `  sideband list
  sideband list hw cache
  sideband list 'sched:*'
  sideband list usdt:/usr/bin/python3
  sideband list --json faults`,
		ValidArgs: []string{"hw", "sw", "tool", "cache", "pmu", "tracepoint", "metric", "metricgroup"},
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd, eventlist.Finder{Catalog: catalog, Try: try, Unit: o.unit}, args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.raw, "raw-dump", false, "print only the names, on one line")
	flags.BoolVarP(&o.json, "json", "j", false, "print JSON")
	flags.BoolVar(&o.details, "details", false, "show the terms that each PMU event stands for")
	flags.StringVarP(&o.output, "output", "o", "", "write to this `file`")
	flags.StringVar(&o.unit, "unit", "", "list only the events of this `PMU`")
	flags.BoolVar(&o.fetch, "fetch", false, "download the vendor's tables of events and metrics for this CPU")
	flags.StringArrayVar(&o.metricFiles, "metrics-file", nil, "take more metrics from this JSON `file`")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func (o *options) run(cmd *cobra.Command, f eventlist.Finder, args []string) error {
	if o.raw && o.json {
		return cli.Usagef("give either --raw-dump or --json, not both")
	}
	if o.fetch {
		return fetchTables(cmd, args)
	}
	var out []byte
	var err error
	if slices.ContainsFunc(args, isMetricCategory) {
		out, err = o.listMetrics(cmd, f.Catalog, args)
	} else {
		out, err = o.listEvents(cmd, f, args)
	}
	if err != nil {
		return err
	}
	if o.output != "" {
		return os.WriteFile(o.output, out, 0o666)
	}
	_, err = cmd.OutOrStdout().Write(out)
	return err
}

func (o *options) listEvents(cmd *cobra.Command, f eventlist.Finder, args []string) ([]byte, error) {
	entries, others, err := markers(cmd, args)
	if err != nil {
		return nil, err
	}
	if len(others) > 0 || len(args) == 0 {
		found, err := f.Find(others)
		if err != nil {
			return nil, err
		}
		entries = append(found, entries...)
	}
	for _, notice := range f.Notices {
		cli.Noticef(cmd, "%s", notice)
	}
	switch {
	case o.json:
		return events.JSON(entries)
	case o.raw:
		return events.Names(entries), nil
	}
	file, ok := cmd.OutOrStdout().(*os.File)
	return events.Table(entries, events.Layout{
		Heading: o.output == "" && ok && term.IsTerminal(int(file.Fd())),
		Forms:   len(args) == 0 && o.unit == "",
		Details: o.details,
	}), nil
}
