package perf

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

const (
	// defaultRingBytes is what kernel.perf_event_mlock_kb lets any user have on each CPU.
	defaultRingBytes = 512 << 10
	maxRingPages     = 1 << 20
)

var errNotMapped = errors.New("the list has no rings: call Map first")

// Map gives the list its rings: one on each CPU, which all events share, or one for each
// thread if the events are bound to no CPU. Events with [record.FlagWriteBackward] share a
// second set, whose oldest records are overwritten.
//
// Each ring holds pages pages, rounded up to a power of two; 0 means 512 KiB. If Map
// fails the list stays open, without rings, and it may be called again.
func (l *List) Map(pages int) error {
	if pages < 0 || pages > maxRingPages {
		return fmt.Errorf("cannot map rings of %d pages: the most is %d", pages, maxRingPages)
	}
	if pages == 0 {
		pages = defaultRingBytes / os.Getpagesize()
	}
	err := l.lock()
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	if l.rings != nil || l.owner != 0 {
		return fmt.Errorf("the list is already mapped: %w", unix.EINVAL)
	}
	if l.waker, err = l.calls.OpenWaker(); err != nil {
		return fmt.Errorf("cannot make a descriptor to wake the rings' reader: %w", err)
	}
	l.rings = []*Ring{}
	if err := l.mapRings(1 << bits.Len(uint(pages-1))); err != nil {
		return also(err, l.unmap())
	}
	return nil
}

func (l *List) mapRings(pages int) error {
	type key struct {
		place
		backward bool
	}
	rings := map[key]*Ring{}
	for _, e := range l.events {
		for _, s := range e.slots {
			k := key{s.place, e.spec.Attr.Flags&record.FlagWriteBackward != 0}
			if k.cpu != Any {
				k.thread = Any
			}
			ring := rings[k]
			if ring == nil {
				mem, err := l.calls.Map(s.fd, (1+pages)*os.Getpagesize(), !k.backward)
				if err != nil {
					return l.mapError(e, s.place, pages, err)
				}
				ring = &Ring{list: l, place: k.place, backward: k.backward, fd: s.fd, mem: mem, data: mem[os.Getpagesize():]}
				rings[k], l.rings = ring, append(l.rings, ring)
			} else if err := l.calls.Ioctl(s.fd, unix.PERF_EVENT_IOC_SET_OUTPUT, ring.fd); err != nil {
				return e.wrap("share a ring, which needs one clock for all events, with", s.place, err)
			}
			ring.live = append(ring.live, s.fd)
		}
	}
	return nil
}

func (l *List) mapError(e *Event, at place, pages int, err error) error {
	size := pages * os.Getpagesize() >> 10
	hint := ""
	switch {
	case isAny(err, unix.EPERM):
		allowed, _ := l.setting("perf_event_mlock_kb")
		hint = fmt.Sprintf(". Rings are locked memory, and this user's share is used up: kernel.perf_event_mlock_kb (%d) for each CPU, then ulimit -l.\n"+
			"Use smaller rings, or: sudo sysctl kernel.perf_event_mlock_kb=%d", allowed, allowed+size+os.Getpagesize()>>10)
	case isAny(err, unix.ENOMEM):
		hint = ". Use smaller rings"
	case isAny(err, unix.EINVAL) && at.cpu == Any && e.spec.Attr.Flags&record.FlagInherit != 0:
		hint = ". An event that children inherit has rings only on CPUs: give the target some, or set Options.RingPages"
	}
	return fmt.Errorf("%w%s", e.wrap(fmt.Sprintf("map a ring of %d KiB for", size), at, err), hint)
}

func (l *List) unmap() error {
	if l.rings == nil {
		return nil
	}
	err := l.calls.Close(l.waker)
	for _, ring := range l.rings {
		err = also(err, ring.close())
	}
	l.rings = nil
	return err
}

// Rings returns the rings, or none if the list is not mapped.
func (l *List) Rings() []*Ring {
	if l.lock() != nil {
		return nil
	}
	defer l.mu.Unlock()
	return slices.Clone(l.rings)
}

// PollResult says why [List.Poll] returned. It is all false after a timeout. Whatever it
// says, the rings may hold records: the kernel wakes a reader only at its attr's threshold,
// which is half the ring unless the first event sets another.
type PollResult struct {
	Ready  bool // a ring has reached its threshold
	Woken  bool // [List.Wake] was called
	HungUp bool // every thread of the target has exited, with all that inherited from it
}

// Poll waits until there is something to report, or for at most the timeout if that is not
// negative. Once the target has hung up it does not wait. Concurrent calls take turns.
func (l *List) Poll(timeout time.Duration) (PollResult, error) {
	if l == nil {
		return PollResult{}, ErrClosed
	}
	var deadline time.Time
	if timeout >= 0 {
		deadline = time.Now().Add(timeout)
	}
	l.polling.Lock()
	defer l.polling.Unlock()
	for {
		if err := l.preparePoll(); err != nil {
			return PollResult{}, err
		}
		hungUp := !slices.ContainsFunc(l.polled[1:], func(p unix.PollFd) bool { return p.Fd >= 0 })
		if hungUp {
			deadline = time.Now()
		}
		if err := l.calls.Poll(l.polled, deadline, l.urgent); err != nil {
			return PollResult{}, fmt.Errorf("cannot wait for records: %w", err)
		}
		result, again, err := l.finishPoll()
		result.HungUp = hungUp
		if err != nil || !again || result != (PollResult{}) {
			return result, err
		}
	}
}

// preparePoll lists the waker, and one descriptor of each ring: a ring wakes all of its own alike.
func (l *List) preparePoll() error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	if l.rings == nil {
		return errNotMapped
	}
	l.polled = append(l.polled[:0], unix.PollFd{Fd: int32(l.waker), Events: unix.POLLIN})
	for _, ring := range l.rings {
		p := unix.PollFd{Fd: -1, Events: unix.POLLIN}
		if len(ring.live) > 0 {
			p.Fd = int32(ring.live[0])
		}
		l.polled = append(l.polled, p)
	}
	return nil
}

// finishPoll reads the answers, and reports whether a descriptor has hung up, so that the next is to be tried.
func (l *List) finishPoll() (result PollResult, again bool, err error) {
	if err := l.lock(); err != nil {
		return result, false, err
	}
	defer l.mu.Unlock()
	for i, ring := range l.rings {
		answer := l.polled[1+i].Revents
		result.Ready = result.Ready || answer&unix.POLLIN != 0
		if answer&(unix.POLLHUP|unix.POLLERR|unix.POLLNVAL) != 0 {
			ring.live, again = ring.live[1:], true
		}
	}
	if result.Woken = l.polled[0].Revents != 0; result.Woken {
		if _, err := l.calls.Read(l.waker, make([]byte, 8)); err != nil {
			return result, false, fmt.Errorf("cannot clear a wake-up: %w", err)
		}
	}
	return result, again, nil
}

// Wake makes the [List.Poll] that is waiting, or else the next, return at once.
func (l *List) Wake() error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	if l.rings == nil {
		return errNotMapped
	}
	return l.calls.Wake(l.waker)
}
