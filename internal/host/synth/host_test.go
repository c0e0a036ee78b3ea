package synth

import (
	"strconv"
	"testing"

	"github.com/sideband-perf/sideband/perfdata"
)

func TestHost(t *testing.T) {
	files := map[string]string{
		"proc/cpuinfo":      "processor\t: 0\nvendor_id\t: Acme\ncpu family\t: 6\nmodel\t\t: 151\nmodel name\t: Fast: One\nstepping\t: 2\n",
		"proc/meminfo":      "MemTotal:        1024 kB\n",
		cpuDir + "/online":  "0,2\n",
		cpuDir + "/present": "0-2\n",

		"sys/devices/system/memory/block_size_bytes": "8000000\n",
		nodeDir + "/node1/meminfo":                   "Node 1 MemTotal:  1000 kB\nNode 1 MemFree:  10 kB\n",
		nodeDir + "/node1/cpulist":                   "0,2\n",
		nodeDir + "/node1/memory65":                  "",
		nodeDir + "/node1/memory_side_cache":         "",

		pmuDir + "/cpu_atom/type":          "10\n",
		pmuDir + "/cpu_atom/cpus":          "2\n",
		pmuDir + "/cpu_core/type":          "4\n",
		pmuDir + "/cpu_core/cpus":          "0\n",
		pmuDir + "/cpu_core/caps/branches": "32\n",
	}
	for _, cpu := range []int{0, 2} {
		n := strconv.Itoa(cpu)
		for name, content := range map[string]string{
			"topology/core_id": n, "topology/physical_package_id": "0", "topology/package_cpus_list": "0,2", "topology/core_cpus_list": n,
			"cache/index0/level": "1", "cache/index0/shared_cpu_list": n, "cache/index1/level": "2", "cache/index1/shared_cpu_list": "0,2",
		} {
			files[cpuDir+"/cpu"+n+"/"+name] = content + "\n"
		}
	}
	got := fake(t, files).Host()
	check(t, perfdata.Header{
		Hostname: got.Hostname, OSRelease: got.OSRelease, Arch: got.Arch,
		CPUsAvailable: 3, CPUsOnline: 2, CPUDescription: "Fast: One", CPUID: "Acme,6,151,2", TotalMemory: 1024,
		Topology: &perfdata.Topology{
			Sockets: []string{"0,2"}, Cores: []string{"0", "2"},
			CPUs: []perfdata.CPU{{Die: -1}, {Core: -1, Die: -1, Socket: -1}, {Core: 2, Die: -1}},
		},
		NUMANodes:       []perfdata.NUMANode{{Node: 1, Total: 1000, Free: 10, CPUs: "0,2"}},
		Memory:          &perfdata.Memory{BlockSize: 0x8000000, Nodes: []perfdata.MemoryNode{{Node: 1, Blocks: []uint64{0, 2}}}},
		Caches:          []perfdata.Cache{{Level: 1, CPUs: "0"}, {Level: 1, CPUs: "2"}, {Level: 2, CPUs: "0,2"}},
		PMUs:            []perfdata.PMU{{Type: 10, Name: "cpu_atom"}, {Type: 4, Name: "cpu_core"}},
		HybridPMUs:      []perfdata.HybridPMU{{Name: "cpu_atom", CPUs: "2"}, {Name: "cpu_core", CPUs: "0"}},
		PMUCapabilities: []perfdata.PMUCapabilities{{PMU: "cpu_core", Capabilities: []perfdata.Capability{{Name: "branches", Value: "32"}}}},
	}, got)
}
