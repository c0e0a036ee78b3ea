package top

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/view/browser"
	"github.com/sideband-perf/sideband/internal/view/terminal"
	"github.com/sideband-perf/sideband/record"
)

const defaultEntries = 20

func (o *options) run(cmd *cobra.Command) (err error) {
	config := o.names.Configure(cmd)
	if !cmd.Flags().Changed("children") {
		if o.children, err = config.Bool("top.children", true); err != nil {
			return err
		}
	}
	if o.recording.OffCPU && !cmd.Flags().Changed("zero") {
		o.zero = true // Weights that decay are no times.
	}
	r, err := o.open(cmd)
	if err != nil {
		return err
	}
	if err := load.CheckKeys(r.Events(), r.Header().TracingData, o.keys); err != nil {
		return errors.Join(err, r.Close())
	}
	s, err := o.start(cmd, r)
	defer func() { err = errors.Join(err, s.stop()) }()
	if err != nil {
		return err
	}
	view := browser.Options{Name: o.targetName(), Layout: o.table, Rows: int(o.entries), Notices: o.display.Notices}
	for _, i := range s.events.Kept[:len(s.events.Kept)-1] { // the last one brings the metadata
		view.Tables = append(view.Tables, browser.Table{Title: s.events.Events[i].Name, Events: []int{i}})
	}
	if o.recording.OffCPU {
		slices.Reverse(view.Tables) // The waits come last, and are what was asked for.
	}
	view.Shape = aggregate.Options{Keys: o.keys, Children: s.chains && o.children && !o.table.Hierarchy, Trees: s.chains, CallerFirst: o.children}
	view.Shape.KeepContext = o.filter.KeepsContext
	view.Live = &browser.Live{Interval: o.interval, Zero: o.zero, Refresh: s.refresh}
	first := browser.Snapshot{Profile: new(aggregate.Profile)}
	return o.display.Show(
		func() error { return browser.Browse(first, view) },
		func() error { return o.print(cmd.OutOrStdout(), s, view) },
	)
}

// open opens the events that the flags ask for.
func (o *options) open(cmd *cobra.Command) (*capture.Live, error) {
	job, err := o.recording.Job(cmd, nil)
	if err != nil {
		return nil, err
	}
	job.MaxMissedBPF = 1 // A run without end shows only their number.
	if slices.Contains(o.keys, aggregate.CPU) {
		job.Sampling.Fields |= record.SampleCPU
	}
	plan, err := job.Check()
	if err != nil {
		return nil, err
	}
	recordcmd.TuneForLive(job)
	return plan.OpenLive()
}

// print writes the tables at each refresh, until a signal comes or the target ends.
func (o *options) print(w io.Writer, s *sampler, view browser.Options) error {
	signals := workload.Interrupts()
	defer signal.Stop(signals)
	ticks := time.NewTicker(o.interval)
	defer ticks.Stop()
	for ended := false; !ended; {
		select {
		case received := <-signals:
			return terminal.Interrupted{Signal: received}
		case <-s.ended:
			ended = true
		case <-ticks.C:
		}
		snapshot, err := s.refresh(o.zero)
		if err != nil {
			return err
		}
		// A reader that has stalled must not keep a signal waiting.
		written := make(chan error, 1)
		go func() { written <- o.writeTables(w, snapshot, view) }()
		select {
		case received := <-signals:
			return terminal.Interrupted{Signal: received}
		case err := <-written:
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *options) writeTables(w io.Writer, snapshot browser.Snapshot, view browser.Options) error {
	var b strings.Builder
	fmt.Fprintf(&b, "# %s: %s\n", safe.Text(view.Name), safe.Text(snapshot.Status))
	table := o.table
	shape := view.Shape
	shape.KeepFrame = snapshot.KeepFrame
	table.SharesOnly = true
	table.Decayed = !o.zero
	for _, events := range view.Tables {
		shape.Events = events.Events
		h := aggregate.NewHistogram(snapshot.Profile, shape)
		if err := table.WriteFirst(&b, h, events.Title, int(min(cmp.Or(o.entries, defaultEntries), math.MaxInt32))); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
