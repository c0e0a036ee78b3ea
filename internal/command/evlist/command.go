// Package evlist is the evlist command.
package evlist

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/view/header"
)

type options struct {
	input input.Flags
	style header.ListStyle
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
	cmd.Flags().BoolVarP(&o.style.Attrs, "verbose", "v", false, "show every nonzero field of each event's attr")
	cmd.Flags().BoolVarP(&o.style.Rates, "freq", "F", false, "show the sampling frequency or period")
	cmd.Flags().BoolVarP(&o.style.Groups, "group", "g", false, "show groups in braces")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if o.style.Groups && (o.style.Attrs || o.style.Rates) {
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
	_, err = io.WriteString(cmd.OutOrStdout(), header.List(r.Events(), o.style))
	return err
}
