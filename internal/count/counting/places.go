package counting

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/topology"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/perf"
)

// Places says which row each reading belongs to. The zero value puts all in one.
type Places struct {
	split    result.Split
	list     []result.Place // in the order of output
	index    map[int]int    // into list, by CPU or thread
	packages map[int]topology.Location
}

// SplitCPUs groups CPUs by their location in sysfs. Set packages if any event is reported once by
// each package. It reads sysfs only for that, or for a split into pools.
func SplitCPUs(sysfs fs.FS, cpus []int, split result.Split, packages bool) (*Places, error) {
	return SplitCPUsAt(sysfs, cpus, split, 0, packages)
}

// SplitCPUsAt is SplitCPUs with the level of the caches to split by, or 0 for the last.
func SplitCPUsAt(sysfs fs.FS, cpus []int, split result.Split, cacheLevel int, packages bool) (*Places, error) {
	locate := func(cpu int) (topology.Location, error) { return topology.Locate(sysfs, cpu) }
	return splitCPUs(machine{locate, sysfs, cacheLevel}, cpus, split, packages)
}

// SplitLocated is SplitCPUs for a machine that is known only through locate, and so not by cache or cluster.
func SplitLocated(cpus []int, split result.Split, packages bool, locate Locator) (*Places, error) {
	return splitCPUs(machine{locate: locate}, cpus, split, packages)
}

// Locator says where a CPU lies.
type Locator func(cpu int) (topology.Location, error)

type machine struct {
	locate     Locator
	sysfs      fs.FS // for caches and clusters
	cacheLevel int
}

func splitCPUs(m machine, cpus []int, split result.Split, packages bool) (*Places, error) {
	p := &Places{split: split, index: make(map[int]int), packages: make(map[int]topology.Location)}
	type pool struct {
		cpu   int
		order []int
		place result.Place
	}
	var pools []pool
	for _, cpu := range cpus {
		var at topology.Location
		if split.Pools() || packages {
			var err error
			if at, err = m.locate(cpu); err != nil {
				return nil, err
			}
			p.packages[cpu] = topology.Location{Socket: at.Socket, Die: at.Die}
		}
		order, place := placeOf(split, cpu, at)
		switch split {
		case result.PerCache:
			cache, err := topology.CacheOf(m.sysfs, cpu, m.cacheLevel)
			if err != nil {
				return nil, err
			}
			order = append(order, cache.Level, cache.ID)
			place.Name += fmt.Sprintf("-L%d-ID%d", cache.Level, cache.ID)
		case result.PerCluster:
			cluster, err := topology.ClusterOf(m.sysfs, cpu)
			if err != nil {
				return nil, err
			}
			order = append(order, cluster)
			place.Name += fmt.Sprintf("-CLS%d", cluster)
		default:
		}
		pools = append(pools, pool{cpu, order, place})
	}
	sorting.Stable(pools, func(a, b pool) int { return slices.Compare(a.order, b.order) })
	for _, pool := range pools {
		if len(p.list) == 0 || p.list[len(p.list)-1] != pool.place {
			p.list = append(p.list, pool.place)
		}
		p.index[pool.cpu] = len(p.list) - 1
	}
	return p, nil
}

// placeOf returns the place of a CPU, and the numbers that places are sorted by.
func placeOf(split result.Split, cpu int, at topology.Location) (order []int, place result.Place) {
	switch split {
	case result.PerCPU:
		return []int{cpu}, result.Place{ID: cpu}
	case result.PerCore:
		name := fmt.Sprintf("S%d-D%d-C%d", at.Socket, at.Die, at.Core)
		return []int{at.Socket, at.Die, at.Core}, result.Place{Name: name}
	case result.PerDie, result.PerCache, result.PerCluster: // the last two are parts of a die
		return []int{at.Socket, at.Die}, result.Place{Name: fmt.Sprintf("S%d-D%d", at.Socket, at.Die)}
	case result.PerSocket:
		return []int{at.Socket}, result.Place{Name: fmt.Sprintf("S%d", at.Socket)}
	case result.PerNode:
		return []int{at.Node}, result.Place{Name: fmt.Sprintf("N%d", at.Node)}
	default:
		return nil, result.Place{}
	}
}

// SplitThreads gives each thread a place, under the name that it has now.
func SplitThreads(tids []int) *Places {
	p := &Places{split: result.PerThread, index: make(map[int]int)}
	for _, tid := range tids {
		p.addThread(tid)
	}
	return p
}

// SplitNamedThreads is SplitThreads for threads whose names are known.
func SplitNamedThreads(threads []result.Place) *Places {
	p := SplitThreads(nil)
	for _, thread := range threads {
		p.addNamed(thread.ID, thread.Name)
	}
	return p
}

func (p *Places) addThread(tid int) {
	name, _ := perf.ThreadName(tid) // a thread that has exited is still counted
	p.addNamed(tid, name)
}

func (p *Places) addNamed(tid int, name string) {
	p.index[tid] = len(p.list)
	p.list = append(p.list, result.Place{Name: cmp.Or(name, "unknown"), ID: tid})
}

// ThreadName returns the name of a thread that has a place, or else "".
func (p *Places) ThreadName(tid int) string {
	if index, known := p.index[tid]; known && p.split == result.PerThread {
		return p.list[index].Name
	}
	return ""
}

// of returns the index of a reading's place. A figure of no CPU or thread is shown in the first.
func (p *Places) of(reading perf.Reading) int {
	if p.split != result.PerThread {
		return p.index[reading.CPU]
	}
	if _, known := p.index[reading.Thread]; !known && reading.Thread != perf.Any {
		p.addThread(reading.Thread) // it was born while its process was being attached
	}
	return p.index[reading.Thread]
}

func (p *Places) place(index int) result.Place {
	if index >= len(p.list) {
		return result.Place{}
	}
	return p.list[index]
}
