package stage

import (
	"debug/elf"
	"math"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Unwinding says how stack dumps become call chains. All cores call its functions.
type Unwinding struct {
	// Machine returns the architecture of a batch's samples.
	Machine func(*replay.Batch) elf.Machine
	// Table returns the unwind table of a file, or nil if that is missing.
	Table func(*machine.Object) *unwind.Table
	// Depth is the most user frames that the sink wants; 0 for all.
	Depth int
	// Recording is for chains that are to be stored in place of their dumps. They are made
	// even where the kernel has followed frame pointers, which then lead on where the dump
	// ends, and they keep to the event's own limit on frames.
	Recording bool
}

// maxStored keeps a call chain well within a record.
const maxStored = 4096

// Unwind is a parallel stage that fills in the user part of a sample's call chain from its
// registers and its stack dump, or completes it from the link register.
func Unwind(options Unwinding) func() replay.Stage {
	return func() replay.Stage { return (&unwinding{Unwinding: options}).process }
}

type unwinding struct {
	Unwinding
	unwinder *unwind.Unwinder // made for the first dump
	scratch  []uint64
}

func (u *unwinding) process(b *replay.Batch) {
	var last *replay.Event
	for i := range b.Events {
		e := &b.Events[i]
		switch {
		case len(e.Fields.UserRegs.Values) == 0 || e.Ending != unwind.Unexamined:
		case b.Attrs[e.Fields.Event].SampleType&record.SampleStackUser == 0:
			u.addCaller(b, e)
		case !u.Recording && unwind.UserPart(e.Callchain) < len(e.Callchain):
		case last != nil && last.Fields == e.Fields: // The members of a group share one sample.
			e.Callchain, e.Ending, e.Unwound = last.Callchain, last.Ending, last.Unwound
		default:
			u.unwind(b, e)
			last = e
		}
	}
}

// addCaller takes the caller of a function without a frame from the link register, if that was sampled.
func (u *unwinding) addCaller(b *replay.Batch, e *replay.Event) {
	mask := b.Attrs[e.Fields.Event].SampleRegsUser
	if u.Recording || mask&unwind.LinkRegister(u.Machine(b)) == 0 {
		return
	}
	u.prepare(b)
	u.scratch = u.unwinder.AddCaller(append(u.scratch[:0], e.Callchain...), &e.Task.User, e.Fields, mask)
	if len(u.scratch) > len(e.Callchain) {
		e.Callchain = b.KeepChain(u.scratch)
	}
}

func (u *unwinding) prepare(b *replay.Batch) {
	if u.unwinder == nil {
		u.unwinder = unwind.New(u.Machine(b), u.Table)
	}
}

func (u *unwinding) unwind(b *replay.Batch, e *replay.Event) {
	u.prepare(b)
	if u.unwinder == nil {
		e.Ending = unwind.NoInformation
		return
	}
	attr := &b.Attrs[e.Fields.Event]
	limit := u.limit(attr)
	user := unwind.UserPart(e.Callchain)
	chain := append(u.scratch[:0], e.Callchain[:user]...)
	chain, ending := u.unwinder.Unwind(chain, &e.Task.User, e.Fields, attr.SampleRegsUser, limit)
	if u.Recording {
		walked := e.Callchain[min(user+1, len(e.Callchain)):]
		chain, ending = u.unwinder.Extend(chain, ending, &e.Task.User, walked, limit)
	}
	if ending == unwind.TooDeep && limit == u.Depth {
		ending = unwind.Unclear // The sink asked for no more.
	}
	if ending == unwind.NoRegister && !u.Recording {
		ending = unwind.Unclear // Looks are unwound while recording, so this is a sample with few registers.
	}
	u.scratch = chain
	e.Callchain = b.KeepChain(chain)
	e.Ending, e.Unwound = ending, ending != unwind.Unexamined
}

func (u *unwinding) limit(attr *record.Attr) int {
	limit := math.MaxInt
	if u.Depth > 0 {
		limit = u.Depth
	}
	if u.Recording {
		limit = min(limit, maxStored)
	}
	if u.Recording && attr.SampleMaxStack != 0 {
		limit = min(limit, int(attr.SampleMaxStack))
	}
	return limit
}
