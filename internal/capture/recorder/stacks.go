package recorder

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// The ways to get a user stack, as --call-graph and an event's term spell them.
const (
	FramePointers = "fp"
	Dumps         = "dwarf"  // store registers and the top of the stack
	Unwound       = "unwind" // unwind those while recording, and store only the chain
)

// The sizes of a stack dump. A record's size must fit in 16 bits.
const (
	DefaultDumpSize = 8192
	// DefaultUnwoundSize is for dumps that are not stored, of an event that is sampled at a modest rate.
	DefaultUnwoundSize = 32768
	MaxDumpSize        = 65528
)

const dumpFields = record.SampleRegsUser | record.SampleStackUser

// chooseStacks sets an event up for its call chains, and leaves their method in its spec.
func (s Sampling) chooseStacks(spec *record.Spec) {
	a := &spec.Attr
	// As in perf, an event's own max-stack term asks for chains.
	if spec.CallGraph == "" && (s.CallGraph || a.SampleMaxStack != 0) {
		spec.CallGraph = cmp.Or(s.StackMethod, FramePointers)
	}
	if spec.CallGraph == "" || spec.CallGraph == "no" {
		return
	}
	a.SampleType |= record.SampleCallchain
	a.SampleMaxStack = cmp.Or(a.SampleMaxStack, s.MaxStack)
	if spec.CallGraph == FramePointers || a.Flags&record.FlagExcludeCallchainUser != 0 {
		spec.CallGraph = FramePointers
		a.SampleStackUser = 0
		// Frame pointers pass over the caller of a function that has made no frame.
		link := unwind.LinkRegister(object.MachineOf(runtime.GOARCH))
		if link != 0 && a.Flags&record.FlagExcludeCallchainUser == 0 {
			a.SampleType |= record.SampleRegsUser
			a.SampleRegsUser |= link
		}
		return
	}
	a.SampleType |= dumpFields
	a.SampleRegsUser |= unwind.SampledRegisters(object.MachineOf(runtime.GOARCH))
	a.SampleStackUser = cmp.Or(a.SampleStackUser, s.DumpSize)
	if spec.CallGraph == Dumps {
		a.Flags |= record.FlagExcludeCallchainUser
	}
}

// modestRate is the most samples a second for which the larger dump is the default.
const modestRate = 10_000

// chooseDumpSize completes chooseStacks once the event's rate is known.
func chooseDumpSize(spec *record.Spec) {
	a := &spec.Attr
	if a.SampleType&record.SampleStackUser == 0 || a.SampleStackUser != 0 {
		return
	}
	a.SampleStackUser = DefaultDumpSize
	if spec.CallGraph == Unwound && sampleRate(*a) <= modestRate {
		a.SampleStackUser = DefaultUnwoundSize
	}
}

// withWakeUps returns specs whose unwound events wake the recorder at each [wakeInterval]
// while they are busy. It then soon learns of a stack that needs [stackPages].
func withWakeUps(specs []record.Spec) []record.Spec {
	specs = slices.Clone(specs)
	for i := range specs {
		if a := &specs[i].Attr; specs[i].CallGraph == Unwound && a.Wakeup == 0 && sampleRate(*a) <= modestRate {
			a.Wakeup = uint32(sampleRate(*a) * uint64(wakeInterval) / uint64(time.Second))
		}
	}
	return specs
}

// openWaking opens the events as [withWakeUps] has them. But a ring also wakes each time half of it has been
// written, however often it was drained. So where it is large enough, a watermark alone does the waking.
func (r *Recorder) openWaking(specs []record.Spec) error {
	counted := withWakeUps(specs)
	if counted[0].Attr.Wakeup == specs[0].Attr.Wakeup || r.options.RingPages != 0 || os.Geteuid() != 0 {
		return r.openSamples(counted) // Only root can count on large rings.
	}
	marked := slices.Clone(counted)
	first := &marked[0].Attr
	first.Flags |= record.FlagWatermark
	first.Wakeup *= uint32(sampleBytes(*first))
	if err := r.openSamples(marked); err != nil {
		return err
	}
	if aboutHalf := r.account.RingPages * os.Getpagesize() / 16 * 9; int(first.Wakeup) <= aboutHalf {
		return nil
	}
	if err := r.samples.Close(); err != nil {
		return err
	}
	return r.openSamples(counted)
}

// fitDumps returns specs whose default dumps leave rings of a size enough time, and the size of
// those dumps. It returns 0 if they can stay as they are.
func fitDumps(specs []record.Spec, ringBytes int) (fitted []record.Spec, size uint32) {
	hasDefault := func(s record.Spec) bool {
		return s.CallGraph == Unwound && s.Attr.SampleStackUser == DefaultUnwoundSize
	}
	var rate uint64
	for _, spec := range specs {
		if hasDefault(spec) {
			rate += sampleRate(spec.Attr)
		}
	}
	holds := func(size uint64, d time.Duration) bool {
		return rate*size*uint64(d.Milliseconds())/1000 <= uint64(ringBytes)
	}
	switch {
	case holds(DefaultUnwoundSize, 30*time.Millisecond):
		return specs, 0
	case holds(DefaultUnwoundSize/2, 15*time.Millisecond):
		size = DefaultUnwoundSize / 2
	default:
		size = DefaultDumpSize
	}
	fitted = slices.Clone(specs)
	for i := range fitted {
		if hasDefault(fitted[i]) {
			fitted[i].Attr.SampleStackUser = size
		}
	}
	return fitted, size
}

// asStored returns an event's attr as the sink sees it.
func asStored(spec record.Spec) record.Attr {
	a := spec.Attr
	if spec.CallGraph == Unwound {
		a.SampleType &^= dumpFields
		// The dump's size stays, so that a reader knows whether a larger one would help.
		a.SampleRegsUser = 0
	}
	return a
}
