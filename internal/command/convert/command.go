// Package convert is the convert command.
package convert

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/view/export"
	"github.com/sideband-perf/sideband/internal/view/pprof"
	"github.com/sideband-perf/sideband/record"
)

type options struct {
	reading           reading.Flags
	to, output, event string
	labels            string
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "convert --to folded|pprof|firefox [flags]",
		Short: "Write a recording in another tool's format",
		Long: `Convert writes the samples of one event, with their names, as folded stacks, as a
pprof profile, or for the Firefox Profiler.`,
		Example: `  sideband convert --to folded | flamegraph.pl > flame.svg
  sideband convert -i perf.data --to pprof -o cpu.pb.gz && go tool pprof cpu.pb.gz
  sideband convert --to firefox -o profile.json`,
		DisableFlagsInUseLine: true,
		Args:                  cli.NoArgs,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.reading.Register(cmd)
	o.reading.RegisterWeight(cmd)
	f := cmd.Flags()
	f.StringVar(&o.labels, "labels", "", "for folded and pprof: label samples with these `fields` of their tracepoint, or cgroup")
	f.StringVar(&o.to, "to", "", "the `format`: folded, pprof or firefox")
	f.StringVarP(&o.output, "output", "o", output.Stdout, "write this `file`, or - for standard output")
	f.StringVarP(&o.event, "event", "e", "", "convert this `event`, or wall-clock for a clock and the waits together (default: the first that has samples)")
	return cmd
}

// A format writes a recording that has been narrowed to one event.
type format func(io.Writer, *reading.Recording, int) error

func (o *options) format(cmd *cobra.Command) (format, load.Needs, error) {
	needs := load.Needs{Keys: []aggregate.Key{aggregate.Comm}, Stacks: true, Names: true}
	if o.labels != "" {
		needs.Keys = append(needs.Keys, aggregate.ParseKeysAndFields(o.labels)...)
	}
	if i := slices.IndexFunc(needs.Keys[1:], func(k aggregate.Key) bool { return !k.IsLabel() }); i >= 0 {
		return nil, needs, cli.Usagef("--labels takes fields of tracepoints, or cgroup. For a field, write EVENT.%s", needs.Keys[1+i])
	}
	switch strings.ToLower(strings.TrimSpace(o.to)) {
	case "folded":
		return writeFolded, needs, nil
	case "firefox":
		if o.labels != "" || o.reading.Weight != "" {
			return nil, needs, cli.Usagef("--labels and --weight go with folded and pprof")
		}
		needs.Keys = append(needs.Keys, aggregate.TID)
		needs.Moments, needs.Labels = true, true
		needs.Wall = o.event == ""
		return writeFirefox, needs, nil
	case "pprof":
		if out, ok := cmd.OutOrStdout().(*os.File); ok && o.output == output.Stdout && term.IsTerminal(int(out.Fd())) {
			return nil, needs, cli.Usagef("will not write a pprof profile to a terminal. Name a file with -o")
		}
		needs.Keys = append(needs.Keys, aggregate.TID, aggregate.CPU)
		needs.Span, needs.Lines, needs.Labels = true, true, true
		return writePprof, needs, nil
	}
	return nil, needs, cli.Usagef("--to takes folded, pprof or firefox")
}

func (o *options) run(cmd *cobra.Command) (err error) {
	write, needs, err := o.format(cmd)
	if err != nil {
		return err
	}
	if err := output.Check(o.output); err != nil {
		return err
	}
	wall := strings.EqualFold(strings.TrimSpace(o.event), load.WallTitle)
	needs.Wall = needs.Wall || wall
	o.reading.Configure(cmd)
	o.reading.KindsApart = load.NamesKindOfCore(o.event)
	r, err := o.reading.Open(cmd, "", needs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	var event int
	switch lacking := r.CheckWall(); {
	case needs.Wall && lacking == nil:
		event = r.JoinWall()
	case wall:
		return lacking
	default:
		if event, err = o.chooseEvent(cmd, r); err != nil {
			return err
		}
	}
	if needs.Moments { // A timeline shows the waits beside any event.
		r.Narrow(event, r.WaitEvent())
	} else {
		r.Narrow(event)
	}
	if len(r.Cells) == 0 {
		return fmt.Errorf("the filters keep none of the samples of %s, so nothing was written", r.Name)
	}
	return output.Write(cmd, o.output, func(w io.Writer) error { return write(w, r, event) })
}

func (o *options) chooseEvent(cmd *cobra.Command, r *reading.Recording) (int, error) {
	sampled := r.Sampled()
	switch {
	case len(sampled) == 0:
		return 0, errors.New("there is nothing to convert, so nothing was written")
	case o.event == "" && len(sampled) > 1:
		cli.Noticef(cmd, "converting only %s. To choose among %s: -e EVENT", r.Event(sampled[0]).Name, r.EventNames())
		fallthrough
	case o.event == "":
		return sampled[0], nil
	}
	if event, ok := r.FindEvent(o.event); ok {
		return event, nil
	}
	return 0, fmt.Errorf("%s has no samples of %s. It has %s", r.Name, o.event, r.EventNames())
}

func writeFolded(w io.Writer, r *reading.Recording, index int) error {
	if r.WeightOf(index) != "" || r.Waits(index) {
		return export.FoldedWeights(w, r.Profile.Profile)
	}
	return export.Folded(w, r.Profile.Profile)
}

func writeFirefox(w io.Writer, r *reading.Recording, index int) error {
	event := r.Event(index)
	if event.Attr.SampleType&record.SampleTime == 0 {
		return errors.New("the Firefox Profiler needs times, and the samples carry none.\nRecord with -T")
	}
	about := export.Recording{Title: event.Name, Clock: r.Unit(index) == unit.Nanoseconds, SampleWaits: r.Waits(index)}
	if clock := r.Reader.Header().Clock; clock != nil {
		about.Epoch = clock.Wall - clock.Time
	}
	return export.Firefox(w, r.Profile.Profile, r.Moments, about)
}

func writePprof(w io.Writer, r *reading.Recording, index int) error {
	event := r.Event(index)
	first, last := r.Span()
	p := &pprof.Profile{
		Profile: r.Profile.Profile, Event: event.Name, Unit: r.Unit(index),
		Weight:   r.WeightOf(index),
		CPUs:     event.Attr.SampleType&record.SampleCPU != 0,
		Duration: time.Duration(last - first), Comments: loss.Warnings(r.Loss),
	}
	if clock := r.Reader.Header().Clock; clock != nil && first != 0 {
		p.Start = time.Unix(0, int64(clock.Wall-clock.Time+first))
	}
	return pprof.Write(w, p)
}
