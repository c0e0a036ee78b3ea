package synth

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"
	pmuDir  = "sys/bus/event_source/devices"
)

// Host returns what a recording's header says of the machine. It leaves out what
// it cannot read.
func (s *System) Host() perfdata.Header {
	var h perfdata.Header
	var names unix.Utsname
	if unix.Uname(&names) == nil {
		h.Hostname = unix.ByteSliceToString(names.Nodename[:])
		h.OSRelease = unix.ByteSliceToString(names.Release[:])
		h.Arch = unix.ByteSliceToString(names.Machine[:])
	}
	online, present := s.cpus("online"), s.cpus("present")
	if len(online) > 0 && len(present) > 0 {
		h.CPUsOnline = uint32(len(online))
		h.CPUsAvailable = uint32(max(slices.Max(online), slices.Max(present)) + 1)
		h.Topology = s.topology(int(h.CPUsAvailable))
		h.Caches = s.caches(online)
		h.CPUDescription, h.CPUID = s.model(online[0])
	}
	h.TotalMemory = kilobytes(text(s.path("proc/meminfo")), "MemTotal:")
	h.NUMANodes, h.Memory = s.nodes()
	s.units(&h)
	return h
}

func (s *System) cpus(state string) []int {
	cpus, _ := perf.ParseCPUs(text(s.path(cpuDir, state)))
	return cpus.Slice()
}

func (s *System) cpuPath(cpu int, name string) string {
	return s.path(cpuDir, "cpu"+strconv.Itoa(cpu), name)
}

// number returns the number in a file, or -1.
func number(path string) int32 {
	n, err := strconv.ParseInt(text(path), 10, 32)
	if err != nil {
		return -1
	}
	return int32(n)
}

func kilobytes(lines, key string) uint64 {
	_, rest, _ := strings.Cut(lines, key)
	digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}

func (s *System) model(cpu int) (description, id string) {
	var first [4096]byte // the rest repeats it for each CPU
	f, err := os.Open(s.path("proc/cpuinfo"))
	if err != nil {
		return "", ""
	}
	defer f.Close()
	n, _ := f.Read(first[:])
	info := string(first[:n])
	description = field(info, "model name")
	if vendor := field(info, "vendor_id"); vendor != "" {
		parts := []string{vendor, field(info, "cpu family"), field(info, "model"), field(info, "stepping")}
		return description, strings.Join(parts, ",")
	}
	return description, text(s.cpuPath(cpu, "regs/identification/midr_el1"))
}

func (s *System) topology(cpus int) *perfdata.Topology {
	t := &perfdata.Topology{CPUs: make([]perfdata.CPU, cpus)}
	lists := map[string]*[]string{"package_cpus_list": &t.Sockets, "die_cpus_list": &t.Dies, "core_cpus_list": &t.Cores}
	for cpu := range t.CPUs {
		dir := s.cpuPath(cpu, "topology") + "/"
		t.CPUs[cpu] = perfdata.CPU{
			Core:   number(dir + "core_id"),
			Die:    number(dir + "die_id"),
			Socket: number(dir + "physical_package_id"),
		}
		for name, sets := range lists {
			if set := text(dir + name); set != "" && !slices.Contains(*sets, set) {
				*sets = append(*sets, set)
			}
		}
	}
	if len(t.Sockets) == 0 {
		return nil
	}
	return t
}

func (s *System) caches(online []int) []perfdata.Cache {
	var caches []perfdata.Cache
	seen := make(map[string]bool)
	for _, cpu := range online {
		for _, index := range numbered(s.cpuPath(cpu, "cache"), "index") {
			dir := s.cpuPath(cpu, "cache/index"+strconv.Itoa(index)) + "/"
			cpus := text(dir + "shared_cpu_list")
			if key := strconv.Itoa(index) + ":" + cpus; !seen[key] {
				seen[key] = true
				count := func(name string) uint32 { return uint32(max(0, number(dir+name))) }
				caches = append(caches, perfdata.Cache{
					Level: count("level"), LineSize: count("coherency_line_size"), Sets: count("number_of_sets"),
					Ways: count("ways_of_associativity"),
					Type: text(dir + "type"), Size: text(dir + "size"), CPUs: cpus,
				})
			}
		}
	}
	sorting.Stable(caches, func(a, b perfdata.Cache) int { return cmp.Compare(a.Level, b.Level) })
	return caches
}

func (s *System) nodes() (nodes []perfdata.NUMANode, memory *perfdata.Memory) {
	if size, err := strconv.ParseUint(text(s.path("sys/devices/system/memory/block_size_bytes")), 16, 64); err == nil {
		memory = &perfdata.Memory{BlockSize: size}
	}
	for _, node := range numbered(s.path(nodeDir), "node") {
		dir := s.path(nodeDir, "node"+strconv.Itoa(node))
		info := text(dir + "/meminfo")
		nodes = append(nodes, perfdata.NUMANode{
			Node: uint32(node), Total: kilobytes(info, "MemTotal:"), Free: kilobytes(info, "MemFree:"),
			CPUs: text(dir + "/cpulist"),
		})
		if blocks := numbered(dir, "memory"); memory != nil && len(blocks) > 0 {
			bitmap := make([]uint64, slices.Max(blocks)/64+1)
			for _, block := range blocks {
				bitmap[block/64] |= 1 << (block % 64)
			}
			memory.Nodes = append(memory.Nodes, perfdata.MemoryNode{Node: uint64(node), Blocks: bitmap})
		}
	}
	return nodes, memory
}

func (s *System) units(h *perfdata.Header) {
	entries, _ := os.ReadDir(s.path(pmuDir))
	for _, entry := range entries {
		name := entry.Name()
		kind := number(s.path(pmuDir, name, "type"))
		if kind < 0 {
			continue
		}
		h.PMUs = append(h.PMUs, perfdata.PMU{Type: record.PMUType(kind), Name: name})
		if cpus := text(s.path(pmuDir, name, "cpus")); cpus != "" {
			h.HybridPMUs = append(h.HybridPMUs, perfdata.HybridPMU{Name: name, CPUs: cpus})
		}
		var capabilities []perfdata.Capability
		files, _ := os.ReadDir(s.path(pmuDir, name, "caps"))
		for _, file := range files {
			value := text(s.path(pmuDir, name, "caps", file.Name()))
			capabilities = append(capabilities, perfdata.Capability{Name: file.Name(), Value: value})
		}
		if name == "cpu" {
			h.CPUCapabilities = capabilities
		} else if capabilities != nil {
			unit := perfdata.PMUCapabilities{PMU: name, Capabilities: capabilities}
			h.PMUCapabilities = append(h.PMUCapabilities, unit)
		}
	}
	if len(h.HybridPMUs) < 2 {
		h.HybridPMUs = nil
	}
}
