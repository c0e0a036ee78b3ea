package script

import (
	"bufio"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/count/stored"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/perfdata"
)

// printCounts prints each reading of a recording that stat record made. An event that was not counted has no line.
func (o *options) printCounts(cmd *cobra.Command, r *perfdata.Reader) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if !slices.Contains([]string{"input", "force", "header", "show-info"}, f.Name) {
			err = cli.Usagef("--%s is for samples, and the recording holds counts. Try: sideband stat report", f.Name)
		}
	})
	if err == nil && o.header {
		err = header.Write(cmd.OutOrStdout(), r, o.showInfo)
	}
	if err != nil {
		return err
	}
	defer input.Warn(cmd, r)
	out := bufio.NewWriter(cmd.OutOrStdout())
	fmt.Fprintf(out, "%3s %8s %15s %15s %15s %15s %s\n", "CPU", "THREAD", "VAL", "ENA", "RUN", "TIME", "EVENT")
	counts := stored.NewReader(r)
	var previous, last counting.Snapshot
	defer func() { warnOfCaveats(cmd, last) }() // The last round has the caveats of all.
	for round, err := range counts.Rounds() {
		if err != nil {
			return err
		}
		last = round.Snapshot
		shown := round.Since(previous)
		if counts.Settings.Split != result.Whole { // Only then does perf 6.1 print each interval by itself.
			previous = round.Snapshot
		}
		for _, c := range shown.Counts {
			if c.Err != nil {
				continue
			}
			for _, at := range c.Readings {
				fmt.Fprintf(out, "%3d %8d %15d %15d %15d %15d %s\n",
					at.CPU, at.Thread, at.Value, at.Enabled, at.Running, int64(round.At), safe.Text(c.Spec.Name))
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// warnOfCaveats tells what perf's columns have no place for.
func warnOfCaveats(cmd *cobra.Command, snapshot counting.Snapshot) {
	for _, c := range snapshot.Counts {
		if c.AtLeast != "" {
			cli.Noticef(cmd, "the count of %s is a lower bound: %s", c.Spec.Name, c.AtLeast)
		}
		if c.Inexact != "" {
			cli.Noticef(cmd, "the count of %s is inexact: %s", c.Spec.Name, c.Inexact)
		}
	}
}
