package counting

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
)

// unseenRuns returns why some runs of a program cannot be measured, or "". Probes see the runs
// of a freplace program, but a tail call jumps past them.
func (s *Set) unseenRuns(cost *bpf.Cost) (string, error) {
	program := cost.Program()
	if program.Type == "ext" && cost.Fallback() != nil {
		return meter.Replaces, nil
	}
	targets, err := s.tailCalls.Targets()
	if targets[ebpf.ProgramID(program.ID)] {
		return meter.TailCalled, nil
	}
	return "", err
}

// A measuredProgram is a BPF program with its lines.
type measuredProgram struct {
	cost   *bpf.Cost
	first  int    // the line of its runs
	end    int    // past its last line
	unseen string // why runs may be missing
}

// markUnseenRuns looks anew each time, since a program can enter an array of programs at any moment.
func (s *Set) markUnseenRuns(counts []Count) (err error) {
	for _, p := range s.programs {
		if p.unseen == "" {
			if p.unseen, err = s.unseenRuns(p.cost); err != nil {
				return err
			}
		}
		if p.unseen == "" {
			continue
		}
		ran := slices.ContainsFunc(counts[p.first].Readings, func(r perf.Reading) bool { return r.Value > 0 })
		for i := p.first; i < p.end; i++ {
			switch c := &counts[i]; {
			case c.Err != nil || s.lines[i].measure != nil:
			case ran:
				c.AtLeast = p.unseen
			default:
				c.Err = errors.New(p.unseen)
			}
		}
	}
	return nil
}
