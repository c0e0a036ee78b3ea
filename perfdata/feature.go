package perfdata

import (
	"strconv"

	"github.com/sideband-perf/sideband/internal/wire"
)

// Feature numbers a part of the header.
type Feature uint32

// The features that this package reads.
const (
	FeatureTracingData Feature = 1 + iota
	FeatureBuildID
	FeatureHostname
	FeatureOSRelease
	FeatureVersion
	FeatureArch
	FeatureCPUCount
	FeatureCPUDescription
	FeatureCPUID
	FeatureTotalMemory
	FeatureCommandLine
	FeatureEvents
	FeatureTopology
	FeatureNUMA
	FeatureBranchStack
	FeaturePMUs
	FeatureGroups
	FeatureAuxtrace
	FeatureStat
	FeatureCaches
	FeatureSampleTime
	FeatureMemory
	FeatureClockResolution
	FeatureDirectory
	FeatureBPFPrograms
	FeatureBTF
	FeatureCompression
	FeatureCPUCapabilities
	FeatureClock
	FeatureHybridPMUs
	FeaturePMUCapabilities
	featureEnd // empty, it ends a pipe's features
	FeatureELFMachine
	FeatureCacheLineSize
)

var featureNames = [...]string{
	1: "TRACING_DATA", "BUILD_ID", "HOSTNAME", "OSRELEASE", "VERSION", "ARCH", "NRCPUS", "CPUDESC", "CPUID",
	"TOTAL_MEM", "CMDLINE", "EVENT_DESC", "CPU_TOPOLOGY", "NUMA_TOPOLOGY", "BRANCH_STACK", "PMU_MAPPINGS",
	"GROUP_DESC", "AUXTRACE", "STAT", "CACHE", "SAMPLE_TIME", "MEM_TOPOLOGY", "CLOCKID", "DIR_FORMAT",
	"BPF_PROG_INFO", "BPF_BTF", "COMPRESSED", "CPU_PMU_CAPS", "CLOCK_DATA", "HYBRID_TOPOLOGY", "PMU_CAPS",
	FeatureELFMachine: "E_MACHINE", "CLN_SIZE",
}

func (f Feature) known() bool { return f < Feature(len(featureNames)) && featureNames[f] != "" }

// String returns the name that perf prints, such as "CPU_TOPOLOGY".
func (f Feature) String() string {
	if f.known() {
		return featureNames[f]
	}
	return "UNKNOWN(" + strconv.FormatUint(uint64(f), 10) + ")"
}

// codec moves the fields of features and notes, in either direction.
type codec struct{ wire.Codec }

func decoder(data []byte, big bool) *codec { return &codec{wire.Decoder(data, big)} }

func encoder(big bool) *codec { return &codec{wire.Encoder(nil, big)} }

// text moves a length and a string, padded with NULs to that length. perf finds
// the end of the topology by assuming that each length is a multiple of 64.
func (c *codec) text(v *string) {
	n := uint32(len(*v)+64) &^ 63
	c.U32(&n)
	if c.Encoding {
		c.FixedText(v, int(n))
	} else {
		*v = c.In.Text(uint64(n))
	}
}

func (c *codec) texts(v *[]string) { list(c, v, 4, c.text) }

func (c *codec) section(s *Section) {
	c.U64(&s.Offset)
	c.U64(&s.Size)
}

func list[T any](c *codec, s *[]T, size int, each func(*T)) { wire.List32(&c.Codec, s, size, each) }

// pointee moves a value that may be absent, and reports whether it is there.
func pointee[T any](c *codec, p **T, fields func(*T, *codec)) bool {
	if !c.Encoding {
		*p = new(T)
	}
	if *p != nil {
		fields(*p, c)
	}
	return *p != nil
}

// feature moves a feature's fields, and reports whether the header has it. The
// features that describe events, directories and BPF are not moved here.
func (h *Header) feature(f Feature, c *codec) bool {
	if text := h.textFeature(f); text != nil {
		c.text(text)
		return *text != ""
	}
	switch f {
	case FeatureTracingData:
		c.Borrowed(&h.TracingData, uint64(c.In.Len()))
		return len(h.TracingData) > 0
	case FeatureCommandLine:
		c.texts(&h.CommandLine)
		return len(h.CommandLine) > 0
	case FeatureBranchStack:
		return c.mark(&h.BranchStack)
	case FeatureStat:
		return c.mark(&h.Stat)
	case FeatureAuxtrace:
		wire.List64(&c.Codec, &h.AuxtraceAt, 16, c.section)
		return c.mark(&h.Auxtrace)
	case FeatureSampleTime:
		return pointee(c, &h.SampleTime, (*TimeRange).fields)
	case FeatureClockResolution:
		c.U64(&h.ClockResolution)
		return h.ClockResolution != 0
	case FeatureClock:
		return pointee(c, &h.Clock, (*Clock).fields)
	case FeatureCompression:
		return pointee(c, &h.Compression, (*Compression).fields)
	}
	return h.machineFeature(f, c) || h.pmuFeature(f, c)
}

func (h *Header) textFeature(f Feature) *string {
	switch f {
	case FeatureHostname:
		return &h.Hostname
	case FeatureOSRelease:
		return &h.OSRelease
	case FeatureVersion:
		return &h.Version
	case FeatureArch:
		return &h.Arch
	case FeatureCPUDescription:
		return &h.CPUDescription
	case FeatureCPUID:
		return &h.CPUID
	}
	return nil
}

// mark moves a fact that a feature states by being there.
func (c *codec) mark(v *bool) bool {
	if !c.Encoding {
		*v = true
	}
	return *v
}

func (h *Header) machineFeature(f Feature, c *codec) bool {
	switch f {
	case FeatureCPUCount:
		c.U32(&h.CPUsAvailable)
		c.U32(&h.CPUsOnline)
		return h.CPUsAvailable != 0 || h.CPUsOnline != 0
	case FeatureTotalMemory:
		c.U64(&h.TotalMemory)
		return h.TotalMemory != 0
	case FeatureELFMachine:
		c.U32(&h.ELFMachine)
		c.U32(&h.ELFFlags)
		return h.ELFMachine != 0
	case FeatureCacheLineSize:
		c.U32(&h.CacheLineSize)
		return h.CacheLineSize != 0
	case FeatureTopology:
		return pointee(c, &h.Topology, func(t *Topology, c *codec) { t.fields(c, h.CPUsAvailable) })
	case FeatureNUMA:
		list(c, &h.NUMANodes, 24, c.numaNode)
		return len(h.NUMANodes) > 0
	case FeatureMemory:
		return pointee(c, &h.Memory, (*Memory).fields)
	case FeatureCaches:
		c.version(1)
		list(c, &h.Caches, 28, c.cache)
		return len(h.Caches) > 0
	}
	return false
}

func (h *Header) pmuFeature(f Feature, c *codec) bool {
	switch f {
	case FeaturePMUs:
		list(c, &h.PMUs, 8, func(p *PMU) {
			c.U32((*uint32)(&p.Type))
			c.text(&p.Name)
		})
		return len(h.PMUs) > 0
	case FeatureHybridPMUs:
		list(c, &h.HybridPMUs, 8, func(p *HybridPMU) {
			c.text(&p.Name)
			c.text(&p.CPUs)
		})
		return len(h.HybridPMUs) > 0
	case FeatureCPUCapabilities:
		c.capabilities(&h.CPUCapabilities)
		return len(h.CPUCapabilities) > 0
	case FeaturePMUCapabilities:
		list(c, &h.PMUCapabilities, 8, func(p *PMUCapabilities) {
			c.capabilities(&p.Capabilities)
			c.text(&p.PMU)
		})
		return len(h.PMUCapabilities) > 0
	}
	return false
}

func (c *codec) version(want uint32) {
	found := want
	c.U32(&found)
	c.Require(found == want, "expected version "+strconv.Itoa(int(want)))
}

func (c *codec) capabilities(v *[]Capability) {
	list(c, v, 8, func(p *Capability) {
		c.text(&p.Name)
		c.text(&p.Value)
	})
}

func (c *codec) numaNode(n *NUMANode) {
	c.U32(&n.Node)
	c.U64(&n.Total)
	c.U64(&n.Free)
	c.text(&n.CPUs)
}

func (c *codec) cache(v *Cache) {
	c.U32(&v.Level)
	c.U32(&v.LineSize)
	c.U32(&v.Sets)
	c.U32(&v.Ways)
	c.text(&v.Type)
	c.text(&v.Size)
	c.text(&v.CPUs)
}

// The topology grew twice, at its end: first the CPUs' places, then dies. Fewer
// than 8 bytes that remain are a pipe's padding.
func (t *Topology) fields(c *codec, cpus uint32) {
	c.texts(&t.Sockets)
	c.texts(&t.Cores)
	if !c.Optional(len(t.CPUs) > 0, 8) {
		return
	}
	wire.List(&c.Codec, &t.CPUs, uint64(cpus), 8, func(cpu *CPU) {
		c.I32(&cpu.Core)
		c.I32(&cpu.Socket)
		if !c.Encoding {
			cpu.Die = -1
		}
	})
	c.Require(len(t.CPUs) == int(cpus), "expected a place for each available CPU")
	if !c.Optional(len(t.Dies) > 0, 8) {
		return
	}
	c.texts(&t.Dies)
	for i := range t.CPUs {
		c.I32(&t.CPUs[i].Die)
	}
}

func (m *Memory) fields(c *codec) {
	version := uint64(1)
	c.U64(&version)
	c.Require(version == 1, "expected version 1")
	c.U64(&m.BlockSize)
	wire.List64(&c.Codec, &m.Nodes, 24, func(n *MemoryNode) {
		bits := 64 * uint64(len(n.Blocks))
		c.U64(&n.Node)
		c.U64(&bits) // it is stored twice
		c.U64(&bits)
		c.Words(&n.Blocks, bits/64+min(bits%64, 1))
	})
}

func (t *TimeRange) fields(c *codec) {
	c.U64(&t.First)
	c.U64(&t.Last)
}

func (k *Clock) fields(c *codec) {
	c.version(1)
	c.I32(&k.ID)
	c.U64(&k.Wall)
	c.U64(&k.Time)
}

func (z *Compression) fields(c *codec) {
	c.Reserved(4) // a version, which perf leaves 0
	c.U32(&z.Type)
	c.U32(&z.Level)
	c.U32(&z.Ratio)
	c.U32(&z.PieceLimit)
}
