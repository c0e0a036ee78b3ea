package perf

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Measure counts the events of one call of f, and returns a count for each spec. It keeps
// the goroutine on its thread meanwhile. Goroutines that f starts are not counted.
// Where only user space may be counted, [Count.UserOnly] says so. It refuses an event that
// cannot follow a thread. To see the other fallbacks, use [OpenSelf].
func Measure(specs []record.Spec, f func()) (counts []Count, err error) {
	if f == nil {
		return nil, errors.New("no function to measure")
	}
	if i := slices.IndexFunc(specs, func(s record.Spec) bool { return s.CPUOnly }); i >= 0 {
		return nil, fmt.Errorf("cannot measure a function with %s: its unit counts whole CPUs. Use Open", nameOf(specs[i]))
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	list, err := Open(Target{Threads: NewThreads(unix.Gettid())}, specs, Options{NoInherit: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = also(err, list.Close()) }()
	if err := list.Enable(); err != nil {
		return nil, err
	}
	f()
	if err := list.Disable(); err != nil {
		return nil, err
	}
	return list.Read()
}

// OpenSelf opens counters, disabled, on the calling goroutine, and locks it to its thread
// until it closes the list. That goroutine's reads of hardware counters make no system call
// where the kernel allows it, and so read a group's events one after another. Other
// goroutines read through the kernel. The list cannot sample, and children do not inherit it.
func OpenSelf(specs []record.Spec, options Options) (*List, error) {
	if options.RingPages != 0 || slices.ContainsFunc(specs, func(s record.Spec) bool { return writesRecords(s.Attr) }) {
		return nil, errors.New("OpenSelf only counts: use Open to sample")
	}
	specs = slices.Clone(specs)
	for i := range specs {
		askForUserAccess(&specs[i])
	}
	options.NoInherit = true
	runtime.LockOSThread()
	list, err := Open(Target{Threads: NewThreads(unix.Gettid())}, specs, options)
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	list.owner = sys.Goroutine()
	for _, e := range list.events {
		if err := e.mapCounter(); err != nil {
			return nil, also(err, list.Close())
		}
	}
	return list, nil
}

// askForUserAccess sets the "rdpmc" term of an Arm core's unit.
func askForUserAccess(spec *record.Spec) {
	t := spec.Attr.Type
	isCore := t == record.PMUHardware || t == record.PMUCache || t == record.PMURaw || spec.CPUs != nil && !spec.CPUOnly
	if runtime.GOARCH == "arm64" && isCore {
		spec.Attr.Config1 |= 1 << 1
	}
}

// mapCounter maps the control page of a hardware event, and keeps it if it offers the counter.
func (e *Event) mapCounter() error {
	if e.err != nil || isSoftware([]*Event{e}) || e.slots[0].thread == Any {
		return nil
	}
	l, s := e.list, &e.slots[0]
	// The register of a top-down event holds all the shares, and only the kernel turns them into counts.
	if slices.Contains(topdownPart(e.group), e) {
		l.note(FallbackSystemCall, e.asked, "cannot read top-down events in user space. Reading them with a system call.")
		return nil
	}
	page, err := l.calls.Map(s.fd, os.Getpagesize(), false)
	if err != nil {
		l.note(FallbackSystemCall, e.asked, "cannot map the page that counters are read through: "+err.Error()+". Reading them with a system call.")
		return nil
	}
	name, fix := "", "To allow it, where the clock source is the TSC: echo 1 | sudo tee /sys/bus/event_source/devices/cpu/rdpmc"
	if runtime.GOARCH == "arm64" {
		name, fix = "perf_user_access", "To allow it: sudo sysctl kernel.perf_user_access=1"
	}
	// Arm's page makes its offer whatever the setting.
	if allowed, _ := l.setting(name); sys.PageOf(page).OffersCounter() && (name == "" || allowed == 1) {
		s.page = page
		return nil
	}
	l.note(FallbackSystemCall, e.asked, "cannot read counters in user space: the kernel does not offer it. Reading them with a system call.\n"+fix)
	return l.calls.Unmap(page)
}
