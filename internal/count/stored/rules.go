package stored

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/topology"
	"github.com/sideband-perf/sideband/perf"
)

// Rules returns those that turn the recording's rounds into rows, split in some way.
// Call it after the first round.
func (r *Reader) Rules(split result.Split) (rules counting.Rules, err error) {
	rules = counting.Rules{NoScale: r.Settings.NoScale, CgroupNames: map[string]string{}}
	packages := false
	for _, e := range r.events {
		if e.note != nil && e.note.Cgroup != "" {
			rules.CgroupNames[e.note.Cgroup] = e.note.Cgroup
		}
		packages = packages || e.note != nil && e.note.PerPackage
	}
	anywhere := slices.Contains(r.cpus, perf.Any)
	switch {
	case split == result.PerThread:
		var threads []result.Place
		for _, thread := range r.threads {
			threads = append(threads, result.Place{Name: thread.Name, ID: int(thread.TID)})
		}
		rules.Places = counting.SplitNamedThreads(threads)
	case split != result.Whole && anywhere:
		err = errors.New("the recording has no counts by CPU. To make one that has: sideband stat record -a")
	default:
		rules.Places, err = counting.SplitLocated(r.cpus, split, packages && !anywhere, r.locate)
	}
	return rules, err
}

// locate finds a CPU in the recorded machine.
func (r *Reader) locate(cpu int) (topology.Location, error) {
	h := r.file.Header()
	if h.Topology == nil || cpu >= len(h.Topology.CPUs) {
		return topology.Location{}, fmt.Errorf("the recording does not say where CPU %d lies", cpu)
	}
	at := h.Topology.CPUs[cpu]
	location := topology.Location{Socket: max(0, int(at.Socket)), Die: max(0, int(at.Die)), Core: max(0, int(at.Core))}
	for _, node := range h.NUMANodes {
		if cpus, err := perf.ParseCPUs(node.CPUs); err == nil && cpus.Has(cpu) {
			location.Node = int(node.Node)
		}
	}
	return location, nil
}
