package perf

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Event is one event of a [List], on all its CPUs and threads.
//
// A group counts all together or not at all, so enabling or disabling any of its events
// acts on the whole group. Reading an event reads that event alone: [List.Read] is the
// way to read a group at one instant.
type Event struct {
	// These do not change once the list is open.
	list           *List
	spec           record.Spec
	asked          string // the name before any fallback
	askedGroupRead bool
	group          []*Event // the leader first; all have their slots at the same places
	err            error
	steps          []Fallback
	userOnly       bool
	misses         misses
	everywhere     bool // of a leader: it follows each thread with a descriptor on every online CPU

	// The list's mutex guards these.
	slots  []slot
	closed bool
}

var _ Counter = (*Event)(nil)

// A slot is one descriptor.
type slot struct {
	place
	fd   int
	id   uint64
	last uint   // the last of the enable and disable requests that was made
	page []byte // the control page, if the counter is read in user space
}

// Descriptor describes an event on one CPU and thread, either of which may be [Any].
type Descriptor struct {
	CPU, Thread int
	ID          uint64 // what its records carry
	FD          int    // for a BPF map or an ioctl; the list owns it
}

// Spec describes the event as it was opened, after any fallback.
func (e *Event) Spec() record.Spec {
	if e == nil {
		return record.Spec{}
	}
	spec := e.spec
	spec.CPUs = slices.Clone(spec.CPUs)
	if spec.Probe != nil {
		spec.Probe = new(*spec.Probe)
	}
	return spec
}

// Err returns why this machine cannot count the event, or nil if it can. Such an event
// has no descriptors. Enabling it does nothing, and reading it returns this error.
func (e *Event) Err() error {
	if e == nil {
		return ErrClosed
	}
	return e.err
}

// lock takes the list's mutex, unless it returns an error.
func (e *Event) lock() error {
	if e == nil {
		return ErrClosed
	}
	if err := e.list.lock(); err != nil {
		return err
	}
	if e.closed {
		e.list.mu.Unlock()
		return ErrClosed
	}
	return nil
}

// Descriptors returns the event's descriptors, thread by thread, or none once it is closed.
func (e *Event) Descriptors() []Descriptor {
	if e.lock() != nil {
		return nil
	}
	defer e.list.mu.Unlock()
	descriptors := make([]Descriptor, len(e.slots))
	for i, s := range e.slots {
		descriptors[i] = Descriptor{s.cpu, s.thread, s.id, s.fd}
	}
	return descriptors
}

// IDs returns the ids that the event's records carry, in the order of its descriptors.
func (e *Event) IDs() []uint64 {
	var ids []uint64
	for _, d := range e.Descriptors() {
		ids = append(ids, d.ID)
	}
	return ids
}

// Enable starts the event's group.
func (e *Event) Enable() error { return e.EnableAt(Any, Any) }

// Disable stops the event's group.
func (e *Event) Disable() error { return e.DisableAt(Any, Any) }

// EnableAt starts the event's group on one CPU and thread, either of which may be [Any].
func (e *Event) EnableAt(cpu, thread int) error {
	return e.lockedRequest(unix.PERF_EVENT_IOC_ENABLE, place{cpu, thread})
}

// DisableAt stops the event's group on one CPU and thread, either of which may be [Any].
func (e *Event) DisableAt(cpu, thread int) error {
	return e.lockedRequest(unix.PERF_EVENT_IOC_DISABLE, place{cpu, thread})
}

func (p place) covers(other place) bool {
	return (p.cpu == Any || p.cpu == other.cpu) && (p.thread == Any || p.thread == other.thread)
}

func (e *Event) checkPlace(at place) error {
	if !slices.ContainsFunc(e.slots, func(s slot) bool { return at.covers(s.place) }) {
		return fmt.Errorf("%s is not open%v: %w", e.spec.Name, at, unix.EINVAL)
	}
	return nil
}

func (e *Event) lockedRequest(request uint, at place) error {
	if err := e.lock(); err != nil {
		return err
	}
	defer e.list.mu.Unlock()
	if e.err != nil {
		return nil
	}
	if err := e.checkPlace(at); err != nil {
		return err
	}
	return e.request(request, at)
}

// request enables or disables the event's leader. It goes on after a failure, and returns the first.
func (e *Event) request(request uint, at place) (first error) {
	leader := e.group[0]
	for i := range leader.slots {
		s := &leader.slots[i]
		// A caller that goes through a group event by event pays only for the first.
		if !at.covers(s.place) || e != leader && s.last == request {
			continue
		}
		err := e.list.calls.Ioctl(s.fd, request, 0)
		if err == nil {
			s.last = request
		} else if first == nil {
			first = e.wrap("enable or disable", s.place, err)
		}
	}
	return first
}

// Close ends the use of the event. A group's descriptors are released when all its
// events are closed, and closing a list's last event closes the list.
func (e *Event) Close() error {
	if e.lock() != nil {
		return nil
	}
	l := e.list
	e.closed = true
	isOpen := func(e *Event) bool { return !e.closed }
	last := !slices.ContainsFunc(l.events, isOpen)
	var err error
	switch {
	case last || e.err != nil || slices.ContainsFunc(e.group, isOpen):
	case l.rings != nil: // the rings still use the descriptors
		err = e.request(unix.PERF_EVENT_IOC_DISABLE, place{Any, Any})
	default:
		for _, member := range slices.Backward(e.group) {
			err = also(err, member.release())
		}
	}
	l.mu.Unlock()
	if last {
		return l.Close()
	}
	return err
}

func (e *Event) release() (err error) {
	for _, s := range e.slots {
		if s.page != nil {
			err = also(err, e.list.calls.Unmap(s.page))
		}
		if closeErr := e.list.calls.Close(s.fd); closeErr != nil && err == nil {
			err = e.wrap("close", s.place, closeErr)
		}
	}
	e.slots = nil
	return err
}
