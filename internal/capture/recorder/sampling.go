package recorder

import (
	"fmt"
	"math/bits"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// DefaultFrequency is perf's, in hertz.
const DefaultFrequency = 4000

// Sampling says how events are sampled. An event's own terms take precedence.
type Sampling struct {
	// At most one is set. With neither, a tracepoint or a breakpoint samples every
	// hit, and other events sample at DefaultFrequency.
	Frequency, Period uint64

	Fields    record.SampleType // added to those that every sample has
	Flags     record.Flags      // added to each event's
	CallGraph bool
	MaxStack  uint16 // frames; 0 for the kernel's limit
	Branches  record.BranchSampleType

	StackMethod string // with CallGraph: FramePointers if empty, Dumps or Unwound
	DumpSize    uint32 // bytes, a multiple of 8; 0 for the default

	// These are masks of the registers to save: those of user space, and those at the interrupt.
	UserRegisters, InterruptRegisters uint64

	NoSamples  bool // the events only count
	Unbuffered bool // each sample wakes the recorder

	AllUser, AllKernel bool
	UserABI            bool // each sample says whether its program is a 32-bit one, unless its dump is Unwound

	// With FlagUseClockID in Flags, the clock that times records.
	Clock int32
}

// stampFields are those of every record: who, when, and of which event. The id
// comes at a fixed place, so that events with different fields can share a file.
const stampFields = record.SampleTID | record.SampleTime | record.SampleIdentifier

// Apply returns the specs, set up for sampling.
func (s Sampling) Apply(specs []record.Spec) ([]record.Spec, error) {
	out := make([]record.Spec, len(specs))
	leader := 0
	for i, spec := range specs {
		if err := refuse(spec); err != nil {
			return nil, err
		}
		if !spec.Member {
			leader = i
		}
		s.describe(&spec)
		if s.UserRegisters != 0 && spec.CallGraph == Unwound {
			return nil, fmt.Errorf("cannot save the user registers of %s: unwinding while recording drops them. "+
				"Use --call-graph dwarf", spec.Name)
		}
		if s.UserABI && spec.Attr.SampleRegsUser == 0 { // The ABI comes only with a register, and any will do.
			spec.Attr.SampleType |= record.SampleRegsUser
			spec.Attr.SampleRegsUser = 1
		}
		s.pace(&spec.Attr)
		chooseDumpSize(&spec)
		// With :S the leader's samples carry the counts of its whole group.
		if specs[leader].Attr.SampleType&record.SampleRead != 0 {
			if spec.Member {
				followLeader(&spec, out[leader])
			}
			if spec.Member || i+1 < len(specs) && specs[i+1].Member {
				spec.Attr.ReadFormat |= record.FormatGroup
			}
		}
		out[i] = spec
	}
	return out, s.sampleBesideSlots(specs, out)
}

// followLeader gives a member the fields of its leader's samples, and none of its own.
func followLeader(member *record.Spec, leader record.Spec) {
	member.CallGraph = leader.CallGraph
	a := &member.Attr
	a.SampleType = leader.Attr.SampleType
	a.SampleRegsUser = leader.Attr.SampleRegsUser
	a.SampleStackUser = leader.Attr.SampleStackUser
	a.SamplePeriod = 0
	a.Flags &^= record.FlagFreq
}

func refuse(spec record.Spec) error {
	switch {
	case spec.Tool != record.ToolNone:
		return fmt.Errorf("cannot sample %s: it is measured by the tool, not the kernel. "+
			"Count it with: sideband stat -e %[1]s", spec.Name)
	case spec.Shared:
		return fmt.Errorf("cannot sample %s: the b modifier shares a counter, which takes no samples. "+
			"Leave it out", spec.Name)
	case isTraceUnit(spec.PMU):
		return fmt.Errorf("cannot record %s: its unit writes a hardware trace, which sideband does not read. "+
			"Record it with perf", spec.Name)
	case spec.CallGraph == "lbr":
		return fmt.Errorf("cannot sample %s: sideband does not have perf's call graph mode %s. "+
			"Use call-graph=fp, dwarf or unwind", spec.Name, spec.CallGraph)
	}
	return nil
}

// describe chooses what a sample holds.
func (s Sampling) describe(spec *record.Spec) {
	a := &spec.Attr
	a.SampleType |= record.SampleIP | stampFields | s.Fields
	a.Flags |= record.FlagSampleIDAll | s.Flags
	a.ClockID = s.Clock
	if a.Type == record.PMUTracepoint {
		a.SampleType |= record.SampleRaw | record.SampleCPU | record.SamplePeriod
	}
	s.chooseStacks(spec)
	if s.UserRegisters != 0 {
		a.SampleType |= record.SampleRegsUser
		a.SampleRegsUser |= s.UserRegisters
	}
	if s.InterruptRegisters != 0 {
		a.SampleType |= record.SampleRegsIntr
		a.SampleRegsIntr |= s.InterruptRegisters
	}
	if s.Unbuffered {
		a.Wakeup = 1
	}
	if a.BranchSampleType == 0 {
		a.BranchSampleType = s.Branches
	}
	if a.BranchSampleType != 0 {
		a.SampleType |= record.SampleBranchStack
	}
	if s.AllUser {
		a.Flags = a.Flags&^record.FlagExcludeUser | record.FlagExcludeKernel
	}
	if s.AllKernel {
		a.Flags = a.Flags&^record.FlagExcludeKernel | record.FlagExcludeUser
	}
}

// pace chooses how often samples are taken.
func (s Sampling) pace(a *record.Attr) {
	switch {
	case s.NoSamples:
		a.SamplePeriod = 0
		a.Flags &^= record.FlagFreq
	case a.SamplePeriod != 0:
	case s.Period != 0:
		a.SamplePeriod = s.Period
	case s.Frequency != 0:
		a.SamplePeriod = s.Frequency
		a.Flags |= record.FlagFreq
	case a.Type == record.PMUTracepoint || a.Type == record.PMUBreakpoint:
		a.SamplePeriod = 1
	default:
		a.SamplePeriod = DefaultFrequency
		a.Flags |= record.FlagFreq
	}
	if a.Flags&record.FlagFreq != 0 {
		a.SampleType |= record.SamplePeriod
	}
	// Asked for the period, the kernel samples every hit of a software event
	// whatever its fixed period. Readers find that period in the attr.
	if a.Type == record.PMUTracepoint && a.Flags&record.FlagFreq == 0 && a.SamplePeriod > 1 {
		a.SampleType &^= record.SamplePeriod
	}
}

// ClampFrequency lowers every frequency above limit to it, and returns the
// highest that it found, or 0 if it changed none.
func ClampFrequency(specs []record.Spec, limit uint64) (asked uint64) {
	for i := range specs {
		if a := &specs[i].Attr; a.Flags&record.FlagFreq != 0 && a.SamplePeriod > limit {
			asked = max(asked, a.SamplePeriod)
			a.SamplePeriod = limit
		}
	}
	return asked
}

const (
	minRingBytes   = 512 << 10 // perf's default
	cheapRingBytes = 2 << 20
	maxRingBytes   = 16 << 20
	allRingsBytes  = 256 << 20

	// unknownRate stands in for the samples a second of an event that counts its period.
	unknownRate = 200_000
	// feedRate does so for a [Feed], which may write at every system call.
	feedRate = 600_000
)

// metadataPages returns the size of the rings for metadata, which leaves most of
// an ordinary user's locked memory to the samples.
func metadataPages() int {
	if os.Geteuid() == 0 {
		return minRingBytes / os.Getpagesize()
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only on a bad pointer
	cpus, _ := perf.OnlineCPUs()                    // opening the events reports this failure
	return metadataPagesWithin(limit.Cur, cpus.Len())
}

// metadataPagesWithin fits the rings of all CPUs into a user's own limit on locked memory. The kernel's allowance for
// each CPU then holds a ring of samples as large as perf's. If no useful ring fits, it returns the usual size.
func metadataPagesWithin(limit uint64, cpus int) int {
	const leastBytes = 16 << 10 // room for a few records with the longest paths
	page := os.Getpagesize()
	usual := minRingBytes / 4 / page
	for pages := usual; pages*page >= leastBytes; pages /= 2 {
		if uint64((pages+1)*page*cpus) <= limit {
			return pages
		}
	}
	return usual
}

// ringPages returns the size for rings that wake their reader when half full, and
// then still have room for 50 ms of samples. A wake-up costs more than its bytes,
// so while rings are cheap they hold a second.
func ringPages(specs []record.Spec, rings int) int {
	var perSecond uint64
	for _, spec := range specs {
		perSecond += sampleRate(spec.Attr) * sampleBytes(spec.Attr)
	}
	wanted := uint64(1) << bits.Len64(max(perSecond/10, min(perSecond, cheapRingBytes-1)))
	limit := uint64(1) << bits.Len(uint(allRingsBytes/max(1, rings))) >> 1
	return int(max(minRingBytes, min(wanted, maxRingBytes, limit))) / os.Getpagesize()
}

func sampleRate(a record.Attr) uint64 {
	switch {
	case a.SamplePeriod == 0:
		return 0
	case a.Flags&record.FlagFreq != 0:
		return min(a.SamplePeriod, unknownRate)
	case a.Type == record.PMUSoftware && a.Config == record.SoftwareBPFOutput:
		return feedRate
	case a.Type == record.PMUSoftware && a.Config <= record.SoftwareTaskClock:
		return min(1e9/a.SamplePeriod, unknownRate)
	}
	return unknownRate
}

// sampleBytes estimates a sample's size.
func sampleBytes(a record.Attr) uint64 {
	size := record.HeaderSize + 8*uint64(bits.OnesCount64(uint64(a.SampleType))) + uint64(a.SampleStackUser)
	if a.SampleStackUser == 0 { // Beside a dump they hardly count.
		size += 8 * uint64(bits.OnesCount64(a.SampleRegsUser)+bits.OnesCount64(a.SampleRegsIntr))
	}
	if a.SampleType&record.SampleCallchain != 0 {
		size += 40 * 8
	}
	if a.SampleType&record.SampleBranchStack != 0 {
		size += 32 * 24
	}
	if a.SampleType&record.SampleRaw != 0 {
		size += 48
	}
	return size
}
