package perf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Target says what to count. The zero value is the whole system.
type Target struct {
	CPUs    CPUs    // if empty, every CPU
	Threads Threads // if empty, every task on the CPUs
	Cgroup  string  // only this cgroup's tasks, named as for [CgroupPath]; not with Threads
}

// Options changes how a list is opened.
type Options struct {
	// NoInherit leaves out the threads and processes that the target's threads start later.
	NoInherit bool
	// OnExec enables the events when the target's thread execs: see [Hold]. Events that
	// follow no thread cannot wait for that, and are enabled at once.
	OnExec bool
	// KeepUnsupported keeps an event that this machine cannot count in the list, with
	// its [Event.Err] set. Otherwise such an event fails the whole list, as a probe
	// that cannot be defined always does.
	KeepUnsupported bool
	// RingPages, if not 0, maps the rings as [List.Map] does, before any event is enabled.
	RingPages int

	calls sys.Calls // nil for the kernel
}

// Attaching starts over while threads are being created, but only so often and for so long.
const (
	leastAttachTries = 3
	mostAttachTries  = 20
	attachTime       = time.Second
)

// Open opens the events on every CPU and thread of the target, disabled. On failure it
// leaves nothing open. The flags of an attr that say when and whom it counts (disabled,
// inherit and enable-on-exec) come from the options, and the read format is added to.
// A spec's probe is defined now, which needs root, and removed when the list is closed.
func Open(target Target, specs []record.Spec, options Options) (*List, error) {
	if options.calls == nil {
		options.calls = sys.Machine
	}
	if err := check(target, specs); err != nil {
		return nil, err
	}
	tracing, specs, err := defineProbes(specs)
	if err != nil {
		return nil, err
	}
	list, err := attach(target, specs, options)
	if err != nil {
		return nil, also(err, tracing.close())
	}
	list.tracing = tracing
	list.noteMisses()
	if options.RingPages != 0 {
		err = list.Map(options.RingPages)
	}
	for _, e := range list.events {
		if err == nil && options.OnExec && len(e.slots) > 0 && e.slots[0].thread == Any {
			err = e.Enable()
		}
	}
	if err != nil {
		return nil, also(err, list.Close())
	}
	return list, nil
}

func check(target Target, specs []record.Spec) error {
	if len(specs) == 0 {
		return errors.New("no events to open")
	}
	if specs[0].Member {
		return fmt.Errorf("cannot open %s: it is a group's member, and no leader comes before it", nameOf(specs[0]))
	}
	// The kernel would take -1 and 0 as wildcards, and cut a large number down to another.
	for _, cpu := range target.CPUs.sorted {
		if cpu < 0 || cpu > maxCPU {
			return fmt.Errorf("%d is not a CPU's number", cpu)
		}
	}
	for _, tid := range target.Threads.sorted {
		if tid <= 0 || tid > math.MaxInt32 {
			return fmt.Errorf("%d is not a thread's id: %w", tid, unix.ESRCH)
		}
	}
	for _, spec := range specs {
		if cgroup := cmp.Or(spec.Cgroup, target.Cgroup); cgroup != "" && target.Threads.Len() > 0 {
			return fmt.Errorf("cannot open %s on both threads and cgroup %s: choose one", nameOf(spec), cgroup)
		}
	}
	return nil
}

// attach opens the list so that each thread of a running process is counted once. A
// thread born meanwhile may or may not have inherited each event, and nothing tells
// which: to add it could count it twice. So the only sure list is one during whose
// opening no thread was born.
func attach(target Target, specs []record.Spec, options Options) (*List, error) {
	if len(target.Threads.processes) == 0 {
		return openOnce(target, specs, options)
	}
	deadline := time.Now().Add(attachTime)
	for try := 1; ; try++ {
		var err error
		if target.Threads, err = target.Threads.relist(options.calls); err != nil {
			return nil, err
		}
		list, err := openOnce(target, specs, options)
		born := bornSince(options.calls, target.Threads)
		switch {
		case born == 0 && (err != nil || !list.forkedMidGroup()):
			return list, err
		case try == mostAttachTries || try >= leastAttachTries && time.Now().After(deadline):
			if err == nil {
				list.note(FallbackNewThreads, "", "the target kept starting threads while its events were opened. Those that started in that moment, and their children, may not be counted.")
			}
			return list, err
		}
		if err := list.Close(); err != nil {
			return nil, err
		}
	}
}

// bornSince counts the threads that the set's processes have gained.
func bornSince(calls sys.Calls, before Threads) (born int) {
	now, _ := before.relist(calls) // a process that has gone has gained none
	for _, tid := range now.sorted {
		if !before.Has(tid) {
			born++
		}
	}
	return born
}

// forkedMidGroup reports whether a child inherited only part of a group, which makes it unreadable.
func (l *List) forkedMidGroup() bool {
	if !slices.ContainsFunc(l.events, func(e *Event) bool { return len(e.group) > 1 }) {
		return false
	}
	_, err := l.Read()
	return errors.Is(err, unix.ECHILD)
}

// An opener holds what is needed only while a list is being opened.
type opener struct {
	*List
	options Options
	cpus    CPUs           // the target's, or all that are online; empty if threads are followed anywhere
	cgroups map[string]int // open directories, by name
}

func openOnce(target Target, specs []record.Spec, options Options) (*List, error) {
	o := opener{List: &List{calls: options.calls, target: target}, options: options, cgroups: map[string]int{}}
	err := o.openAll(specs)
	for _, fd := range o.cgroups {
		err = also(err, o.calls.Close(fd))
	}
	if err != nil {
		return nil, also(err, o.Close())
	}
	return o.List, nil
}

// also joins two errors, and leaves one alone as it is.
func also(err, other error) error {
	if err == nil || other == nil {
		return cmp.Or(err, other)
	}
	return errors.Join(err, other)
}

func (o *opener) openAll(specs []record.Spec) (err error) {
	// The kernel maps a ring for an inherited event only if it is bound to a CPU.
	needsRings := o.options.RingPages != 0 || slices.ContainsFunc(specs, func(s record.Spec) bool { return writesRecords(s.Attr) })
	o.cpus = o.target.CPUs
	if o.cpus.Len() == 0 && (o.target.Threads.Len() == 0 || needsRings && !o.options.NoInherit) {
		if o.cpus, err = onlineCPUs(o.calls); err != nil {
			return err
		}
	}
	var groups [][]*Event
	for _, spec := range specs {
		e := o.newEvent(spec)
		if !spec.Member {
			groups = append(groups, nil)
		}
		o.events, groups[len(groups)-1] = append(o.events, e), append(groups[len(groups)-1], e)
	}
	for _, group := range groups {
		if err := o.openGroup(group); err != nil {
			return err
		}
	}
	if !o.options.KeepUnsupported && !slices.ContainsFunc(o.events, func(e *Event) bool { return e.err == nil }) {
		return o.events[0].err
	}
	return nil
}

func (o *opener) newEvent(spec record.Spec) *Event {
	spec.Name, spec.Cgroup, spec.CPUs = nameOf(spec), cmp.Or(spec.Cgroup, o.target.Cgroup), slices.Clone(spec.CPUs)
	spec.Attr.ReadFormat |= record.FormatEnabled | record.FormatRunning | record.FormatID | record.FormatLost
	spec.Attr.Flags &^= record.FlagInherit
	if !o.options.NoInherit && o.target.Threads.Len() > 0 && !spec.CPUOnly {
		spec.Attr.Flags |= record.FlagInherit
	}
	if spec.MaxPrecise {
		spec.Attr.Precise = maxPrecise
	}
	return &Event{list: o.List, spec: spec, asked: spec.Name, askedGroupRead: spec.Attr.ReadFormat&record.FormatGroup != 0}
}

func nameOf(spec record.Spec) string {
	if spec.Name != "" {
		return spec.Name
	}
	if spec.Probe != nil {
		return "the probe on " + cmp.Or(spec.Probe.Symbol, spec.Probe.Path)
	}
	return fmt.Sprintf("event %d/%#x", spec.Attr.Type, spec.Attr.Config)
}

const sideBandFlags = record.FlagMmap | record.FlagMmap2 | record.FlagMmapData | record.FlagComm | record.FlagTask |
	record.FlagContextSwitch | record.FlagNamespaces | record.FlagKsymbol | record.FlagBPFEvent | record.FlagCgroup | record.FlagTextPoke

func writesRecords(attr record.Attr) bool {
	return attr.SamplePeriod != 0 || attr.Flags&sideBandFlags != 0
}

func (o *opener) cgroup(name string) (int, error) {
	if fd, ok := o.cgroups[name]; ok {
		return fd, nil
	}
	path, err := cgroupPath(o.calls, name)
	if err != nil {
		return -1, err
	}
	fd, err := o.calls.OpenDirectory(path)
	if err != nil {
		return -1, fmt.Errorf("cannot open cgroup %s at %s: %w", name, path, err)
	}
	o.cgroups[name] = fd
	return fd, nil
}
