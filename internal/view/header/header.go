// Package header prints what a recording says about itself, as perf report --header does.
package header

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/perfdata"
)

type printer struct {
	*perfdata.Header
	out    *bufio.Writer
	events []perfdata.Event
}

// Write prints the header, from its first rule to its closing line. Extended adds
// the topology of CPUs, caches and memory.
func Write(w io.Writer, r *perfdata.Reader, extended bool) error {
	p, info := printer{r.Header(), bufio.NewWriter(w), r.Events()}, r.Info()
	p.linef("========")
	if info.Modified.IsZero() {
		p.linef("captured on    : unknown")
	} else {
		p.linef("captured on    : %s", info.Modified.Format(time.ANSIC))
	}
	p.linef("header version : 1")
	p.linef("data offset    : %d", info.Data.Offset)
	p.linef("data size      : %d", info.Data.Size)
	p.linef("feat offset    : %d", info.Data.Offset+info.Data.Size)
	for _, f := range info.Features {
		switch details := p.details(f); {
		case details == nil:
			p.feature(f)
		case extended:
			details()
		default:
			p.linef("%v info available, use -I to display", f)
		}
	}
	if !info.Pipe {
		p.missing(info.Features)
	}
	p.linef("========")
	_, _ = p.out.WriteString("#\n") // Flush reports a failure
	return p.out.Flush()
}

func (p *printer) linef(format string, args ...any) {
	_, _ = p.out.WriteString("# " + safe.Text(fmt.Sprintf(format, args...)) + "\n")
}

func (p *printer) missing(present []perfdata.Feature) {
	var names string
	for f := perfdata.FeatureTracingData; f <= perfdata.FeaturePMUCapabilities; f++ {
		if !slices.Contains(present, f) {
			names += f.String() + " "
		}
	}
	p.linef("missing features: %s", names)
}

func (p *printer) feature(f perfdata.Feature) {
	switch f {
	case perfdata.FeatureHostname:
		p.linef("hostname : %s", p.Hostname)
	case perfdata.FeatureOSRelease:
		p.linef("os release : %s", p.OSRelease)
	case perfdata.FeatureVersion:
		p.linef("perf version : %s", p.Version)
	case perfdata.FeatureArch:
		p.linef("arch : %s", p.Arch)
	case perfdata.FeatureCPUCount:
		p.linef("nrcpus online : %d", p.CPUsOnline)
		p.linef("nrcpus avail : %d", p.CPUsAvailable)
	case perfdata.FeatureCPUDescription:
		p.linef("cpudesc : %s", p.CPUDescription)
	case perfdata.FeatureCPUID:
		p.linef("cpuid : %s", p.CPUID)
	case perfdata.FeatureTotalMemory:
		p.linef("total memory : %d kB", p.TotalMemory)
	case perfdata.FeatureCommandLine:
		p.linef("cmdline : %s ", strings.ReplaceAll(strings.Join(p.CommandLine, " "), "'", `\'`))
	case perfdata.FeatureELFMachine:
		p.linef("e_machine : %d", p.ELFMachine)
		p.linef("  e_flags : %d", p.ELFFlags)
	case perfdata.FeatureCacheLineSize:
		p.linef("cacheline size: %d", p.CacheLineSize)
	case perfdata.FeaturePMUs:
		p.linef("pmu mappings: %s", join(p.PMUs, ", ", func(u perfdata.PMU) string { return fmt.Sprintf("%s = %d", u.Name, u.Type) }))
	case perfdata.FeatureCPUCapabilities:
		p.capabilities("cpu", p.CPUCapabilities)
	case perfdata.FeaturePMUCapabilities:
		for _, u := range p.PMUCapabilities {
			p.capabilities(u.PMU, u.Capabilities)
		}
	default:
		p.contents(f)
	}
}

// contents prints the features that describe the records and not the machine.
func (p *printer) contents(f perfdata.Feature) {
	switch f {
	case perfdata.FeatureEvents:
		for _, e := range p.events {
			p.event(e)
		}
	case perfdata.FeatureGroups:
		for _, g := range Groups(p.events) {
			if len(g.Events) > 1 {
				p.linef("group: %v", g)
			}
		}
	case perfdata.FeatureBranchStack:
		p.linef("contains samples with branch stack")
	case perfdata.FeatureAuxtrace:
		p.linef("contains AUX area data (e.g. instruction trace)")
	case perfdata.FeatureStat:
		p.linef("contains stat data")
	case perfdata.FeatureSampleTime:
		p.sampleTime()
	case perfdata.FeatureClockResolution:
		if p.ClockResolution > 0 {
			p.linef("clockid frequency: %g MHz", 1000/float64(p.ClockResolution))
		}
	case perfdata.FeatureClock:
		p.clock()
	case perfdata.FeatureDirectory:
		p.linef("directory data version : 1")
	case perfdata.FeatureBPFPrograms:
		p.programs()
	case perfdata.FeatureBTF:
		for _, b := range p.BTF {
			p.linef("btf info of id %d", b.ID)
		}
	case perfdata.FeatureCompression:
		p.compression()
	}
}

func join[T any](items []T, between string, format func(T) string) string {
	if len(items) == 0 {
		return "not available"
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return strings.Join(texts, between)
}

func (p *printer) capabilities(pmu string, all []perfdata.Capability) {
	p.linef("%s pmu capabilities: %s", pmu, join(all, ", ", func(c perfdata.Capability) string { return c.Name + "=" + c.Value }))
}

func (p *printer) event(e perfdata.Event) {
	var ids string
	if len(e.IDs) > 0 {
		ids = ", id = { " + join(e.IDs, ", ", func(id uint64) string { return strconv.FormatUint(id, 10) }) + " }"
	}
	p.linef("event : name = %s, %s, %s", e.Name, ids, Attr(e, " = "))
}

func (p *printer) sampleTime() {
	if t := p.SampleTime; t != nil {
		p.linef("time of first sample : %d.%06d", t.First/1e9, t.First%1e9/1e3)
		p.linef("time of last sample : %d.%06d", t.Last/1e9, t.Last%1e9/1e3)
		p.linef("sample duration : %10.3f ms", float64(int64(t.Last-t.First))/1e6)
	}
}

func (p *printer) clock() {
	k := p.Clock
	if k == nil {
		return
	}
	name, ok := map[int32]string{0: "realtime", 1: "monotonic", 4: "monotonic_raw", 7: "boottime", 11: "tai"}[k.ID]
	if !ok {
		name = "unknown"
	}
	wall := time.Unix(0, int64(k.Wall))
	p.linef("clockid: %s (%d)", name, k.ID)
	p.linef("reference time: %s = %d.%06d (TOD) = %d.%09d (%s)",
		wall.Format(time.DateTime+".000000"), k.Wall/1e9, k.Wall%1e9/1e3, k.Time/1e9, k.Time%1e9, name)
}

func (p *printer) compression() {
	z := p.Compression
	if z == nil {
		return
	}
	method, ratio := "Unknown", "unknown"
	if z.Type == 1 {
		method = "Zstd"
	}
	if z.Ratio != 0 {
		ratio = strconv.FormatUint(uint64(z.Ratio), 10)
	}
	p.linef("compressed : %s, level = %d, ratio = %s", method, z.Level, ratio)
}

func (p *printer) programs() {
	store := object.NewStore(object.Options{Arch: p.Arch}) // it opens no file for a BPF program
	types := make(map[uint32][]byte)
	for _, b := range p.BTF {
		types[b.ID] = b.Data
	}
	for _, program := range p.BPFPrograms {
		file := store.BPF(program, types[program.BTFID])
		single := len(program.Functions) == 1
		if !single {
			p.linef("bpf_prog_info %d:", program.ID)
		}
		for i, f := range program.Functions {
			name := bpfname.New(f.Tag, "") // Unlike the kernel, perf shows each function's own tag.
			if symbol, ok := file.Symbol(f.Addr); ok {
				known, _ := bpfname.Parse(symbol.Name)
				name.Name = known.Name
			}
			text := fmt.Sprintf("%s addr %#x size %d", name, f.Addr, len(f.Code))
			if single {
				p.linef("bpf_prog_info %d: %s", program.ID, text)
			} else {
				_, _ = fmt.Fprintf(p.out, "# \tsub_prog %d: %s\n", i, safe.Text(text))
			}
		}
	}
}
