// Package offcpu records the time that threads spend off the CPU.
//
// A [Tracer] has the kernel tell of each wait, in one of three ways:
//
//   - BPF programs time the waits, and report each long one with its stack.
//   - The kernel takes a sample at each switch, and writes a record as a thread leaves and as it resumes.
//   - For an ordinary user it writes only those records, and the tracer looks at blocked threads for their stacks.
//
// Its records go through the recorder's engine, which orders them and unwinds their stacks.
// A [Joiner] then makes them into the samples of offcpu-time.
package offcpu

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// Options say which waits to record.
type Options struct {
	// Threshold is the length under which waits are only summed, for each thread and state.
	Threshold time.Duration
	// NoBPF does without BPF programs even where they could be loaded.
	NoBPF bool
	// Prompt gives a long wait in pieces as it goes on, for a reader that cannot wait for its end.
	Prompt bool
}

// Setup says whose waits to record, and what the other events of the recording are like.
type Setup struct {
	Options
	Target perf.Target
	Open   perf.Options
	Held   bool // the target is a command that has not begun
	// Stacks has the fields, the flags and the clock of a sample with a stack.
	Stacks record.Attr
	// Dump has the registers and the size of a stack dump, which a look at a thread always takes.
	Dump   record.Attr
	Notice func(string)
}

// A method is one of the three ways to learn of waits.
type method uint8

const (
	byBPF method = iota
	bySamples
	byLooking
)

// The events of a tracer's list, in their order. Any but the first may be absent.
const (
	mainEvent   = iota // has the reports of the BPF programs, or the records of switches
	switchEvent        // samples the thread that leaves a CPU
	wakingEvent
)

// Tracer has the kernel tell of waits. Call Open, Start, Enable, Round any number of times,
// Finish and Close, one at a time.
type Tracer struct {
	Setup
	Inspector Inspector // optional; set it before Start

	method  method
	list    *perf.List
	kernel  *programs // with byBPF
	fields  traceFields
	symbols func() *kernelSymbols

	layout *record.Layout
	first  int // the index in layout of the list's first event
	out    Output
	rings  []ringState
	margin int // a ring with less room than this may have dropped a record
	size   int // of each ring

	enabled   bool
	drainedAt time.Time
	lookedAt  time.Time // when all threads were last looked at
	looker    looker
	scratch   []byte
}

// traceFields are those of sched_switch and sched_waking. Their ids are of the initial pid namespace.
type traceFields struct {
	leaving, state tracefmt.Field
	woken, flags   tracefmt.Field
}

// Open opens the events by the best method that the kernel allows, and announces what that lacks.
func Open(setup Setup) (*Tracer, error) {
	t := &Tracer{Setup: setup, symbols: func() *kernelSymbols { return new(kernelSymbols) }}
	noBPF := t.openBPF()
	if noBPF == nil {
		return t, nil
	}
	refusal := t.openSamples()
	if refusal == nil {
		if t.Threshold > 0 && !t.NoBPF {
			t.notice("cannot filter waits in the kernel: %v. Filtering them here, which costs each switch more.", noBPF)
		}
		return t, nil
	}
	if !errors.Is(refusal, unix.EACCES) && !errors.Is(refusal, unix.EPERM) {
		return nil, refusal
	}
	t.method = byLooking
	if err := t.open(t.everywhere(), t.switchRecords()); err != nil {
		return nil, err
	}
	t.notice("without root, only waits of about %v or more get a stack, with no kernel part and no waker. "+
		"Each thread's total is exact, and includes time on the run queue.", 2*LookInterval)
	return t, nil
}

func (t *Tracer) notice(format string, args ...any) {
	if t.Notice != nil {
		t.Notice(fmt.Sprintf(format, args...))
	}
}

// everywhere returns the target on all CPUs: a thread that leaves one CPU may resume on any.
func (t *Tracer) everywhere() perf.Target {
	return perf.Target{Threads: t.Target.Threads, Cgroup: t.Target.Cgroup}
}

func (t *Tracer) open(target perf.Target, specs ...record.Spec) (err error) {
	t.list, err = perf.Open(target, specs, t.Open)
	return err
}

// spec returns an event that samples each hit, with no stack.
func (t *Tracer) spec(kind record.PMUType, config uint64) record.Spec {
	const stamp = record.SampleIdentifier | record.SampleTID | record.SampleTime | record.SampleCPU
	return record.Spec{Name: waits.EventName, Attr: record.Attr{
		Type: kind, Config: config, SamplePeriod: 1, SampleType: stamp,
		Flags: record.FlagSampleIDAll | record.FlagUseClockID, ClockID: t.Stacks.ClockID,
	}}
}

func (t *Tracer) withStack(spec record.Spec) record.Spec {
	const sides = record.FlagExcludeCallchainKernel | record.FlagExcludeCallchainUser
	a := &spec.Attr
	a.SampleType |= t.Stacks.SampleType
	a.Flags |= t.Stacks.Flags & sides
	a.SampleRegsUser, a.SampleStackUser = t.Stacks.SampleRegsUser, t.Stacks.SampleStackUser
	a.SampleMaxStack = t.Stacks.SampleMaxStack
	return spec
}

func (t *Tracer) switchRecords() record.Spec {
	spec := t.spec(record.PMUSoftware, record.SoftwareDummy)
	spec.Attr.Flags |= record.FlagContextSwitch | record.FlagExcludeKernel | record.FlagExcludeHypervisor
	return spec
}

func (t *Tracer) openSamples() error {
	t.method = bySamples
	tracepoints, noTracepoints := t.tracepoints()
	if noTracepoints == nil {
		noTracepoints = t.openInKernel(t.withStack(tracepoints[0]), tracepoints[1])
	}
	if noTracepoints != nil {
		t.fields = traceFields{}
		if err := t.openInKernel(t.withStack(t.spec(record.PMUSoftware, record.SoftwareContextSwitches))); err != nil {
			return err
		}
		if inList, ok := errors.AsType[*pmu.Error](noTracepoints); ok {
			noTracepoints = inList.Err // The rest points into a list that the user never typed.
		}
		t.notice("cannot use the scheduler's tracepoints, so a wait includes its time on the run queue, "+
			"and its waker and the kind of its sleep are unknown: %v", noTracepoints)
	}
	t.symbols = loadKernelSymbols()
	return nil
}

// openInKernel opens events that fire in the kernel, and so are of no use if that is left out.
func (t *Tracer) openInKernel(specs ...record.Spec) error {
	if err := t.open(t.everywhere(), append([]record.Spec{t.switchRecords()}, specs...)...); err != nil {
		return err
	}
	if t.list.Events()[switchEvent].Spec().Attr.Flags&record.FlagExcludeKernel != 0 {
		return errors.Join(unix.EACCES, t.list.Close())
	}
	return nil
}

// tracepoints returns sched_switch and sched_waking. Some kernels give a hit of the second
// to the events of the woken thread too. On others, only wakers within the target are seen.
func (t *Tracer) tracepoints() ([]record.Spec, error) {
	specs, err := pmu.System().Parse("sched:sched_switch,sched:sched_waking")
	if err != nil {
		return nil, err
	}
	data, err := tracefs.TracingData(specs)
	if err != nil {
		return nil, err
	}
	set, err := tracefmt.Parse(data)
	if err != nil {
		return nil, err
	}
	var formats [2]*tracefmt.Format
	for i := range formats {
		if formats[i], err = set.Format(specs[i].Attr.Config); err != nil {
			return nil, err
		}
		specs[i] = t.spec(record.PMUTracepoint, specs[i].Attr.Config)
		specs[i].Attr.SampleType |= record.SampleRaw
	}
	// A field that is missing reads as absent from every sample.
	t.fields.leaving, _ = formats[0].Field("prev_pid")
	t.fields.state, _ = formats[0].Field("prev_state")
	t.fields.woken, _ = formats[1].Field("pid")
	t.fields.flags, _ = formats[1].Field("common_flags")
	return specs, nil
}

// List returns the events, for the caller to map and to poll.
func (t *Tracer) List() *perf.List { return t.list }

// Looks reports whether [Tracer.Look] should be called at each [LookInterval].
func (t *Tracer) Looks() bool { return t.method == byLooking }

// Stored returns offcpu-time as a recording lists it. It takes the ids of the list's first event.
func (t *Tracer) Stored() record.Spec {
	spec := t.spec(record.PMUSoftware, record.SoftwareBPFOutput)
	spec.Attr.SampleType = waits.Fields | t.Stacks.SampleType&record.SampleCgroup
	spec.Attr.SampleStackUser = t.Stacks.SampleStackUser // It tells a reader whether a larger dump would help.
	if t.method == byLooking {
		spec.Attr.Flags |= record.FlagExcludeKernel
	}
	return spec
}

// Lost returns how many of the kernel's records did not fit the rings.
func (t *Tracer) Lost() record.Figure {
	lost := record.Figure{Exact: true}
	for _, e := range t.list.Events() {
		counted, _ := e.Loss() // unknown on failure
		lost = lost.Add(counted.Lost)
	}
	var announced uint64
	for i := range t.rings {
		announced += t.rings[i].announced
	}
	lost.N = max(lost.N, announced)
	return lost
}

// Close releases everything.
func (t *Tracer) Close() error { return errors.Join(t.kernel.close(), t.list.Close()) }

// now returns the time by the clock of the records.
func (t *Tracer) now() uint64 { return clock(t.Stacks.ClockID) }

func clock(id int32) uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // The kernel has accepted the clock for the events.
	return uint64(now.Nano())
}
