package perf

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// A place is where a descriptor counts.
type place struct{ cpu, thread int }

// A refusal is the kernel's answer to one perf_event_open.
type refusal struct {
	event *Event
	at    place
	err   error
	// try repeats the call with another attr, and closes what it opens.
	try func(record.Attr) error
}

// errRegroup asks for a group to be closed and opened again, for its events have changed.
var errRegroup = errors.New("the group has changed")

// openGroup opens a group, or an event that is alone, descending the ladder of
// fallbacks until the kernel accepts it or nothing is left to give up.
func (o *opener) openGroup(events []*Event) error {
	for {
		group := slices.DeleteFunc(slices.Clone(events), func(e *Event) bool { return e.err != nil })
		if len(group) == 0 {
			return nil
		}
		err := o.tryGroup(group)
		if err == nil {
			o.announce(group)
			return nil
		}
		for _, e := range slices.Backward(group) {
			if closeErr := e.release(); closeErr != nil {
				return closeErr
			}
		}
		if errors.Is(err, errDissolve) {
			return o.dissolve(group)
		}
		if !errors.Is(err, errRegroup) {
			return err
		}
	}
}

var errDissolve = errors.New("the weak group does not fit")

func isWeak(group []*Event) bool {
	canSplit := len(group) > max(1, len(topdownPart(group)))
	return canSplit && slices.ContainsFunc(group, func(e *Event) bool { return e.spec.Weak })
}

func (o *opener) dissolve(group []*Event) error {
	for _, e := range group {
		e.took(FallbackWeakGroup, "the events of a weak group do not fit on the counters together. Counting them separately.")
	}
	together := topdownPart(group)
	if err := o.openGroup(together); err != nil {
		return err
	}
	for _, e := range group {
		if slices.Contains(together, e) {
			continue
		}
		if err := o.openGroup([]*Event{e}); err != nil {
			return err
		}
	}
	return nil
}

func (o *opener) tryGroup(group []*Event) error {
	for _, e := range group {
		if e.spec.Tool != record.ToolNone {
			return o.giveUp(e, &OpenError{Event: e.asked, CPU: Any, Thread: Any, Err: errors.ErrUnsupported, unsupported: true,
				Hint: "The kernel does not count it: the program must measure it itself."})
		}
	}
	places, err := o.places(group)
	if err != nil {
		return err
	}
	o.arrange(group, places[0])
	for _, at := range places {
		for _, e := range group {
			err := o.openAt(e, at)
			if errors.Is(err, errThreadGone) {
				if err := dropLastPlace(group, at); err != nil {
					return err
				}
				break
			}
			if err != nil {
				return err
			}
		}
	}
	if len(group[0].slots) == 0 {
		return o.explain(refusal{event: group[0], at: places[0], err: unix.ESRCH})
	}
	return nil
}

// dropLastPlace closes the part of a group that was opened on a thread before it exited.
func dropLastPlace(group []*Event, at place) (err error) {
	for _, e := range group {
		if last := len(e.slots) - 1; last >= 0 && e.slots[last].place == at {
			err = also(err, e.list.calls.Close(e.slots[last].fd))
			e.slots = e.slots[:last]
		}
	}
	return err
}

// places returns where a group is to be opened, thread by thread.
func (o *opener) places(group []*Event) ([]place, error) {
	unit, err := unitOf(group)
	if err != nil {
		return nil, err
	}
	cpus, threads := o.cpus, o.target.Threads.sorted
	if unit.spec.CPUOnly && len(threads) > 0 {
		for _, e := range group {
			e.spec.Attr.Flags &^= record.FlagInherit
			e.took(FallbackWholeCPU, "some events belong to a unit that cannot follow a task. They count all that the machine does.")
		}
		threads = nil
		if cpus.Len() == 0 {
			if cpus, err = onlineCPUs(o.calls); err != nil {
				return nil, err
			}
		}
	}
	if cpus.Len() == 0 {
		cpus = NewCPUs(Any)
	} else if unit.spec.CPUs != nil {
		own := NewCPUs(unit.spec.CPUs...)
		if cpus = o.unitCPUs(unit, cpus, own); cpus.Len() == 0 {
			return nil, o.skip(unit, own)
		}
	}
	if len(threads) == 0 {
		threads = []int{Any}
	} else if cpus.sorted[0] != Any && !isSoftware(group) {
		online, err := onlineCPUs(o.calls)
		if err != nil {
			return nil, err
		}
		group[0].everywhere = online.Intersect(cpus).Equal(online)
	}
	places := make([]place, 0, len(threads)*cpus.Len())
	for _, thread := range threads {
		for _, cpu := range cpus.sorted {
			places = append(places, place{cpu, thread})
		}
	}
	return places, nil
}

// isSoftware reports whether a group needs no hardware counter, and so never waits for one.
func isSoftware(group []*Event) bool {
	return !slices.ContainsFunc(group, func(e *Event) bool {
		t := e.spec.Attr.Type
		return t != record.PMUSoftware && t != record.PMUTracepoint && t != record.PMUBreakpoint
	})
}

// unitOf returns the event that decides a group's CPUs. Events that any CPU has go where it goes.
func unitOf(group []*Event) (*Event, error) {
	unit := group[0]
	for _, e := range group[1:] {
		reason := ""
		switch {
		case e.spec.Cgroup != unit.spec.Cgroup:
			reason = "their cgroups differ"
		case e.spec.CPUs == nil && !e.spec.CPUOnly:
		case unit.spec.CPUs == nil && !unit.spec.CPUOnly:
			unit = e
		case e.spec.CPUOnly != unit.spec.CPUOnly || !NewCPUs(e.spec.CPUs...).Equal(NewCPUs(unit.spec.CPUs...)):
			reason = "their units are on different CPUs"
		}
		if reason != "" && isWeak(group) {
			return nil, errDissolve
		}
		if reason != "" {
			return nil, fmt.Errorf("cannot group %s with %s: %s. Put them in separate groups", e.asked, unit.asked, reason)
		}
	}
	return unit, nil
}

// skip leaves out an event whose unit is on none of the target's CPUs, as happens to
// one half of a hybrid event.
func (o *opener) skip(e *Event, own CPUs) error {
	e.err = &OpenError{Event: e.asked, CPU: Any, Thread: Any, Err: unix.ENODEV, unsupported: true,
		Hint: fmt.Sprintf("Its unit is on CPUs %s, and the target has none of them.", own)}
	o.note(FallbackNoCPU, e.asked, fmt.Sprintf("cannot count %s: its unit is on CPUs %s, and the target has none of them. Leaving it out.", e.asked, own))
	return errRegroup
}

// arrange sets what depends on an event's position in its group. Members stay enabled,
// and so start and stop with their leader.
func (o *opener) arrange(group []*Event, at place) {
	// A group read of inherited events loses their counts of lost records, so such
	// a group is read event by event.
	groupRead := len(group) > 1 && !slices.ContainsFunc(group, (*Event).groupReadHidesLoss)
	for i, e := range group {
		attr := &e.spec.Attr
		e.group, e.spec.Member = group, i > 0
		attr.Flags &^= record.FlagDisabled | record.FlagEnableOnExec
		attr.ReadFormat &^= record.FormatGroup
		if e.askedGroupRead || i == 0 && groupRead {
			attr.ReadFormat |= record.FormatGroup
		}
		if i == 0 {
			attr.Flags |= record.FlagDisabled
			if o.options.OnExec && at.thread != Any {
				attr.Flags |= record.FlagEnableOnExec
			}
		}
	}
}

func (o *opener) openAt(e *Event, at place) error {
	e.raiseClockPeriod()
	pid, leader, flags := at.thread, -1, 0
	if e.spec.Cgroup != "" {
		var err error
		if pid, err = o.cgroup(e.spec.Cgroup); err != nil {
			return err
		}
		flags = unix.PERF_FLAG_PID_CGROUP
	}
	if e.spec.Member {
		leader = e.group[0].slots[len(e.slots)].fd
	}
	fd, err := o.calls.OpenEvent(e.spec.Attr, pid, at.cpu, leader, flags)
	if err != nil {
		return o.descend(refusal{e, at, err, func(attr record.Attr) error {
			fd, err := o.calls.OpenEvent(attr, pid, at.cpu, leader, flags)
			if err != nil {
				return err
			}
			return o.calls.Close(fd)
		}})
	}
	id, err := o.calls.EventID(fd)
	e.slots = append(e.slots, slot{place: at, fd: fd, id: id})
	if err != nil {
		return e.wrap("identify", at, err)
	}
	if e.spec.Filter != "" {
		if err := o.calls.SetFilter(fd, e.spec.Filter); err != nil {
			return &OpenError{Event: e.asked, CPU: at.cpu, Thread: at.thread, Cgroup: e.spec.Cgroup, Err: err,
				Hint: fmt.Sprintf("The kernel refuses the filter %q. Only tracepoints take one, and it may name only the fields in their format file.", e.spec.Filter)}
		}
	}
	return nil
}
