// Package diff is the diff command.
package diff

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/view/text"
)

type options struct {
	reading reading.Flags
	table   text.Diff

	sort, compute, percentage string
	order                     uint
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "diff [flags] [old [new]]",
		Short: "Compare two recordings, function by function",
		Long: `Diff prints each function's share of the old recording, and how that changed in the
new one. Functions are matched by name, so the binaries may have been rebuilt.
A ~ marks a change that sampling noise could explain.

The files are perf.data.old and perf.data unless they are given.`,
		Example: `  sideband diff
  sideband diff before.data after.data --sort dso
  sideband flame --diff before.data -i after.data`,
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	cli.FlagsAnywhere(cmd)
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
	f.UintVarP(&o.order, "order", "o", 1, "order the rows by the baseline (0) or by the figure (1)")
	f.BoolVarP(&o.table.BaselineOnly, "baseline-only", "b", false, "leave out rows that the old recording lacks")
	f.BoolVarP(&o.table.Periods, "period", "p", false, "add columns of event counts")
	f.StringVar(&o.percentage, "percentage", "absolute", "shares are of all samples (absolute), or of those that the filters keep (relative)")
	f.StringVarP(&o.table.Separator, "field-separator", "t", "", "put this `text` between fields, in place of alignment")
	f.BoolVarP(&o.table.Quiet, "quiet", "q", false, "print no headings")
	return cmd
}

func (o *options) settle(args []string) (shape aggregate.Options, err error) {
	compute := slices.Index([]string{text.DeltaAbs: "delta-abs", text.Delta: "delta", text.Ratio: "ratio"}, strings.ToLower(o.compute))
	shape.Relative = strings.EqualFold(o.percentage, "relative")
	switch {
	case len(args) > 2:
		return shape, errors.New("diff compares two recordings at a time")
	case slices.Contains(args, ""):
		return shape, errors.New("the name of a recording is empty")
	case compute < 0:
		return shape, errors.New("--compute takes delta-abs, delta or ratio")
	case o.order > 1:
		return shape, errors.New("--order takes 0 or 1")
	case !shape.Relative && !strings.EqualFold(o.percentage, "absolute"):
		return shape, errors.New("--percentage takes absolute or relative")
	case o.table.Separator == ".":
		return shape, errors.New("--field-separator cannot be a dot, which stands for the separator inside names")
	}
	o.table.Compute, o.table.ByBaseline = text.Compute(compute), o.order == 0
	if more, ok := strings.CutPrefix(strings.TrimSpace(o.sort), "+"); ok {
		o.sort = "dso,sym," + more
	}
	shape.Keys = aggregate.ParseKeysAndFields(o.sort)
	return shape, nil
}

func (o *options) run(cmd *cobra.Command, args []string) (err error) {
	shape, err := o.settle(args)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	o.reading.Configure(cmd)
	paths := []string{"perf.data.old", "perf.data"}
	copy(paths[2-len(args):], args) // as in perf, a single file is the new one
	var sides [2]*reading.Recording
	for i, path := range paths {
		if sides[i], err = o.reading.Open(cmd, path, load.Needs{Keys: shape.Keys}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, sides[i].Close()) }()
	}
	pairs, err := load.Align(sides[0].Profile, sides[1].Profile, o.reading.Notice(cmd))
	if err != nil {
		return err
	}
	for _, events := range pairs {
		var histograms [2]*aggregate.Histogram
		for i, side := range sides {
			shape.Events = events[i : i+1]
			histograms[i] = aggregate.NewHistogram(side.Profile.Profile, side.Filtered(shape))
		}
		if err := o.table.Write(cmd.OutOrStdout(), aggregate.Compare(histograms[0], histograms[1]), sides[1].Event(events[1]).Name); err != nil {
			return err
		}
	}
	return nil
}
