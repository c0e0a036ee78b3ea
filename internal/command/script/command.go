// Package script is the script command.
package script

import (
	"errors"
	"slices"

	printer "github.com/sideband-perf/sideband/internal/sink/script"
	"github.com/sideband-perf/sideband/perfdata"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/count/stored"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

type options struct {
	reading reading.Flags
	view    lines.Options
	fields  []string
	shown   []*shown

	relative, delta              bool
	dump, apart                  bool
	header, headerOnly, showInfo bool
}

// shown is one of the --show-*-events flags.
type shown struct {
	name, what string
	types      []record.Type
	on         bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "script [flags]",
		Short: "Print a recording sample by sample",
		Long: `Script prints every sample of a recording in time order, with its stack and its
tracepoint fields. The text is perf script's, so stack collapsers and profile
viewers take it. With --json, each line is one object.

Fields: comm pid tid cpu misc tod time period event trace ip sym symoff dso srcline
addr data_src weight ins_lat phys_addr data_page_size code_page_size iregs uregs
brstack brstacksym brstackoff bpf-output`,
		Example: `  sideband script | stackcollapse-perf.pl | flamegraph.pl > flame.svg
  sideband script -F +pid,+srcline --comms nginx --time 10%-20%
  sideband script --json | jq -r .symbol
  sideband record -e sched:sched_switch -o - -- ./app | sideband script`,
		Args: refuseScripts,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return o.flameGraph(cmd, args[len(flameWords):])
			}
			return o.run(cmd)
		},
	}
	o.registerReading(cmd)
	o.reading.RegisterSwitches(cmd)
	f := cmd.Flags()
	f.BoolVarP(&o.dump, "dump-raw-trace", "D", false, "also print every record's bytes and fields")
	f.BoolVar(&o.apart, "per-event-dump", false, "write each event's samples to a file of its own, INPUT.EVENT.dump")
	f.StringArrayVarP(&o.fields, "fields", "F", nil,
		"print these `fields`, or with + and - change the default ones.\nA prefix hw:, sw:, trace:, cache:, raw: or break: picks one type of event")
	f.BoolVarP(&o.view.HideChains, "hide-call-graph", "G", false, "print the sampled address in place of the stack")
	f.BoolVar(&o.view.JSON, "json", false, "print one JSON object on each line")
	f.BoolVar(&o.view.Nanoseconds, "ns", false, "print times to the nanosecond")
	f.BoolVar(&o.view.FullPaths, "full-source-path", false, "print the folders of source files too")
	f.BoolVar(&o.relative, "reltime", false, "print times since the first line")
	f.BoolVar(&o.delta, "deltatime", false, "print times since the line before")
	f.BoolVar(&o.header, "header", false, "begin with what the recording says of itself")
	f.BoolVar(&o.headerOnly, "header-only", false, "print only that")
	f.BoolVarP(&o.showInfo, "show-info", "I", false, "add the machine's topology to the header")
	o.shown = []*shown{
		{name: "task", what: "forks, new names and exits", types: []record.Type{record.TypeFork, record.TypeComm, record.TypeExit}},
		{name: "mmap", what: "new mappings", types: []record.Type{record.TypeMmap, record.TypeMmap2}},
		{name: "switch", what: "context switches", types: []record.Type{record.TypeSwitch, record.TypeSwitchCPUWide}},
		{name: "namespace", what: "namespaces", types: []record.Type{record.TypeNamespaces}},
		{name: "cgroup", what: "new cgroups", types: []record.Type{record.TypeCgroup}},
		{name: "lost", what: "losses of records", types: []record.Type{record.TypeLost}},
		{name: "round", what: "the ends of the recorder's rounds", types: []record.Type{record.TypeFinishedRound}},
		{name: "bpf", what: "BPF programs and their symbols", types: []record.Type{record.TypeKsymbol, record.TypeBPFEvent}},
		{name: "text-poke", what: "changes to the kernel's code", types: []record.Type{record.TypeKsymbol, record.TypeTextPoke}},
	}
	for _, s := range o.shown {
		f.BoolVar(&s.on, "show-"+s.name+"-events", false, "also print "+s.what)
	}
	return cmd
}

// registerReading adds the flags that report has, as perf script spells them.
func (o *options) registerReading(cmd *cobra.Command) {
	o.reading.RegisterAs(cmd, func(f *pflag.Flag) bool {
		switch f.Name {
		case "dsos":
			f.Shorthand = "" // -d is perf script's --debug-mode
		case "inline":
			f.Usage, f.DefValue = "show inlined functions in all stacks; by default, only in those that were unwound", "false"
		}
		return true
	})
}

func refuseScripts(_ *cobra.Command, args []string) error {
	if len(args) > 0 && !slices.Equal(args[:min(len(args), len(flameWords))], flameWords[:]) {
		return cli.Usagef("unexpected argument %q: sideband runs no Python or Perl scripts.\n"+
			"To read a file: -i FILE. To feed a program: sideband script --json | PROGRAM", args[0])
	}
	return nil
}

func (o *options) shows(t record.Type) bool {
	return slices.ContainsFunc(o.shown, func(s *shown) bool { return s.on && slices.Contains(s.types, t) })
}

func (o *options) settle() error {
	for _, fields := range o.fields {
		if err := o.view.Choice.Add(fields); err != nil {
			return cli.Usagef("-F: %w", err)
		}
	}
	switch {
	case o.relative && o.delta:
		return cli.Usagef("--reltime and --deltatime exclude each other")
	case o.view.JSON && o.dump:
		return cli.Usagef("-D has no JSON form")
	case o.view.JSON && (o.header || o.headerOnly):
		return cli.Usagef("the header has no JSON form. Print it with --header-only and no --json")
	}
	return nil
}

func (o *options) run(cmd *cobra.Command) (err error) {
	if err := o.settle(); err != nil {
		return err
	}
	o.reading.Configure(cmd)
	input.PaceForPrinting()
	r, err := o.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if o.headerOnly {
		input.Warn(cmd, r)
		return header.Write(cmd.OutOrStdout(), r, o.showInfo)
	}
	if stored.Holds(r) {
		return o.printCounts(cmd, r)
	}
	p, err := o.printer(cmd, r)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close()) }()
	if o.header {
		if err := header.Write(cmd.OutOrStdout(), r, o.showInfo); err != nil {
			return err
		}
	}
	if o.apart {
		return o.printApart(cmd, r, p)
	}
	return p.Print(cmd.OutOrStdout())
}

func (o *options) printer(cmd *cobra.Command, r *perfdata.Reader) (*printer.Printer, error) {
	request, err := o.reading.Request(cmd, r)
	if err != nil {
		return nil, err
	}
	_, size := r.Progress()
	options := printer.Options{Request: request, View: o.view, InlineAll: cmd.Flags().Changed("inline"), Records: o.shows, Stream: size == 0}
	options.Widen = func() (filter.Filter, error) { return o.reading.Widen(cmd, r, request) }
	if o.dump {
		options.Dump = printer.DumpToo
	}
	if o.relative {
		options.Times = printer.SinceFirst
	} else if o.delta {
		options.Times = printer.SincePrevious
	}
	return printer.New(r, options)
}
