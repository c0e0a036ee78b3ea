package session

import (
	"cmp"
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/unwind"
	"github.com/sideband-perf/sideband/record"
)

// chains is what a session needs to complete call chains.
type chains struct {
	unwinder *unwind.Unwinder
	tables   map[*machine.Object]*unwind.Table
	waiting  map[int32][]waiting // by thread, oldest first
	endings  endings
}

// A waiting sample has a call chain whose user part comes in a later record.
type waiting struct {
	raw        record.Raw
	thread     *machine.Thread
	cookie     uint64
	event      int
	id, period uint64
	time       uint64
}

// table returns the unwind table of a file, or nil. Naming warns of files that are missing.
func (s *Session) table(o *machine.Object) *unwind.Table {
	t, ok := s.tables[o]
	if !ok {
		if s.tables == nil {
			s.tables = map[*machine.Object]*unwind.Table{}
		}
		s.absorb(s.source.Header().Symbols) // they may hold the table
		t, _ = s.Store.Unwinding(s.key(o))
		s.tables[o] = t
	}
	return t
}

// complete fills in the user part of a sample's call chain, if the sample has what that takes.
func (s *Session) complete(sample *Sample) {
	sample.Callchain, sample.Ending = unwind.Unmark(sample.Callchain)
	sample.Unwound = false
	if len(sample.UserRegs.Values) == 0 || s.depth == 1 {
		return
	}
	attr := &s.source.Layout().Attrs()[sample.Event]
	if attr.SampleType&record.SampleStackUser == 0 || unwind.UserPart(sample.Callchain) < len(sample.Callchain) {
		return
	}
	if s.unwinder == nil {
		if s.unwinder = unwind.New(object.MachineOf(cmp.Or(s.source.Header().Arch, runtime.GOARCH)), s.table); s.unwinder == nil {
			sample.Ending = unwind.NoInformation
			return
		}
	}
	sample.Callchain, sample.Ending = s.unwinder.Unwind(sample.Callchain, sample.Thread.Space, &sample.Sample, attr.SampleRegsUser, s.depth)
	sample.Unwound = sample.Ending != unwind.Unexamined
	if sample.Ending == unwind.TooDeep && s.depth != math.MaxInt {
		sample.Ending = unwind.Unclear // the reader asked for no more
	}
}

// postpone keeps a sample back, and reports so, if the user part of its chain is yet to come.
func (s *Session) postpone(raw record.Raw, sample *Sample) bool {
	n := len(sample.Callchain)
	if n < 2 || sample.Callchain[n-2] != record.ContextUserDeferred {
		return false
	}
	if s.waiting == nil {
		s.waiting = map[int32][]waiting{}
	}
	s.waiting[sample.TID] = append(s.waiting[sample.TID],
		waiting{raw.Clone(), sample.Thread, sample.Callchain[n-1], sample.Event, sample.ID, sample.Period, sample.Time})
	return true
}

// stitch yields the samples that a thread has waiting. Those whose cookie is not the
// record's stay without a user part: the thread has been back in user space since.
func (s *Session) stitch(deferred *record.DeferredCallchain, yield func(*Sample, error) bool) bool {
	samples := s.waiting[deferred.TID]
	delete(s.waiting, deferred.TID)
	return s.release(samples, deferred, yield)
}

// releaseAll yields the samples whose user part never came.
func (s *Session) releaseAll(yield func(*Sample, error) bool) bool {
	samples := slices.Concat(slices.Collect(maps.Values(s.waiting))...)
	clear(s.waiting)
	slices.SortStableFunc(samples, func(a, b waiting) int {
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.thread.TID, b.thread.TID))
	})
	return s.release(samples, nil, yield)
}

func (s *Session) release(samples []waiting, deferred *record.DeferredCallchain, yield func(*Sample, error) bool) bool {
	for _, w := range samples {
		sample := &Sample{Thread: w.thread, Ending: unwind.NeverCame}
		if err := s.source.Layout().Sample(w.raw, &sample.Sample); err != nil {
			yield(nil, err)
			return false
		}
		sample.Event, sample.ID, sample.Period = w.event, w.id, w.period
		sample.Callchain = sample.Callchain[:len(sample.Callchain)-2]
		if deferred != nil && deferred.Cookie == w.cookie {
			sample.Callchain = append(append(sample.Callchain, record.ContextUser), deferred.Callchain...)
			sample.Ending = unwind.Unexamined
		}
		if !yield(sample, nil) {
			return false
		}
	}
	return true
}
