package counting

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/sideband-perf/sideband/internal/topology"
	"github.com/sideband-perf/sideband/internal/view/counts"
	"github.com/sideband-perf/sideband/perf"
)

// Places says which row each reading belongs to. The zero value puts all in one.
type Places struct {
	split    counts.Split
	list     []counts.Place // in the order of output
	index    map[int]int    // into list, by CPU or thread
	packages map[int]topology.Location
}

// SplitCPUs groups CPUs by their location in sysfs. It reads nothing that neither the
// split nor packages, which is for events that each package reports once, calls for.
func SplitCPUs(sysfs fs.FS, cpus []int, split counts.Split, packages bool) (*Places, error) {
	p := &Places{split: split, index: make(map[int]int), packages: make(map[int]topology.Location)}
	type pool struct {
		cpu   int
		order []int
		place counts.Place
	}
	var pools []pool
	for _, cpu := range cpus {
		var at topology.Location
		if split.Pools() || packages {
			var err error
			if at, err = topology.Locate(sysfs, cpu); err != nil {
				return nil, err
			}
			p.packages[cpu] = topology.Location{Socket: at.Socket, Die: at.Die}
		}
		order, place := placeOf(split, cpu, at)
		pools = append(pools, pool{cpu, order, place})
	}
	slices.SortFunc(pools, func(a, b pool) int { return slices.Compare(a.order, b.order) })
	for _, pool := range pools {
		if len(p.list) == 0 || p.list[len(p.list)-1] != pool.place {
			p.list = append(p.list, pool.place)
		}
		p.index[pool.cpu] = len(p.list) - 1
	}
	return p, nil
}

func placeOf(split counts.Split, cpu int, at topology.Location) (order []int, place counts.Place) {
	switch split {
	case counts.PerCPU:
		return []int{cpu}, counts.Place{ID: cpu}
	case counts.PerCore:
		return []int{at.Socket, at.Die, at.Core}, counts.Place{Name: fmt.Sprintf("S%d-D%d-C%d", at.Socket, at.Die, at.Core)}
	case counts.PerDie:
		return []int{at.Socket, at.Die}, counts.Place{Name: fmt.Sprintf("S%d-D%d", at.Socket, at.Die)}
	case counts.PerSocket:
		return []int{at.Socket}, counts.Place{Name: fmt.Sprintf("S%d", at.Socket)}
	case counts.PerNode:
		return []int{at.Node}, counts.Place{Name: fmt.Sprintf("N%d", at.Node)}
	default:
		return nil, counts.Place{}
	}
}

// SplitThreads gives each thread a place, under the name that it has now.
func SplitThreads(tids []int) *Places {
	p := &Places{split: counts.PerThread, index: make(map[int]int)}
	for _, tid := range tids {
		p.addThread(tid)
	}
	return p
}

func (p *Places) addThread(tid int) {
	name, _ := perf.ThreadName(tid) // a thread that has exited is still counted
	p.index[tid], p.list = len(p.list), append(p.list, counts.Place{Name: cmp.Or(name, "unknown"), ID: tid})
}

// of returns the index of a reading's place. A figure of no CPU or thread is shown in the first.
func (p *Places) of(reading perf.Reading) int {
	if p.split != counts.PerThread {
		return p.index[reading.CPU]
	}
	if _, known := p.index[reading.Thread]; !known && reading.Thread != perf.Any {
		p.addThread(reading.Thread) // it was born while its process was being attached
	}
	return p.index[reading.Thread]
}

func (p *Places) place(index int) counts.Place {
	if index >= len(p.list) {
		return counts.Place{}
	}
	return p.list[index]
}
