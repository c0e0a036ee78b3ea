package perf

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Fallback is a way in which a list does less than was asked, because the kernel refused more.
type Fallback struct {
	Kind    FallbackKind
	Events  []string // the names, as they were asked for, of the events that it affects
	Message string   // what happened, why, and what to type; it may have two lines
}

// String returns the message.
func (f Fallback) String() string { return f.Message }

// FallbackKind tells fallbacks apart.
type FallbackKind int

// The fallbacks.
const (
	FallbackPrecise    FallbackKind = iota + 1 // Spec.MaxPrecise settled below level 3
	FallbackThreadGone                         // a thread exited before its events were opened
	FallbackNewThreads                         // threads born while attaching may be missed
	FallbackFeature                            // the kernel or unit lacks an optional feature
	FallbackClock                              // a clock is sampled in place of cycles
	FallbackUserOnly                           // the kernel and hypervisor are excluded
	FallbackHostOnly                           // guests are excluded
	FallbackWeakGroup                          // a weak group's events are opened singly
	FallbackWholeCPU                           // an event counts its CPUs, and not the target's threads
	FallbackNoCPU                              // an event is left out, for no target CPU has its unit
	FallbackSystemCall                         // a list from OpenSelf is read through the kernel
	FallbackPeriod                             // a clock's period is raised to the shortest that the kernel has
)

const maxPrecise = 3

// minClockPeriod is in nanoseconds. Asked for less, the kernel samples at this period
// and reports the other, which would make every time too short.
const minClockPeriod = 10_000

func (e *Event) raiseClockPeriod() {
	a := &e.spec.Attr
	isClock := a.Type == record.PMUSoftware && a.Config <= record.SoftwareTaskClock
	if isClock && a.Flags&record.FlagFreq == 0 && a.SamplePeriod > 0 && a.SamplePeriod < minClockPeriod {
		a.SamplePeriod = minClockPeriod
		e.took(FallbackPeriod, fmt.Sprintf("the kernel samples a clock at most once in %d ns. Using that period.", minClockPeriod))
	}
}

// note records a fallback. Events that took the same one share an entry.
func (l *List) note(kind FallbackKind, event, message string) {
	i := slices.IndexFunc(l.fallbacks, func(f Fallback) bool { return f.Message == message })
	if i < 0 {
		i, l.fallbacks = len(l.fallbacks), append(l.fallbacks, Fallback{Kind: kind, Message: message})
	}
	if f := &l.fallbacks[i]; event != "" && !slices.Contains(f.Events, event) {
		f.Events = append(f.Events, event)
	}
}

// took remembers a fallback, to be announced only if the event opens in the end.
func (e *Event) took(kind FallbackKind, message string) {
	e.steps = append(e.steps, Fallback{Kind: kind, Message: message})
}

func (o *opener) announce(group []*Event) {
	for _, e := range group {
		if level := e.spec.Attr.Precise; e.spec.MaxPrecise && level < maxPrecise && e.spec.Attr.SamplePeriod != 0 {
			e.took(FallbackPrecise, fmt.Sprintf("the most precise sampling that this CPU offers for %s is level %d of %d. Using that.", e.asked, level, maxPrecise))
		}
		for _, step := range e.steps {
			o.note(step.Kind, e.asked, step.Message)
		}
	}
}

var errThreadGone = errors.New("the thread has exited")

func isAny(err error, errnos ...unix.Errno) bool {
	var errno unix.Errno
	return errors.As(err, &errno) && slices.Contains(errnos, errno)
}

// descend takes the next step down the ladder, and says what to do then: errRegroup,
// errDissolve or errThreadGone. Any other error is final.
func (o *opener) descend(r refusal) error {
	e := r.event
	if threads := o.target.Threads; isAny(r.err, unix.ESRCH) && r.at.thread != Any && !has(threads.named, r.at.thread) {
		if rest := threads.without(r.at.thread); rest.Len() > 0 {
			o.target.Threads = rest
			o.note(FallbackThreadGone, "", "some threads exited before their events were opened. Counting the others.")
			return errThreadGone
		}
	}
	if o.useUnitsOwnEvent(r) {
		return errRegroup
	}
	if e.spec.MaxPrecise && e.spec.Attr.Precise > 0 {
		e.spec.Attr.Precise--
		return errRegroup
	}
	dropped, err := o.dropFeatures(r)
	if err != nil {
		return err
	}
	dissolve := !dropped && isWeak(e.group) && e.spec.Member && isAny(r.err, unix.EINVAL, unix.EBADF, unix.ENOSPC)
	if !dropped && !dissolve && !o.useClock(r) && !o.excludeKernel(r) && !excludeKernelFrames(r) && !excludeGuests(r) {
		return o.giveUp(e, o.explain(r))
	}
	if e.spec.MaxPrecise { // the precision was not to blame
		e.spec.Attr.Precise = maxPrecise
	}
	if dissolve {
		return errDissolve
	}
	return errRegroup
}

func (o *opener) giveUp(e *Event, err *OpenError) error {
	if !o.options.KeepUnsupported || !err.unsupported {
		return err
	}
	e.err, e.spec.Name, e.group = err, e.asked, nil
	return errRegroup
}

// useClock samples time in place of cycles. A count is never substituted: it would be a wrong number.
func (o *opener) useClock(r refusal) bool {
	spec := &r.event.spec
	isCycles := spec.Attr.Type == record.PMUHardware && uint64(uint32(spec.Attr.Config)) == record.HardwareCycles
	if !isCycles || spec.Attr.SamplePeriod == 0 || o.options.KeepUnsupported || o.isOffline(r) ||
		!isAny(r.err, unix.ENOENT, unix.ENXIO, unix.ENODEV) {
		return false
	}
	name, config := "task-clock", record.SoftwareTaskClock
	if r.at.thread == Any {
		name, config = "cpu-clock", record.SoftwareCPUClock
	}
	_, modifiers := splitModifiers(*spec)
	spec.Name = name
	if modifiers = withoutLetters(modifiers, "pP"); modifiers != "" {
		spec.Name += ":" + modifiers
	}
	spec.Attr.Type, spec.Attr.Config, spec.Attr.Precise = record.PMUSoftware, config, 0
	spec.MaxPrecise, spec.PMU = false, ""
	r.event.took(FallbackClock, "cannot sample cycles: this machine has no counter for them. Sampling "+name+" instead.")
	return true
}

func (o *opener) excludeKernel(r refusal) bool {
	e := r.event
	if !isAny(r.err, unix.EACCES) || r.at.thread == Any || e.spec.Attr.Flags&(record.FlagExcludeKernel|record.FlagExcludeUser) != 0 {
		return false
	}
	level, ok := o.setting("perf_event_paranoid")
	if !ok || level < 2 {
		return false
	}
	e.spec.Attr.Flags |= record.FlagExcludeKernel | record.FlagExcludeHypervisor
	e.spec.Attr.BranchSampleType &^= record.BranchKernel | record.BranchHypervisor
	e.spec.Name, e.userOnly = withModifier(e.spec, "u", "kh"), true
	verb := "counting"
	if e.spec.Attr.SamplePeriod != 0 {
		verb = "sampling"
	}
	e.took(FallbackUserOnly, fmt.Sprintf(
		"%s user space only: kernel.perf_event_paranoid is %d. To include the kernel: %s", verb, level, setcap("cap_perfmon")))
	return true
}

// excludeKernelFrames stops asking for the kernel's part of call chains, which newer kernels
// take a privilege for. Samples of user space have none, so there is nothing to announce.
func excludeKernelFrames(r refusal) bool {
	attr := &r.event.spec.Attr
	if !isAny(r.err, unix.EACCES) || attr.SampleType&record.SampleCallchain == 0 ||
		attr.Flags&(record.FlagExcludeKernel|record.FlagExcludeCallchainKernel) != record.FlagExcludeKernel {
		return false
	}
	attr.Flags |= record.FlagExcludeCallchainKernel
	return true
}

func excludeGuests(r refusal) bool {
	spec := &r.event.spec
	attr := spec.Attr
	attr.Flags |= record.FlagExcludeGuest
	if !isAny(r.err, unix.EOPNOTSUPP) || spec.Attr.Flags&(record.FlagExcludeGuest|record.FlagExcludeHost) != 0 || r.try(attr) != nil {
		return false
	}
	spec.Attr, spec.Name = attr, withModifier(*spec, "H", "G")
	r.event.took(FallbackHostOnly, "cannot count inside virtual machines: the CPU's counters do not support it. Counting the host only.")
	return true
}

// splitModifiers splits a name into a stem that is ready to take modifiers, and those that it has.
func splitModifiers(spec record.Spec) (stem, modifiers string) {
	i := strings.LastIndexAny(spec.Name, ":/")
	stem, modifiers = spec.Name[:i+1], spec.Name[i+1:]
	namesTracepoint := spec.Attr.Type == record.PMUTracepoint && strings.Count(spec.Name, ":") == 1
	if i < 0 || namesTracepoint || withoutLetters(modifiers, "ukhIGHpPSDWebR") != "" {
		return spec.Name + ":", ""
	}
	return stem, modifiers
}

func withModifier(spec record.Spec, add, remove string) string {
	stem, modifiers := splitModifiers(spec)
	return stem + withoutLetters(modifiers, add+remove) + add
}

func withoutLetters(s, letters string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(letters, r) }), "")
}
