package hotspot

import (
	"errors"
	"fmt"
	"time"
)

// A Period is when a sample was taken: no sooner than From, and no later than To.
type Period struct{ From, To time.Time }

// A history knows of periods in which the JVM cannot have freed any code, or any class, that was in use.
//
// What a thread is running can only be freed by a collection of the old generation that pauses
// later. The JVM counts those pauses, and the classes that it unloads. So a period is quiet if a
// count is the same before and after.
type history struct {
	memory   Memory
	now      func() time.Time
	counters []counter
	quiet    []Period // one for each count that was seen, the latest last
	count    uint64
	ended    bool
}

type counter struct{ addr, size uint64 }

const (
	maxPeriods = 256
	// calm is how long a JVM must have freed nothing, to be taken to have done the same for as long again before it ended.
	calm = time.Second
)

// startHistories returns the history of a JVM's code, and that of its classes.
func startHistories(memory Memory, t *tables, now func() time.Time) (code, classes history, err error) {
	r := &reader{memory: memory}
	named := readCounters(r, t)
	counters := func(names ...string) (found []counter) {
		for _, name := range names {
			if addr, ok := named[name]; ok {
				found = append(found, counter{addr, 8})
			}
		}
		return found
	}
	const unloaded = "java.cls.unloadedClasses"
	collectors := []string{"sun.gc.collector.1.", "sun.gc.collector.2."} // 0 is that of the young generation.
	code = history{memory: memory, now: now}
	classes = code
	code.counters = counters(unloaded, collectors[0]+"invocations", collectors[1]+"invocations")
	classes.counters = counters(unloaded)
	if len(classes.counters) == 0 { // With -XX:-UsePerfData there is only the count of all collections.
		heap, total := t.field("Universe::_collectedHeap"), t.field("CollectedHeap::_total_collections")
		if err := t.check(); err != nil {
			return code, classes, err
		}
		code.counters = []counter{{r.u64(heap) + total, 4}}
		classes.counters = code.counters
	}
	if err := errors.Join(r.err, code.observe(), classes.observe()); err != nil {
		return code, classes, err
	}
	paused, known := lastPause(r, named, collectors)
	for _, h := range []*history{&code, &classes} {
		first := &h.quiet[0]
		if h.count == 0 {
			first.From = time.Time{}
		} else if known && paused.Before(first.From) {
			first.From = paused
		}
	}
	return code, classes, nil
}

// lastPause returns a time since which none of the collectors has paused the JVM.
func lastPause(r *reader, named map[string]uint64, collectors []string) (time.Time, bool) {
	// The collectors count nanoseconds from just before the JVM notes, in milliseconds, that it began.
	const margin = 5 * time.Millisecond
	began, ok := named["sun.rt.createVmBeginTime"]
	if !ok {
		return time.Time{}, false
	}
	var last uint64
	for _, collector := range collectors {
		if addr, ok := named[collector+"lastEntryTime"]; ok {
			last = max(last, r.u64(addr))
		}
	}
	milliseconds := r.u64(began)
	return time.UnixMilli(int64(milliseconds)).Add(time.Duration(last) + margin), r.err == nil && milliseconds != 0
}

// readCounters returns the address of each of the counters that jstat shows.
func readCounters(r *reader, t *tables) map[string]uint64 {
	field := func(owner, name string) uint64 { return t.fields[fmt.Sprintf("Perf%s::%s", owner, name)] }
	if field("Memory", "_start") == 0 {
		return nil
	}
	const maxSize = 2 << 20
	start := r.u64(field("Memory", "_start"))
	data := r.bytes(start, r.u64(field("Memory", "_top")), maxSize)
	length, name, value := field("DataEntry", "entry_length"), field("DataEntry", "name_offset"), field("DataEntry", "data_offset")
	named := map[string]uint64{}
	at := data.u32(field("DataPrologue", "entry_offset"))
	for range maxEntries {
		size := data.u32(at + length)
		if size == 0 || !data.has(at, size) {
			break
		}
		entry := data[at : at+size]
		named[entry.text(entry.u32(name))] = start + at + entry.u32(value)
		at += size
	}
	return named
}

// observe reads the count.
func (h *history) observe() error {
	before := h.now()
	r := &reader{memory: h.memory}
	var count uint64
	for _, c := range h.counters {
		count += r.block(c.addr, c.size).u32(0)
	}
	if r.err != nil {
		return r.err
	}
	if len(h.quiet) > 0 && count == h.count {
		h.quiet[len(h.quiet)-1].To = before
		return nil
	}
	if len(h.quiet) == maxPeriods {
		h.quiet = append(h.quiet[:0], h.quiet[maxPeriods/2:]...)
	}
	h.count = count
	h.quiet = append(h.quiet, Period{From: h.now(), To: before})
	return nil
}

// update makes the history reach to a time that has passed.
func (h *history) update(to time.Time) {
	if h.ended || !h.quiet[len(h.quiet)-1].To.Before(to) {
		return
	}
	if err := h.observe(); !errors.Is(err, ErrGone) {
		return
	}
	h.ended = true
	last := &h.quiet[len(h.quiet)-1]
	if last.To.Sub(last.From) >= calm {
		last.To = last.To.Add(calm)
	}
}

// isQuiet reports whether all that was in use at from was still there at to.
func (h *history) isQuiet(from, to time.Time) bool {
	h.update(to)
	for i := len(h.quiet) - 1; i >= 0; i-- {
		if !h.quiet[i].From.After(from) {
			return !h.quiet[i].To.Before(to)
		}
	}
	return false
}

// A lifetime says when something is known to have been at its address.
type lifetime struct {
	seen    time.Time // the end of its first reading
	checked time.Time // the start of the last reading that found it
	used    time.Time // it was on a stack at this time or later
	gone    bool      // something else has been found in its place
}

// A trust is how far from its readings something is taken to be there, in a quiet period.
// The limits are for what the JVM frees without counting it.
type trust struct{ before, after time.Duration }

var (
	// An agent that redefines a class has the old methods freed.
	usualTrust = trust{before: time.Minute, after: time.Second}
	// JDK 17 frees compiled code on a thread of its own, two rounds of which must have seen it unused.
	sweptTrust = trust{before: 2 * time.Second, after: 100 * time.Millisecond}
)

// isStale reports whether something must be read again, to know that it lasted until a sample.
func (h *history) isStale(l *lifetime, p Period, t trust) bool {
	if l.gone || h.ended || !l.checked.Before(p.To) {
		return false
	}
	return p.To.Sub(l.checked) > t.after || !h.isQuiet(l.used, p.To)
}

// covers reports whether something was at its address when a sample that refers to it was taken.
func (h *history) covers(l *lifetime, p Period, t trust) bool {
	if l.seen.After(p.From) && (l.seen.Sub(p.From) > t.before || !h.isQuiet(p.From, l.seen)) {
		return false
	}
	if l.checked.Before(p.To) {
		// If it is gone though all was quiet, nothing tells when it went.
		if !h.isQuiet(l.used, p.To) || l.gone && h.isQuiet(l.used, h.now()) {
			return false
		}
	}
	if p.From.After(l.used) {
		l.used = p.From
	}
	return true
}
