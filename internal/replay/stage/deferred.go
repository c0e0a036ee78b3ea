package stage

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Deferred is an ordered stage for samples whose user stack the kernel puts off to a later
// record. Such a sample comes late, at the place of that record. The engine must make
// events of [record.TypeDeferredCallchain], which this stage uses up.
func Deferred() replay.Stage {
	d := deferred{waiting: map[int32][]replay.Event{}}
	return d.process
}

type deferred struct {
	waiting map[int32][]replay.Event // by thread, the oldest first
	spare   []replay.Event
}

func (d *deferred) process(b *replay.Batch) {
	if len(d.waiting) == 0 && !concerned(b.Events) {
		return
	}
	out := d.spare[:0]
	for i := range b.Events {
		e := &b.Events[i]
		if user := userPart(e); user != nil {
			out = release(out, d.waiting[user.TID], user)
			delete(d.waiting, user.TID)
		} else if waits(e) {
			d.waiting[e.Task.TID] = append(d.waiting[e.Task.TID], clone(e))
		} else {
			out = append(out, *e)
		}
	}
	if b.Last || len(b.Gone.Processes) > 0 {
		out = release(out, d.abandoned(b), nil)
	}
	b.Events, d.spare = out, b.Events
}

func concerned(events []replay.Event) bool {
	for i := range events {
		if waits(&events[i]) || userPart(&events[i]) != nil {
			return true
		}
	}
	return false
}

// waits reports whether a sample's chain ends in the marker and cookie of a later record.
func waits(e *replay.Event) bool {
	n := len(e.Callchain)
	return n >= 2 && e.Callchain[n-2] == record.ContextUserDeferred
}

func userPart(e *replay.Event) *record.DeferredCallchain {
	if e.Other == nil {
		return nil
	}
	user, _ := e.Other.Record.(*record.DeferredCallchain)
	return user
}

// abandoned takes the samples whose user part can no longer come, in time order.
func (d *deferred) abandoned(b *replay.Batch) (events []replay.Event) {
	maps.DeleteFunc(d.waiting, func(_ int32, waiting []replay.Event) bool {
		over := b.Last || slices.Contains(b.Gone.Processes, waiting[0].Task.Thread.Process)
		if over {
			events = append(events, waiting...)
		}
		return over
	})
	slices.SortStableFunc(events, func(a, b replay.Event) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Task.TID, b.Task.TID))
	})
	return events
}

// release appends samples that have waited. Those whose cookie is not that of user stay
// without a user part: the thread has been back in user space since.
func release(out, waiting []replay.Event, user *record.DeferredCallchain) []replay.Event {
	for _, e := range waiting {
		n := len(e.Callchain)
		cookie := e.Callchain[n-1]
		e.Callchain, e.Ending = e.Callchain[:n-2], unwind.NeverCame
		if user != nil && user.Cookie == cookie {
			e.Callchain = slices.Concat(e.Callchain, []uint64{record.ContextUser}, user.Callchain)
			e.Ending = unwind.Unexamined
		}
		out = append(out, e)
	}
	return out
}

// clone returns a sample that outlives its batch.
func clone(e *replay.Event) replay.Event {
	own := *e
	own.Callchain = slices.Clone(e.Callchain)
	s := *e.Fields
	s.Callchain = own.Callchain
	s.Readout.Values = slices.Clone(s.Readout.Values)
	s.Raw = slices.Clone(s.Raw)
	s.Branches = slices.Clone(s.Branches)
	s.UserRegs.Values = slices.Clone(s.UserRegs.Values)
	s.IntrRegs.Values = slices.Clone(s.IntrRegs.Values)
	s.UserStack = slices.Clone(s.UserStack)
	s.Aux = slices.Clone(s.Aux)
	own.Fields = &s
	return own
}
