package session

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/stage"
)

// fieldStages returns the stage for tracepoints' fields, if any is wanted.
func (s *Session) fieldStages(options Options) []func() replay.Stage {
	fields := slices.DeleteFunc(slices.Clone(options.Labels.Names), hardware.IsLabel)
	use := stage.FieldUse{Labels: fields, Symbols: s.kernelSymbol}
	if options.Weight != stage.Latency {
		use.Weight = options.Weight
	}
	if len(use.Labels) == 0 && use.Weight == "" {
		return nil
	}
	return []func() replay.Stage{stage.Fields(use)}
}

func (s *Session) kernelSymbol(addr uint64) (name string, offset uint64) {
	f := s.Names.Frame(s.Names.InKernel(addr), names.Detail{Symbols: true})
	return f.Symbol, f.Address - f.Start
}

// Unpaired returns, once the batches have ended, how many starts and ends of pairs lacked their other half.
func (s *Session) Unpaired() int { return s.pairs.Unpaired }
