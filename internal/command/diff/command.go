// Package diff is the diff command.
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/record"
)

type options struct {
	reading reading.Flags
	table   text.Diff

	sort, compute, percentage string
	before, after             []string
	children, json            bool
	limit                     cli.Limit
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "diff [flags] [old [new...]]",
		Short: "Compare two recordings, function by function",
		Long: `Diff prints each function's share of the old recording, and how that changed in the
new one. Functions are matched by name, so the binaries may have been rebuilt.
A ~ marks a change that sampling noise could explain.

The files are perf.data.old and perf.data unless they are given. With three or more, each
is compared with the first. With several runs for --old and --new, their spread sets the noise.`,
		Example: `  sideband diff
  sideband diff before.data after.data --sort dso
  sideband diff -c ratio --old 'before*.data' --new 'after*.data'
  sideband flame --diff before.data -i after.data`,
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	cli.FlagsAnywhere(cmd)
	o.reading.RegisterKinds(cmd)
	o.reading.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		switch flag.Name {
		case "comms":
			flag.Shorthand = "C"
		case "cpu":
			flag.Shorthand = ""
		case "input", "inline", "max-stack":
			return false
		}
		return true
	})
	f := cmd.Flags()
	f.StringVarP(&o.sort, "sort", "s", "dso,sym", "tell rows apart by these `keys`: "+aggregate.KeyNames()+", or a tracepoint's field")
	f.StringVarP(&o.compute, "compute", "c", "delta-abs", "compare by this `figure`: delta-abs, delta or ratio")
	f.IntVarP(&o.table.Order, "order", "o", 1, "order the rows by the baseline (0) or by the figure of the `n`th new file")
	f.StringArrayVar(&o.before, "old", nil, "a run of the old side, or a pattern of such `files`; may be repeated")
	f.StringArrayVar(&o.after, "new", nil, "a run of the new side, or a pattern of such `files`; may be repeated")
	f.BoolVar(&o.children, "children", false, "count what a function called as its own too")
	f.BoolVar(&o.json, "json", false, "print a line of JSON for each event")
	f.Var(&o.limit, "fail-above", "exit with 1 if the first event's count grew, with confidence, by more than this `percentage`")
	f.BoolVarP(&o.table.BaselineOnly, "baseline-only", "b", false, "leave out rows that the old recording lacks")
	f.BoolVarP(&o.table.Periods, "period", "p", false, "add columns of event counts")
	f.StringVar(&o.percentage, "percentage", "absolute", "shares are of all samples (absolute), or of those that the filters keep (relative)")
	f.StringVarP(&o.table.Separator, "field-separator", "t", "", "put this `text` between fields, in place of alignment")
	f.BoolVarP(&o.table.Quiet, "quiet", "q", false, "print no headings")
	return cmd
}

func (o *options) settle(sides int) (shape aggregate.Options, err error) {
	compute := slices.Index([]string{text.DeltaAbs: "delta-abs", text.Delta: "delta", text.Ratio: "ratio"}, strings.ToLower(o.compute))
	shape.Relative = strings.EqualFold(o.percentage, "relative")
	switch {
	case o.json && o.table.Separator != "":
		return shape, errors.New("--json and --field-separator exclude each other")
	case o.children && o.limit.Fraction != nil:
		return shape, errors.New("--fail-above sums the rows, which overlap with --children")
	case compute < 0:
		return shape, errors.New("--compute takes delta-abs, delta or ratio")
	case o.table.Order < 0 || o.table.Order >= sides:
		return shape, fmt.Errorf("--order takes 0 to %d", sides-1)
	case !shape.Relative && !strings.EqualFold(o.percentage, "absolute"):
		return shape, errors.New("--percentage takes absolute or relative")
	case o.table.Separator == ".":
		return shape, errors.New("--field-separator cannot be a dot, which stands for the separator inside names")
	}
	o.table.Compute = text.Compute(compute)
	shape.Children = o.children
	if more, ok := strings.CutPrefix(strings.TrimSpace(o.sort), "+"); ok {
		o.sort = "dso,sym," + more
	}
	shape.Keys = aggregate.ParseKeysAndFields(o.sort)
	return shape, nil
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	err := o.compare(cmd, args)
	if o.limit.Fraction != nil {
		return cli.Trouble(cmd, err)
	}
	return err
}

func (o *options) compare(cmd *cobra.Command, args []string) error {
	files, err := o.sides(args)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	shape, err := o.settle(len(files))
	if err != nil {
		return cli.Usagef("%w", err)
	}
	o.reading.Configure(cmd)
	sides := make([][]*load.Profile, len(files))
	for i, paths := range files {
		for _, path := range paths {
			profile, err := o.load(cmd, path, shape.Keys)
			if err != nil {
				return err
			}
			sides[i] = append(sides[i], profile)
		}
	}
	events, err := load.Compare(sides, shape, o.reading.Notice(cmd))
	if err != nil {
		return err
	}
	for _, e := range events {
		if o.json {
			err = o.table.WriteJSON(cmd.OutOrStdout(), e.Sides, e.Event, e.Unit, files)
		} else {
			o.table.Screen = display.Width(cmd)
			err = o.table.Write(cmd.OutOrStdout(), e.Sides, e.Event)
		}
		if err != nil {
			break
		}
	}
	// A reader that left early must not hide a failure.
	return cmp.Or(o.applyLimit(cmd, events[0], files[1:]), err)
}

// load returns a profile whose files have been closed.
func (o *options) load(cmd *cobra.Command, path string, keys []aggregate.Key) (*load.Profile, error) {
	r, err := o.reading.Open(cmd, path, load.Needs{Keys: keys, Stacks: o.children, Compared: true})
	if err != nil {
		return nil, err
	}
	if o.children && !r.Has(record.SampleCallchain) {
		return nil, errors.Join(fmt.Errorf("--children needs stacks, and %s has none. Record with -g", path), r.Close())
	}
	if o.children && r.Cut != "" {
		cli.Noticef(cmd, "the cut stacks of %s are missing from their callers' rows. Noise does not allow for that", path)
	}
	return r.Profile, r.Close()
}

// applyLimit tests the rows that the filters keep, together, for each new side.
func (o *options) applyLimit(cmd *cobra.Command, e load.EventComparison, files [][]string) (err error) {
	if o.limit.Fraction == nil {
		return nil
	}
	for i, c := range e.Sides {
		ratio, known := c.Kept.Ratio()
		if !known {
			return fmt.Errorf("--fail-above has nothing to compare with: the filters keep no old sample of %s", e.Event)
		}
		verdict := "not surely"
		if c.Exceeds(&c.Kept, *o.limit.Fraction) {
			verdict = "surely"
			err = cli.Exceeded
		}
		caveat := ""
		if !c.Repeated() {
			caveat = " That allows for sampling, but not for how much runs differ: give several with --old and --new."
		} else if c.FewRuns() {
			caveat = " With so few recordings even a large change is missed: give three or more a side."
		}
		cli.Noticef(cmd, "%s changed by %+.2f%% in %s, which is %s more than %v.%s",
			e.Event, 100*(ratio-1), strings.Join(files[i], ", "), verdict, &o.limit, caveat)
	}
	return err
}
