package header

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
)

// details returns what prints a feature that only the extended header shows, or nil.
func (p *printer) details(f perfdata.Feature) func() {
	switch f {
	case perfdata.FeatureTopology:
		return p.topology
	case perfdata.FeatureNUMA:
		return p.nodes
	case perfdata.FeatureCaches:
		return p.caches
	case perfdata.FeatureMemory:
		return p.memory
	case perfdata.FeatureHybridPMUs:
		return p.hybrid
	}
	return nil
}

func (p *printer) topology() {
	t := p.Topology
	if t == nil {
		return
	}
	siblings := func(label string, lists []string) {
		for _, cpus := range lists {
			p.linef("sibling %-7s : %s", label, cpus)
		}
	}
	siblings("sockets", t.Sockets)
	siblings("dies", t.Dies)
	siblings("threads", t.Cores)
	if len(t.CPUs) == 0 {
		p.linef("Core ID and Socket ID information is not available")
	}
	for i, cpu := range t.CPUs {
		if len(t.Dies) > 0 {
			p.linef("CPU %d: Core ID %d, Die ID %d, Socket ID %d", i, cpu.Core, cpu.Die, cpu.Socket)
		} else {
			p.linef("CPU %d: Core ID %d, Socket ID %d", i, cpu.Core, cpu.Socket)
		}
	}
}

func (p *printer) nodes() {
	for _, n := range p.NUMANodes {
		p.linef("node%d meminfo  : total = %d kB, free = %d kB", n.Node, n.Total, n.Free)
		p.linef("node%d cpu list : %s", n.Node, n.CPUs)
	}
}

func (p *printer) caches() {
	p.linef("CPU cache info:")
	for _, c := range p.Caches {
		p.linef(" L%d %-15s %8s [%s]", c.Level, c.Type, c.Size, c.CPUs)
	}
}

func (p *printer) hybrid() {
	p.linef("hybrid cpu system:")
	for _, u := range p.HybridPMUs {
		p.linef("%s cpu list : %s", u.Name, u.CPUs)
	}
}

func (p *printer) memory() {
	m := p.Memory
	if m == nil {
		return
	}
	p.linef("memory nodes (nr %d, block size %#x):", len(m.Nodes), m.BlockSize)
	for _, n := range m.Nodes {
		var size uint64
		for _, word := range n.Blocks {
			size += m.BlockSize * uint64(bits.OnesCount64(word))
		}
		unit := 0
		for ; size >= 1024 && unit < 3; unit++ {
			size /= 1024
		}
		p.linef(" %3d [%d%c]: %s", n.Node, size, "BKMG"[unit], ranges(n.Blocks))
	}
}

// ranges lists a bitmap's bits as "0-23,32".
func ranges(bitmap []uint64) string {
	set := func(i int) bool { return i < 64*len(bitmap) && bitmap[i/64]>>(i%64)&1 != 0 }
	var parts []string
	for i := 0; i < 64*len(bitmap); i++ {
		if !set(i) {
			continue
		}
		from := i
		for set(i + 1) {
			i++
		}
		if from == i {
			parts = append(parts, strconv.Itoa(i))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", from, i))
		}
	}
	return strings.Join(parts, ",")
}
