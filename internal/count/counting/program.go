package counting

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const runsEvent = "bpf-runs"

var errMissesUnknown = errors.New("this kernel does not count them for this program")

func (s *Set) openPrograms(r Request) error {
	var specs []record.Spec
	for _, spec := range r.Specs {
		if spec.Tool == record.ToolNone {
			specs = append(specs, spec)
		} else {
			s.add(spec, SourceTool)
		}
	}
	for _, id := range r.Programs {
		cost, err := bpf.OpenCost(id, specs)
		if err != nil {
			return err
		}
		s.parts = append(s.parts, cost)
		first := len(s.lines)
		info := cost.Program()
		s.addCost(cost, specs)
		unseen, err := s.unseenRuns(cost)
		if err != nil {
			return err
		}
		s.programs = append(s.programs, &measuredProgram{cost: cost, first: first, end: len(s.lines), unseen: unseen})
		for _, l := range s.lines[first:] {
			l.Program = result.Program{ID: uint32(info.ID), Name: info.Name}
		}
	}
	return nil
}

func (s *Set) addCost(cost *bpf.Cost, specs []record.Spec) {
	if reason, ok := reasonOf(cost.Fallback()); ok {
		s.notice(fmt.Sprintf("cannot probe the BPF program: %s. "+
			"Taking its runs and time from the kernel's statistics.", strings.TrimSuffix(reason, ".")))
	}
	for _, counter := range []perf.Counter{cost.Runs(), cost.RunTime()} {
		s.add(counter.Spec(), sourceBPF).counters = []perf.Counter{counter}
	}
	var refused []refusal
	for i, spec := range specs {
		l := s.add(spec, sourceBPF)
		counter, err := cost.Event(i)
		l.Err = err
		if err == nil {
			l.counters = []perf.Counter{counter}
		} else if reason, ok := reasonOf(err); ok && !errors.Is(err, errors.ErrUnsupported) {
			l.Err = errors.New(reason)
			refused = append(refused, refusal{l, reason})
		}
	}
	for _, message := range describe("cannot count %s for a BPF program: %s.", refused) {
		s.notice(message)
	}
	s.add(record.Spec{Name: "bpf-recursion-misses"}, sourceBPF).measure = func() (uint64, error) {
		if misses, known := cost.Misses(); known {
			return misses, nil
		}
		return 0, errMissesUnknown
	}
	s.addOverhead(cost, specs)
}

// addOverhead adds a row for the time that measuring took, and says how much of it the counts include.
func (s *Set) addOverhead(cost *bpf.Cost, specs []record.Spec) {
	overhead, err := cost.Overhead()
	l := s.add(record.Spec{Name: "bpf-overhead", Unit: "ns"}, sourceBPF)
	if err != nil {
		l.Err = err
		return
	}
	l.measure = func() (uint64, error) {
		runs, err := cost.Runs().Read()
		return uint64(math.Round(max(0, overhead.Added) * float64(runs.Value))), err
	}
	floors := []string{fmt.Sprintf("%.0f ns", overhead.RunTime)}
	for i, floor := range overhead.Events {
		if _, err := cost.Event(i); err != nil || floor < 0.5 {
			continue
		}
		name := specs[i].Name
		if metric.IsClock(specs[i].Attr) {
			name = "ns of " + name
		}
		floors = append(floors, fmt.Sprintf("%.0f %s", floor, name))
	}
	baseline := fmt.Sprintf("the counts of program %d include part of the overhead: an empty program reads %s a run.",
		cost.Program().ID, strings.Join(floors, ", "))
	s.Baselines = append(s.Baselines, baseline)
}
