package top

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/live"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/view/browser"
	"github.com/sideband-perf/sideband/record"
)

// maxStacks bounds the profile.
const maxStacks = 1 << 15

// sampler feeds a live job's samples to a profiler.
type sampler struct {
	job      *capture.Live
	profiler *live.Profiler
	events   load.Joined
	filter   filter.Filter
	chains   bool // some of the events have call chains
	warn     func(string)
	warned   bool             // of stacks that are cut short
	sources  annotate.Sources // never read from: each annotation takes a copy, whose cache goes with it

	running sync.WaitGroup
	ended   chan struct{} // the profiler has had every sample
	err     error         // set before ended is closed

	last    browser.Snapshot
	final   bool // last has every sample
	since   time.Time
	counted uint64 // the samples up to since
}

// start begins to sample. The caller stops the sampler even after an error.
func (o *options) start(cmd *cobra.Command, job *capture.Live) (*sampler, error) {
	s := &sampler{job: job, ended: make(chan struct{}), warn: o.names.Notice(cmd), sources: *o.names.Sources(cmd)}
	s.filter = o.filter
	s.events = load.JoinKinds(job.Events(), aggregate.Labels(o.keys).Has(label.CPUType), o.names.KindsApart)
	s.chains = replay.AnyHas(job.Layout().Attrs(), record.SampleCallchain)
	s.profiler = live.New(job, live.Options{
		Session: o.session(cmd, s.chains),
		Stacks:  maxStacks,
		CPUs:    slices.Contains(o.keys, aggregate.CPU),
		Move:    s.events.Move,
	})
	s.running.Go(func() {
		defer close(s.ended)
		if panicked := parallel.Guard(func() { s.err = s.profiler.Run() }); panicked != nil {
			s.err = panicked
		}
		job.Stop()
	})
	err := job.Start(context.Background())
	s.since = time.Now()
	return s, err
}

// session says which samples to keep, and how to name them.
func (o *options) session(cmd *cobra.Command, chains bool) session.Options {
	request := o.names.Naming(cmd)
	options := request.Session()
	// Inlined functions would take the debug information of all that runs.
	options.Detail = names.Detail{Lines: slices.Contains(o.keys, aggregate.SourceLine) || slices.Contains(o.keys, aggregate.SourceFile)}
	options.Detail.Symbols = chains || options.Detail.Lines || o.filter.BySymbol() ||
		slices.Contains(o.keys, aggregate.Symbol) || slices.Contains(o.keys, aggregate.SymbolOffset)
	options.Labels = aggregate.Labels(o.keys)
	if o.hideKernel {
		options.Keep = func(e *replay.Event) bool { return e.Mode != record.ModeKernel }
	} else if o.hideUser {
		options.Keep = func(e *replay.Event) bool { return e.Mode != record.ModeUser }
	}
	return options
}

func (s *sampler) stop() error {
	s.job.Stop()
	s.running.Wait()
	return errors.Join(s.job.Close(), s.profiler.Close())
}

// refresh returns the present profile. That of a target that has ended stays as it was.
func (s *sampler) refresh(zero bool) (browser.Snapshot, error) {
	if s.final {
		return s.last, nil
	}
	select {
	case <-s.ended:
		if s.err != nil {
			return s.last, s.err
		}
		s.final = true
	default:
	}
	s.last = browser.Snapshot{Profile: s.profiler.Refresh(zero), Annotate: s.annotate}
	kept := s.filter // A copy, since the last snapshot may still be in use.
	kept.Widen(filter.Functions(s.last.Profile.Frames))
	s.last.KeepFrame = kept.KeepsFrame
	s.last.Status, s.last.Lossy = s.status()
	if text := s.profiler.Endings().Describe(s.job.Layout().Attrs()); text != "" && !s.warned {
		s.warned = true
		s.warn(text)
	}
	return s.last, nil
}

func (s *sampler) annotate(f *stack.Frame, keep func(*aggregate.Context) bool) (*annotate.Listing, annotate.Weights, error) {
	return s.profiler.Annotate(f, keep, new(s.sources))
}

// status tells the rate since the last refresh, and the loss since the start.
func (s *sampler) status() (text string, lossy bool) {
	account := s.job.Loss()
	sum, now := account.Sum(), time.Now()
	parts := []string{fmt.Sprintf("%.0f samples/s, %d in all", float64(sum.Samples-s.counted)/now.Sub(s.since).Seconds(), sum.Samples)}
	s.since, s.counted = now, sum.Samples
	if s.final {
		parts[0] = fmt.Sprintf("the target has ended, after %d samples", sum.Samples)
	}
	var advice loss.Advice
	if sum.Lost.N > 0 {
		advice.Lost = "lower -F or " + s.job.Rings().Enlarge()
	}
	causes := loss.Causes(sum, advice)
	if account.Metadata.N > 0 {
		causes = append(causes, loss.MetadataWarning(account.Metadata))
	}
	if missed := s.job.MissedBPF(); missed > 0 {
		causes = append(causes, fmt.Sprintf("BPF programs missed: %d", missed))
	}
	if sum.Lost.N == 0 {
		parts = append(parts, "lost "+loss.Figure(sum.Lost))
	}
	return strings.Join(append(parts, causes...), "; "), len(causes) > 0
}
