package session

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stack"
)

// hardwareStages returns the stages for memory accesses and branches, if any is wanted.
func (s *Session) hardwareStages(options Options) (stages []func() replay.Stage) {
	labels := options.Labels.Names
	needsSymbols := func(label string) bool {
		return label == hardware.DataSymbol || label == hardware.FromSymbol || label == hardware.ToSymbol
	}
	detail := names.Detail{Symbols: slices.ContainsFunc(labels, needsSymbols)}
	name := func(l stack.Location) stack.Frame { return s.Names.Frame(l, detail) }
	if slices.ContainsFunc(labels, hardware.IsAccessLabel) {
		stages = append(stages, hardware.LabelAccesses(labels, name))
	}
	switch options.Subject {
	case hardware.Accesses:
		stages = append(stages, hardware.WeighAccesses(&s.unweighed))
	case hardware.Branches:
		stages = append(stages, hardware.SplitBranches(labels, name))
	case hardware.Paths:
		stages = append(stages, hardware.FollowBranches)
	case hardware.Samples:
	}
	return stages
}

// Unweighed returns, once the batches have ended, how many memory accesses had no latency.
func (s *Session) Unweighed() int64 { return s.unweighed.Load() }
