package perf

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Read returns the event's total over its CPUs and threads.
func (e *Event) Read() (Count, error) { return e.ReadAt(Any, Any) }

// ReadAt returns the event's total on one CPU and thread, either of which may be [Any].
func (e *Event) ReadAt(cpu, thread int) (Count, error) {
	if err := e.lock(); err != nil {
		return Count{}, err
	}
	defer e.list.mu.Unlock()
	at := place{cpu, thread}
	if e.err != nil {
		return Count{}, e.err
	}
	if err := e.checkPlace(at); err != nil {
		return Count{}, err
	}
	readings, err := e.read(e.list.scratch[:0], at)
	e.list.scratch = readings
	return Total(readings), err
}

// Readings returns the event's count on each of its descriptors.
func (e *Event) Readings() ([]Reading, error) {
	if err := e.lock(); err != nil {
		return nil, err
	}
	defer e.list.mu.Unlock()
	if e.err != nil {
		return nil, e.err
	}
	return e.read(make([]Reading, 0, len(e.slots)), place{Any, Any})
}

// Read returns the total of each event, in the order of [List.Events]. The events of a
// group are read together. An event that is unsupported or closed has a count that never ran.
func (l *List) Read() ([]Count, error) {
	if err := l.lock(); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	counts := make([]Count, len(l.events))
	var group [][]Reading
	for i, e := range l.events {
		if e.leads() {
			var err error
			if group, err = e.readGroup(); err != nil {
				return nil, err
			}
		}
		if e.err == nil && !e.closed {
			counts[i] = Total(group[slices.Index(e.group, e)])
		}
	}
	return counts, nil
}

// errEvicted reports a pinned event that lost its counter. The kernel then withholds its count.
var errEvicted = errors.New("the pinned event lost its counter")

// read appends the event's readings at a place to an empty slice.
func (e *Event) read(readings []Reading, at place) ([]Reading, error) {
	needed := at
	if e.group[0].everywhere {
		needed.cpu = Any
	}
	for i := range e.slots {
		if s := &e.slots[i]; needed.covers(s.place) {
			count, err := e.readSlot(s)
			if errors.Is(err, errEvicted) {
				return e.notCounted(at), nil
			}
			if err != nil {
				return nil, err
			}
			readings = append(readings, Reading{s.cpu, s.thread, count})
		}
	}
	e.shareTime(readings)
	return slices.DeleteFunc(readings, func(r Reading) bool { return !at.covers(place{r.CPU, r.Thread}) }), nil
}

// notCounted returns readings that never ran. With one part withheld, the sum of the rest would be a wrong number.
func (e *Event) notCounted(at place) (readings []Reading) {
	for _, s := range e.slots {
		if at.covers(s.place) {
			readings = append(readings, Reading{CPU: s.cpu, Thread: s.thread})
		}
	}
	return readings
}

// readGroup returns the readings of each event in a leader's group.
func (e *Event) readGroup() ([][]Reading, error) {
	all := make([][]Reading, len(e.group))
	together := e.spec.Attr.ReadFormat&record.FormatGroup != 0 && e.slots[0].page == nil
	for i := 0; together && i < len(e.slots); i++ {
		s := &e.slots[i]
		readout, err := e.readout(s)
		if err != nil && !errors.Is(err, errEvicted) {
			return nil, err
		}
		// The kernel breaks up the groups of a CPU that goes offline.
		together = err == nil && len(readout.Values) == len(e.group)
		for m := 0; together && m < len(e.group); m++ {
			all[m] = append(all[m], Reading{s.cpu, s.thread, e.group[m].count(e, readout, m)})
		}
	}
	for m, member := range e.group {
		if together {
			member.shareTime(all[m])
			continue
		}
		var err error
		if all[m], err = member.read(all[m][:0], place{Any, Any}); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (e *Event) readSlot(s *slot) (Count, error) {
	if s.page != nil && e.list.owner == sys.Goroutine() {
		if value, enabled, running, ok := sys.PageOf(s.page).ReadCounter(); ok {
			return Count{Value: value, Enabled: enabled, Running: running, LostKnown: e.readsLost(), UserOnly: e.userOnly}, nil
		}
	}
	readout, err := e.readout(s)
	if err != nil {
		return Count{}, err
	}
	i := slices.IndexFunc(readout.Values, func(v record.Value) bool { return v.ID == s.id })
	if i < 0 {
		return Count{}, e.wrap("read", s.place, errors.New("the kernel's answer leaves it out"))
	}
	return e.count(e, readout, i), nil
}

// While a child forks or exits its copy of a group is briefly incomplete, and the kernel refuses to read it.
const incompleteGroupTries = 100

// readout reads a descriptor. The result is valid until the list's next read.
func (e *Event) readout(s *slot) (*record.Readout, error) {
	l := e.list
	if size := 8 * (3 + 3*len(e.group)); len(l.buffer) < size {
		l.buffer = make([]byte, size)
	}
	n, err := l.calls.Read(s.fd, l.buffer)
	for try := 0; errors.Is(err, unix.ECHILD) && try < incompleteGroupTries; try++ {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 100_000}, nil) // an interrupted pause will do
		n, err = l.calls.Read(s.fd, l.buffer)
	}
	if err == nil && n == 0 {
		return nil, errEvicted
	}
	if err == nil {
		err = l.readout.Parse(l.buffer[:n], e.spec.Attr.ReadFormat)
	}
	if err != nil {
		return nil, e.wrap("read", s.place, err)
	}
	return &l.readout, nil
}

func (e *Event) readsLost() bool { return e.spec.Attr.ReadFormat&record.FormatLost != 0 }

// groupReadHidesLoss reports whether a group read would give a child's zero as the event's lost records.
func (e *Event) groupReadHidesLoss() bool {
	return e.spec.Attr.Flags&record.FlagInherit != 0 && writesRecords(e.spec.Attr)
}

// count returns the event's part of what was read through one of its group's events.
func (e *Event) count(through *Event, readout *record.Readout, i int) Count {
	c := Count{Value: readout.Values[i].Count, Enabled: readout.Enabled, Running: readout.Running, UserOnly: e.userOnly}
	// A child's copy always reads 0, so any other figure is the true one.
	if through.readsLost() && (through.spec.Attr.ReadFormat&record.FormatGroup == 0 || !e.groupReadHidesLoss() || readout.Values[i].Lost > 0) {
		c.Lost, c.LostKnown = readout.Values[i].Lost, true
	}
	return c
}

// shareTime corrects the enabled times of descriptors that are bound to both a thread and a
// CPU. The kernel counts such a one as enabled while the thread runs elsewhere, so scaling
// would multiply the count by the number of CPUs. The time that the thread ran on none of
// them is what it spent waiting for a counter, but only if they are on every CPU.
func (e *Event) shareTime(readings []Reading) {
	for len(readings) > 0 && readings[0].CPU != Any && readings[0].Thread != Any {
		var enabled, running uint64
		n := 0
		for ; n < len(readings) && readings[n].Thread == readings[0].Thread; n++ {
			enabled, running = max(enabled, readings[n].Enabled), plus(running, readings[n].Running)
		}
		for i := range readings[:n] {
			r := &readings[i]
			r.Enabled = r.Running
			if e.group[0].everywhere && running > 0 && enabled > running {
				r.Enabled = scale(r.Running, enabled, running)
			}
		}
		if e.group[0].everywhere && running == 0 {
			readings[0].Enabled = enabled
		}
		readings = readings[n:]
	}
}
