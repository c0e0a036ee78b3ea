package record

import "math"

// Figure is a quantity that may be known only in part. The zero value is unknown.
type Figure struct {
	N     uint64
	Exact bool // if not, the true figure is N or more
}

// Known reports whether the figure says anything: "0 or more" does not.
func (f Figure) Known() bool { return f.Exact || f.N > 0 }

// Add returns the sum, which is exact if both figures are. It saturates.
func (f Figure) Add(other Figure) Figure {
	return Figure{plus(f.N, other.N), f.Exact && other.Exact}
}

// Sub returns what was added since an earlier figure, which is unknown unless that was exact.
func (f Figure) Sub(earlier Figure) Figure {
	if !earlier.Exact || earlier.N > f.N {
		return Figure{}
	}
	return Figure{f.N - earlier.N, f.Exact}
}

func plus(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

// Loss accounts for the samples of one event. No sample is under two causes.
type Loss struct {
	Samples uint64 // kept

	Lost            Figure // records that the kernel could not write to the ring
	Dropped         Figure // samples that the hardware discarded
	ProbeMissed     Figure // hits at which a probe did not fire, in any task
	RecursionMissed Figure // hits skipped because a BPF program on the event could not run, in any task
	Throttled       Figure // nanoseconds for which the kernel stopped the event, summed over CPUs and threads

	// Overwritten is the part of Lost that a flight recorder let go of, to make room for newer samples.
	Overwritten uint64

	// Uncounted, unless empty, says why more may be missing than anything has counted, as when
	// a BPF program on a tracepoint can hide its hits. The event's count is then a lower bound too.
	Uncounted string
}

// Total returns the samples that are missing, for any cause but throttling, which is a time.
// It includes the misses of all tasks, not only the target's.
func (l Loss) Total() Figure {
	total := l.Lost.Add(l.Dropped).Add(l.ProbeMissed).Add(l.RecursionMissed)
	total.Exact = total.Exact && l.Uncounted == ""
	return total
}

// Ledger gathers what a stream of records tells of each event's loss. It is not safe for concurrent use.
type Ledger struct {
	layout    *Layout
	events    []ledgerEntry
	announced uint64 // by LOST records, which name no victim
}

type ledgerEntry struct {
	samples, dropped uint64
	closing          uint64 // a recorder's totals, which cover the drops that LOST records announced
	throttled        uint64
	unpaired         bool              // a stop or a resumption went unseen
	stopped          map[uint64]uint64 // by stream id: since when
}

// NewLedger returns an empty ledger for the events of a layout, which may still gain some.
func NewLedger(layout *Layout) *Ledger { return &Ledger{layout: layout} }

func (l *Ledger) entry(event int) *ledgerEntry {
	if uint(event) >= uint(len(l.events)) {
		if uint(event) >= uint(len(l.layout.Attrs())) {
			return new(ledgerEntry)
		}
		l.events = append(l.events, make([]ledgerEntry, event+1-len(l.events))...)
	}
	return &l.events[event]
}

// Add takes in a record, and ignores one that says nothing of loss. Of a sample it
// needs only Event. Each ring's records must come in their order.
func (l *Ledger) Add(r Record) {
	switch r := r.(type) {
	case *Sample:
		l.entry(r.Event).samples++
	case *Lost:
		l.announced = plus(l.announced, r.Count)
	case *LostSamples:
		switch e, attr := l.entry(r.Event), l.attr(r.Event); {
		case r.Filtered: // on purpose
		case r.Time == 0 && (attr.ReadFormat&FormatLost != 0 || attr.SampleType&SampleTime != 0):
			e.closing = plus(e.closing, r.Count)
		default:
			e.dropped = plus(e.dropped, r.Count)
		}
	case *Throttle:
		event, ok := l.layout.Event(r.ID)
		if !ok {
			event = r.Event
		}
		l.entry(event).throttle(r)
	}
}

func (e *ledgerEntry) throttle(r *Throttle) {
	since, stopped := e.stopped[r.StreamID]
	e.unpaired = e.unpaired || stopped != r.Resumed
	if !r.Resumed {
		if e.stopped == nil {
			e.stopped = map[uint64]uint64{}
		}
		e.stopped[r.StreamID] = r.Time
	} else if stopped {
		delete(e.stopped, r.StreamID)
		e.throttled = plus(e.throttled, r.Time-min(since, r.Time))
	}
}

func (l *Ledger) attr(event int) Attr {
	if attrs := l.layout.Attrs(); uint(event) < uint(len(attrs)) {
		return attrs[event]
	}
	return Attr{}
}

// Announced returns the sum of the LOST records. They do not say whose records were
// lost, and never tell of a loss that no other record followed.
func (l *Ledger) Announced() uint64 { return l.announced }

// Complete adds what the records tell to what an event's descriptors do, which is
// Lost, ProbeMissed and RecursionMissed. Where Lost is not exact and no other event
// takes samples, the LOST records stand in for it, as a lower bound.
func (l *Ledger) Complete(event int, loss Loss) Loss {
	e, attr := l.entry(event), l.attr(event)
	loss.Samples, loss.Lost.N = e.samples, max(loss.Lost.N, e.closing)
	if !loss.Lost.Exact && l.samplesAlone(event) {
		loss.Lost.N = max(loss.Lost.N, l.announced)
	}
	// The records that tell of drops and throttling are lost like any other.
	whole := loss.Lost == Figure{Exact: true}
	software := attr.Type == PMUSoftware || attr.Type == PMUTracepoint || attr.Type == PMUBreakpoint
	everyHit := software && attr.Flags&FlagFreq == 0 && attr.SamplePeriod == 1 && (attr.Type != PMUSoftware || attr.Config > SoftwareTaskClock)
	loss.Dropped = Figure{e.dropped, software || whole}
	loss.Throttled = Figure{e.throttled, (everyHit || whole) && !e.unpaired && len(e.stopped) == 0}
	return loss
}

func (l *Ledger) samplesAlone(event int) bool {
	for i, attr := range l.layout.Attrs() {
		if attr.Samples() != (i == event) {
			return false
		}
	}
	return true
}

// Samples reports whether the event takes samples. A counter does not, and neither
// does a dummy event, which only carries metadata.
func (a Attr) Samples() bool {
	return a.SamplePeriod != 0 && (a.Type != PMUSoftware || a.Config != SoftwareDummy)
}
