// Package flame is the flame command.
package flame

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/flame"
)

type options struct {
	reading   reading.Flags
	recording recordcmd.Flags
	recorder  recorder

	output, diff, title, save string
	annotate                  uint
	wall                      bool
}

// New returns the command.
func New() *cobra.Command { return newCommand(recordcmd.Record) }

func newCommand(r recorder) *cobra.Command {
	o := &options{recorder: r}
	cmd := &cobra.Command{
		Use:   "flame [flags] [--] [command [args]]",
		Short: "Make a flame graph, as one web page",
		Long: `Flame records a command or running processes, or reads a recording, and writes one
page that needs no network: a flame graph with a timeline, a table of functions, and
the annotated code of the hottest ones.

With a command, -p, -t, -u, -a, -C or -G it records, until the command ends or Ctrl-C.
With -i, the flags -p, -t and -C choose among the file's samples.`,
		Example: `  sideband flame -- ./app
  sideband flame --wall -- ./app
  sideband flame -p 1234 -o app.html -- sleep 10
  sideband flame -i perf.data -o app.svg
  sideband flame --diff perf.data.old -i perf.data`,
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	o.reading.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		switch flag.Name {
		case "pid":
			flag.Shorthand, flag.Usage = "p", "record these running `processes`; with -i, keep only them"
		case "tid":
			flag.Shorthand, flag.Usage = "t", "record these running `threads`; with -i, keep only them"
		case "cpu":
			flag.Usage = "record these `CPUs`; with -i, keep only them"
		case "comms":
			flag.Shorthand = "" // record's -c is a period
		}
		return true
	})
	o.reading.RegisterWeight(cmd)
	o.reading.RegisterKinds(cmd)
	f := cmd.Flags()
	f.StringVarP(&o.output, "output", "o", "flame.html", "write this `file`, or - for standard output; a name that ends in .svg gives a picture")
	f.StringVar(&o.diff, "diff", "", "colour by the change from this old `recording`")
	f.StringVar(&o.title, "title", "", "the page's `heading` (default: the busiest command)")
	f.UintVar(&o.annotate, "annotate", 50, "put the source and code of the `n` hottest functions in the page; 0 for none")
	f.BoolVar(&o.wall, "wall", false, "show the time that threads wait beside the time that they run")
	o.registerRecording(cmd)
	return cmd
}

func (o *options) run(cmd *cobra.Command, argv []string) (err error) {
	records, err := o.settle(cmd, argv)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	if err := output.Check(o.output); err != nil {
		return err
	}
	o.reading.Configure(cmd)
	var before *reading.Recording
	if o.diff != "" { // first, so that a wrong name costs no recording
		if before, err = o.reading.Open(cmd, o.diff, o.needs(false)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, before.Close()) }()
	}
	var after *reading.Recording
	var status cli.Status
	if records {
		after, status, err = o.record(cmd, argv)
	} else {
		after, err = o.reading.Open(cmd, "", o.needs(true))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(o.write(cmd, before, after), after.Close()); err != nil || status == 0 {
		return err
	}
	return status
}

func (o *options) needs(timeline bool) load.Needs {
	n := needs(timeline)
	n.Wall = o.wall
	n.QuietCut = !isSVG(o.output) // The page's header warns of them.
	return n
}

func needs(timeline bool) load.Needs {
	keys := []aggregate.Key{aggregate.Comm, aggregate.TID}
	return load.Needs{Keys: keys, Stacks: true, Names: true, CutStacks: true, Timeline: timeline}
}

func isSVG(path string) bool { return strings.EqualFold(filepath.Ext(path), ".svg") }

func writer(page *flame.Page, path string) func(io.Writer) error {
	if isSVG(path) {
		return page.WriteSVG
	}
	return page.Write
}

func (o *options) write(cmd *cobra.Command, before, after *reading.Recording) error {
	page, err := o.page(cmd, before, after)
	if err != nil {
		return err
	}
	if err := output.Write(cmd, o.output, writer(page, o.output)); err != nil || o.output == output.Stdout {
		return err
	}
	_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "[ sideband flame: Wrote %s (samples: %d) ]\n", safe.Text(o.output), page.Profile.Samples())
	return nil
}
