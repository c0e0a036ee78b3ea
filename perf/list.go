package perf

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// List is a set of open events with one target.
type List struct {
	// These do not change once the list is open.
	calls     sys.Calls
	target    Target
	events    []*Event
	fallbacks []Fallback
	tracing   tracing
	owner     uintptr // the goroutine that called OpenSelf

	closing sync.Once
	polling sync.Mutex // held while waiting, so that no descriptor closes meanwhile; taken before mu
	polled  []unix.PollFd
	urgent  bool // its reader races with what the records tell of

	mu      sync.Mutex // guards what follows, and the events' descriptors
	closed  bool
	rings   []*Ring
	waker   int // open while there are rings
	buffer  []byte
	readout record.Readout
	scratch []Reading
}

// lock takes the mutex, unless it returns an error.
func (l *List) lock() error {
	if l == nil || l.calls == nil {
		return ErrClosed
	}
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return ErrClosed
	}
	return nil
}

// Events returns an event for each spec, in the same order.
func (l *List) Events() []*Event {
	if l == nil {
		return nil
	}
	return slices.Clone(l.events)
}

// Target returns the target, with the threads that were found as the list was opened.
func (l *List) Target() Target {
	if l == nil {
		return Target{}
	}
	return l.target
}

// Fallbacks returns the ways in which the list does less than was asked. Show them to the user.
func (l *List) Fallbacks() []Fallback {
	if l == nil {
		return nil
	}
	fallbacks := slices.Clone(l.fallbacks)
	for i := range fallbacks {
		fallbacks[i].Events = slices.Clone(fallbacks[i].Events)
	}
	return fallbacks
}

// Layout returns a decoder for the list's records, whose events are in the order of
// [List.Events]. It fails if their records cannot be told apart: give each one of
// several [record.SampleIdentifier].
func (l *List) Layout() (*record.Layout, error) {
	if err := l.lock(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	layout := record.NewLayout(binary.NativeEndian)
	for _, e := range l.events {
		ids := make([]uint64, len(e.slots))
		for i, s := range e.slots {
			ids[i] = s.id
		}
		if err := layout.Add(e.spec.Attr, ids); err != nil {
			return nil, fmt.Errorf("cannot decode the records of %s: %w", e.spec.Name, err)
		}
	}
	return layout, nil
}

// Enable starts every event.
func (l *List) Enable() error { return l.request(unix.PERF_EVENT_IOC_ENABLE) }

// Disable stops every event. Counts then stand still, and rings keep their records.
func (l *List) Disable() error { return l.request(unix.PERF_EVENT_IOC_DISABLE) }

func (l *List) request(request uint) error {
	err := l.lock()
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	for _, e := range l.events {
		if e.leads() {
			err = also(err, e.request(request, place{Any, Any}))
		}
	}
	return err
}

// leads reports whether the event is the leader of a group that is in use.
func (e *Event) leads() bool {
	return e.err == nil && e.group[0] == e && slices.ContainsFunc(e.group, func(e *Event) bool { return !e.closed })
}

// Close releases the descriptors, rings and probes, and ends a [List.Poll] that is waiting.
// Later calls do nothing.
func (l *List) Close() (err error) {
	if l == nil || l.calls == nil {
		return nil
	}
	l.closing.Do(func() { err = l.close() })
	return err
}

func (l *List) close() (err error) {
	l.mu.Lock()
	l.closed = true
	if l.rings != nil {
		err = l.calls.Wake(l.waker)
	}
	l.mu.Unlock()

	l.polling.Lock()
	defer l.polling.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	err = also(err, l.unmap())
	for _, e := range slices.Backward(l.events) {
		err = also(err, e.release())
	}
	err = also(err, l.tracing.close())
	if l.owner == sys.Goroutine() {
		runtime.UnlockOSThread()
	}
	return err
}
