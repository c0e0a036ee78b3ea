// Package evlist is the evlist command.
package evlist

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

type options struct {
	input                input.Flags
	verbose, freq, group bool
}

// New returns the command.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "evlist",
		Short: "List the events in a recording",
		Long:  "List the events in a recording, one a line, and with -v the settings that each was opened with.",
		Example: `  sideband evlist
  sideband evlist -v -i old.data`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.input.Register(cmd)
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, "show every nonzero field of each event's attr")
	cmd.Flags().BoolVarP(&o.freq, "freq", "F", false, "show the sampling frequency or period")
	cmd.Flags().BoolVarP(&o.group, "group", "g", false, "show groups in braces")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if o.group && (o.verbose || o.freq) {
		return cli.Usagef("--group cannot be combined with --verbose or --freq")
	}
	r, err := o.input.Open(cmd)
	if err != nil {
		return err
	}
	defer r.Close()
	if r.Info().Pipe { // it may describe an event anywhere
		for _, err := range r.Records() {
			if err != nil {
				return err
			}
		}
	}
	input.Warn(cmd, r)
	var out strings.Builder
	for _, line := range o.lines(r.Events()) {
		out.WriteString(safe.Text(line) + "\n")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

func (o *options) lines(events []perfdata.Event) (lines []string) {
	if o.group {
		for _, g := range header.Groups(events) {
			lines = append(lines, g.String())
		}
		return lines
	}
	for _, e := range events {
		line := e.Name
		switch {
		case o.verbose:
			line += ": " + header.Attr(e, ": ")
		case o.freq && e.Attr.Flags&record.FlagFreq != 0:
			line += fmt.Sprintf(": sample_freq=%d", e.Attr.SamplePeriod)
		case o.freq:
			line += fmt.Sprintf(": sample_period=%d", e.Attr.SamplePeriod)
		}
		lines = append(lines, line)
	}
	return lines
}
