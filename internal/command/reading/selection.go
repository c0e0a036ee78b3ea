package reading

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/internal/timerange"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Selection is the samples that the flags keep.
type Selection struct {
	filters filters
	times   timerange.Ranges
}

// Select parses the filters, and refuses those that r cannot answer.
func (f *Flags) Select(cmd *cobra.Command, r *perfdata.Reader) (*Selection, error) {
	if f.maxStack == 0 && cmd.Flags().Changed("max-stack") {
		return nil, cli.Usagef("--max-stack 0 would keep no frames. Give 1 for the sampled address alone, or leave the flag out for all")
	}
	filters, err := f.filter.parse()
	if err != nil {
		return nil, err
	}
	times, err := f.timeRanges(cmd, r)
	if err != nil {
		return nil, err
	}
	if filters.cpus != nil && !AnyHas(r, record.SampleCPU) {
		return nil, errors.New("cannot keep only some CPUs: the samples do not say which they hit.\nRecord with --sample-cpu")
	}
	return &Selection{filters, times}, nil
}

// KeepsCPU applies --cpu.
func (s *Selection) KeepsCPU(cpu int32) bool {
	return s.filters.cpus == nil || s.filters.cpus.Has(int(cpu))
}

// KeepsSample applies the filters that need no names of code.
func (s *Selection) KeepsSample(sample *session.Sample) bool {
	return s.times.Contains(sample.Time) && s.KeepsCPU(sample.CPU) &&
		s.filters.keepContext(&aggregate.Context{Comm: sample.Thread.Comm, Thread: sample.Thread})
}

// ByFrame reports whether KeepsFrame leaves anything out.
func (s *Selection) ByFrame() bool { return len(s.filters.dsos) > 0 || s.filters.needSymbols() }

// KeepsFrame applies the other filters to the sampled address.
func (s *Selection) KeepsFrame(frame *stack.Frame) bool { return s.filters.keepFrame(frame) }
