// Package recorder samples a target and hands a sink everything that is needed to
// understand the samples. It knows no file format.
//
// Samples, and the metadata that names them, travel in separate rings, so that a
// flood of samples cannot cost a mapping or a thread's name. Each round drains
// them all.
package recorder

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Sink takes a recording, one call at a time. Records come in the layout of
// [Recorder.Events], and are in order as [record.FinishedRound] promises.
type Sink interface {
	// Write takes whole records straight from a ring, and must not keep them.
	io.Writer
	WriteRaw(record.Raw) error
	AddBPFProgram(record.BPFProgram) error
	AddBTF(record.BTF) error
	// EndRound follows each pass over all rings.
	EndRound() error
}

// Options says how to record.
type Options struct {
	RingPages int  // of each ring of samples; 0 lets the recorder choose
	FitDumps  bool // dumps of [DefaultUnwoundSize] were not asked for, and may shrink to suit the rings
	NoInherit bool // leave out the target's new threads and children

	// Held says that the target is a command from [perf.Hold]. There is nothing to
	// describe, and sampling starts at its exec.
	Held bool
	// Paused leaves the start of sampling to [Recorder.Enable].
	Paused bool

	DataMappings bool // describe mappings that are not executable, too
	Namespaces   bool
	Cgroups      string // describe the cgroups of the hierarchy that is mounted here
	Undescribed  Existing
	NoBuildIDs   bool
	NoBPF        bool
	MaxMissedBPF int // as [bpf.WatchOptions.MaxMissed]

	// Unfollowed says why the kernel will take the events off the target, if that is known.
	Unfollowed string
	// Waits, if set, adds the event offcpu-time. The events must have a clock that can be read.
	Waits *offcpu.Options

	// Python says how likely the target is to run a Python.
	Python python.Chance

	// Prompt starts a round soon after each mapping, for a sink that needs its process alive.
	Prompt bool

	// Mapped, if set, is told of each mapping as it arrives.
	Mapped func(*record.Mmap)

	// AfterRound, if set, is called by Run between rounds, with the number of samples so far.
	AfterRound func(samples uint64) error

	// Feed, if set, writes the samples. The events are then opened on whole CPUs, and it keeps to the target.
	Feed Feed

	// Notice is told of each fallback, once.
	Notice func(string)
}

// Existing is a set of the kinds of things that are described at the start, because they exist already.
type Existing uint8

// The members of [Existing].
const (
	ExistingTasks Existing = 1 << iota
	ExistingMappings
	ExistingCgroups
)

// Event is an event as it was opened.
type Event struct {
	Spec        record.Spec
	Descriptors []perf.Descriptor
}

// IDs returns the ids that the event's records carry.
func (e Event) IDs() []uint64 {
	ids := make([]uint64, len(e.Descriptors))
	for i, d := range e.Descriptors {
		ids[i] = d.ID
	}
	return ids
}

// Recorder is a recording in progress: Open, Start, Run, Finish and Close, in that
// order. Stop may be called from any goroutine, and Enable, Disable and Switch from one other.
type Recorder struct {
	options Options
	target  perf.Target
	system  *synth.System
	events  []Event        // the metadata's comes last
	layout  *record.Layout // of the rings
	stored  *record.Layout // of the sink, which gets no dumps that were unwound
	notices []string

	samples, metadata *perf.List
	anchors           *perf.List // nil unless threads' counts are recorded
	exits             exitCounts
	code              *codeTracker // nil if the kernel's new code cannot be followed
	watcher           *bpf.Watcher // nil if no BPF program is saved
	unwinding         *unwinding   // nil unless stacks are unwound while recording
	waits             *waiting     // nil unless waits are recorded
	pollers           sync.WaitGroup
	stop              chan struct{}
	stopOnce          sync.Once
	mixed             bool   // the first sampled event brings the metadata, for want of descriptors
	mixedNeed         uint64 // the descriptors that would have avoided that
	hungUp            bool   // Run returned because no task had the events any more

	mu           sync.Mutex // guards the sink and what follows, against the watcher's goroutine
	sink         Sink
	captureErr   error
	scratch      []byte
	buildIDs     buildIDs
	account      Account
	counts       lossCounts
	redescribing redescribing
	tailCalls    tailCalls
}

// Open opens and maps the events, which [Sampling.Apply] has prepared.
func Open(target perf.Target, specs []record.Spec, options Options) (*Recorder, error) {
	if len(specs) == 0 {
		return nil, errors.New("no events to record")
	}
	// perf finds unwind tables through the mappings that hold them.
	if slices.ContainsFunc(specs, func(s record.Spec) bool { return s.CallGraph == Dumps }) {
		options.DataMappings = true
	}
	r := &Recorder{options: options, target: target, stop: make(chan struct{})}
	describe := synth.Options{Data: options.DataMappings, Namespaces: options.Namespaces}
	describe.NoMappings = options.Undescribed&ExistingMappings != 0
	if !options.NoBuildIDs {
		describe.BuildID = object.BuildIDOf
	}
	r.system = synth.New(describe)
	specs = r.fitDescriptors(specs)
	// Metadata comes first, so that no task is sampled whose birth went unrecorded.
	err := r.openMetadata(specs)
	if err == nil {
		err = r.openWaits(specs)
	}
	if err == nil {
		err = r.openFitted(specs)
	}
	if err == nil {
		err = r.openAnchors()
	}
	if err == nil {
		err = r.listEvents()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// locked runs steps until one fails.
func (r *Recorder) locked(steps ...func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *Recorder) notice(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.options.Notice != nil && !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
		r.options.Notice(text)
	}
}

func (r *Recorder) announce(list *perf.List) {
	for _, message := range fallbackMessages(list.Fallbacks()) {
		r.notice("%s", message)
	}
}

// dummy returns an event that takes no samples, and stamps its records as like does.
func dummy(like record.Spec, flags record.Flags) []record.Spec {
	// A refusal names the event that the user asked for, which would meet it too.
	flags |= record.FlagSampleIDAll | record.FlagExcludeKernel | record.FlagExcludeHypervisor
	return []record.Spec{{Name: like.Name, Attr: record.Attr{
		Type: record.PMUSoftware, Config: record.SoftwareDummy, SamplePeriod: 1,
		SampleType: record.SampleIP | stampFields | like.Attr.SampleType&record.SampleCPU,
		Flags:      flags | like.Attr.Flags&record.FlagUseClockID,
		ClockID:    like.Attr.ClockID,
	}}}
}

func (r *Recorder) metadataFlags() record.Flags {
	flags := record.FlagMmap | record.FlagMmap2 | record.FlagComm | record.FlagCommExec | record.FlagTask
	for flag, wanted := range map[record.Flags]bool{
		record.FlagBuildID:    !r.options.NoBuildIDs,
		record.FlagMmapData:   r.options.DataMappings,
		record.FlagNamespaces: r.options.Namespaces,
		record.FlagCgroup:     r.options.Cgroups != "",
	} {
		if wanted {
			flags |= flag
		}
	}
	return flags
}

func (r *Recorder) openMetadata(specs []record.Spec) (err error) {
	// A task may map a file on any CPU, and then run it on one that is sampled.
	target := perf.Target{Threads: r.target.Threads, Cgroup: r.target.Cgroup}
	if !slices.ContainsFunc(specs, func(s record.Spec) bool { return s.Cgroup != specs[0].Cgroup }) {
		target.Cgroup = cmp.Or(specs[0].Cgroup, target.Cgroup)
	}
	options := perf.Options{NoInherit: r.options.NoInherit, OnExec: r.options.Held}
	metadata := dummy(specs[0], r.metadataFlags())
	if r.mixed { // The event stays, on one thread and silent, to stamp the records that we make.
		target.Threads = perf.NewThreads(os.Getpid())
		options.NoInherit = true
		metadata = dummy(specs[0], 0)
	}
	if r.options.Prompt {
		metadata[0].Attr.Flags |= record.FlagWatermark
		metadata[0].Attr.Wakeup = 1
	}
	if r.metadata, err = perf.Open(target, metadata, options); err != nil {
		return err
	}
	r.announce(r.metadata)
	pages, err := mapAtMost(r.metadata, metadataPages())
	r.redescribing.nearlyFull = pages * os.Getpagesize() / 4 * 3
	if err != nil || r.options.Held {
		return err
	}
	return r.metadata.Enable()
}

// openFitted opens the events again with smaller dumps if the rings turn out to be small.
func (r *Recorder) openFitted(specs []record.Spec) error {
	if err := r.openWaking(specs); err != nil || !r.options.FitDumps {
		return err
	}
	ringBytes := r.account.RingPages * os.Getpagesize()
	fitted, size := fitDumps(specs, ringBytes)
	if size == 0 {
		return nil
	}
	r.notice("rings of %d KiB are too small for stack dumps of %d KiB. Using dumps of %d KiB.\n"+
		"For deeper stacks: allow larger rings (ulimit -l, -m), or sample less often (-F)",
		ringBytes>>10, DefaultUnwoundSize>>10, size>>10)
	if err := r.samples.Close(); err != nil {
		return err
	}
	return r.openSamples(withWakeUps(fitted))
}

func (r *Recorder) openSamples(specs []record.Spec) (err error) {
	options := perf.Options{NoInherit: r.options.NoInherit, OnExec: r.options.Held && !r.options.Paused}
	target := r.sampledTarget()
	// Events that take no samples would be bound to no CPU, and the kernel gives those no rings if they are inherited.
	takesSamples := func(s record.Spec) bool { return s.Attr.SamplePeriod != 0 }
	if target.CPUs.Len() == 0 && !options.NoInherit && !slices.ContainsFunc(specs, takesSamples) {
		if target.CPUs, err = perf.OnlineCPUs(); err != nil {
			return err
		}
	}
	if r.samples, err = perf.Open(target, specs, options); err != nil {
		return err
	}
	r.announce(r.samples)
	r.announceMixed()
	if r.options.RingPages != 0 {
		r.account.RingPages = r.options.RingPages
		return r.samples.Map(r.options.RingPages)
	}
	rings := len(r.metadata.Rings())
	if r.mixed {
		rings = len(r.samples.Events()[0].Descriptors())
		if !r.options.NoInherit {
			rings /= r.target.Threads.Len()
		}
	}
	wanted := ringPages(specs, rings)
	if r.account.RingPages, err = mapAtMost(r.samples, wanted); err != nil {
		return err
	}
	// Less than perf's default may surprise; less than our own wish need not.
	if size := r.account.RingPages * os.Getpagesize(); size < minRingBytes {
		r.notice("locked memory allows rings of only %d KiB. Using those, which lose samples sooner.\n"+
			"To allow more: raise ulimit -l, or sudo sysctl kernel.perf_event_mlock_kb=1024", size>>10)
	}
	return nil
}

// mapAtMost gives a list the largest rings, up to pages, that locked memory allows.
func mapAtMost(list *perf.List, pages int) (int, error) {
	for {
		err := list.Map(pages)
		if pages == 1 || !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.ENOMEM) {
			return pages, err
		}
		pages /= 2
	}
}

func (r *Recorder) listEvents() error {
	r.layout, r.stored = record.NewLayout(binary.NativeEndian), record.NewLayout(binary.NativeEndian)
	r.counts.ledger = record.NewLedger(r.layout)
	for _, e := range slices.Concat(r.samples.Events(), r.metadata.Events()) {
		if e.Err() != nil { // its unit is on none of the target's CPUs, as a fallback has said
			continue
		}
		if e == r.metadata.Events()[0] {
			if err := r.listWaits(); err != nil {
				return fmt.Errorf("cannot record waits: %w", err)
			}
		}
		event := Event{Spec: e.Spec(), Descriptors: e.Descriptors()}
		event.Spec.Attr = asStored(event.Spec)
		err := r.layout.Add(e.Spec().Attr, event.IDs())
		if err == nil {
			err = r.stored.Add(event.Spec.Attr, event.IDs())
		}
		if err != nil {
			return fmt.Errorf("cannot record %s: %w", event.Spec.Name, err)
		}
		r.events = append(r.events, event)
	}
	r.events[r.metadataEvent()].Spec.Name = "dummy:u"
	return r.describeWaits()
}

func (r *Recorder) metadataEvent() int { return len(r.events) - 1 }

// Events returns the sampled events, and then the one that brings metadata.
func (r *Recorder) Events() []Event { return r.events }

// Layout returns the layout of the records that the sink gets.
func (r *Recorder) Layout() *record.Layout { return r.stored }

// Capacity returns the bytes that the rings of samples hold together.
func (r *Recorder) Capacity() int {
	return r.account.RingPages * os.Getpagesize() * len(r.samples.Rings())
}

// Close releases everything. Without Finish, what the rings hold is dropped.
func (r *Recorder) Close() error {
	errs := []error{r.watcher.Close(), r.waits.close(), r.anchors.Close()}
	for _, list := range r.lists() {
		errs = append(errs, list.Close())
	}
	r.pollers.Wait()
	return errors.Join(append(errs, r.unwinding.close())...)
}

// lists returns those that are open, the samples' first.
func (r *Recorder) lists() []*perf.List {
	lists := []*perf.List{r.samples, r.metadata}
	if r.code != nil {
		lists = append(lists, r.code.list)
	}
	return slices.DeleteFunc(lists, func(l *perf.List) bool { return l == nil })
}
