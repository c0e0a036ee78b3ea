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
	// Generated, if set, returns the table of generated code that has a jitdump, or nil. It
	// gets the sample's time by CLOCK_MONOTONIC, or 0 if the sample is timed by another clock.
	Generated func(code *machine.Object, addr, monotonic uint64) *unwind.Table
	// Depth is the most user frames that the sink wants; 0 for all.
	Depth int
	// Recording is for chains that are to be stored in place of their dumps. They are made
	// even where the kernel has followed frame pointers, which then lead on where the dump
	// ends, and they keep to the event's own limit on frames.
	Recording bool
	// Runtimes makes, on each core, what adds the frames of languages.
	Runtimes []func() Runtime
}

// Runtime adds a language's frames, as package language has them, to the stacks that one core unwinds.
type Runtime interface {
	// Walker returns what steps through the generated code of a sample's process, or nil.
	Walker(*replay.Event) unwind.Walker
	// Merge may change a sample's stack once that is unwound.
	Merge(*replay.Event, *Stack)
}

// Stack is a call chain that has been unwound.
type Stack struct {
	Chain  []uint64 // with its kernel part; it may be changed in place, or replaced
	Ending unwind.Ending
	// Pointers has the stack pointer of each native user frame, innermost first, as far as the dump reached.
	Pointers []uint64
	Root     unwind.Root
}

// maxStored keeps a call chain well within a record.
const maxStored = 4096

// Unwind is a parallel stage that fills in the user part of a sample's call chain from its
// registers and its stack dump, or completes it from the link register.
func Unwind(options Unwinding) func() replay.Stage {
	return func() replay.Stage {
		u := &unwinding{Unwinding: options}
		for _, newRuntime := range options.Runtimes {
			u.runtimes = append(u.runtimes, newRuntime())
		}
		return u.process
	}
}

type unwinding struct {
	Unwinding
	unwinder *unwind.Unwinder // made for the first dump
	scratch  []uint64
	now      uint64 // the time of the sample at hand, as Generated wants it
	runtimes []Runtime
	stack    Stack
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
	if u.unwinder != nil {
		return
	}
	u.unwinder = unwind.New(u.Machine(b), u.Table)
	if u.unwinder != nil && u.Generated != nil {
		u.unwinder.Generated = func(code *machine.Object, addr uint64) *unwind.Table { return u.Generated(code, addr, u.now) }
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
	u.now = monotonicTime(attr, e)
	user := unwind.UserPart(e.Callchain)
	chain := append(u.scratch[:0], e.Callchain[:user]...)
	u.unwinder.Walker = u.walker(e)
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
	u.stack = Stack{chain, ending, u.unwinder.StackPointers(), u.unwinder.Root()}
	if ending != unwind.Unexamined {
		u.merge(e)
	}
	e.Callchain = b.KeepChain(u.stack.Chain)
	e.Ending, e.Unwound = u.stack.Ending, ending != unwind.Unexamined
}

func (u *unwinding) walker(e *replay.Event) unwind.Walker {
	for _, r := range u.runtimes {
		if w := r.Walker(e); w != nil {
			return w
		}
	}
	return nil
}

// merge has the runtimes add their frames, and keeps the chain within a record.
func (u *unwinding) merge(e *replay.Event) {
	const room = maxStored * 3 / 2
	for _, r := range u.runtimes {
		r.Merge(e, &u.stack)
	}
	if len(u.runtimes) > 0 && len(u.stack.Chain) > room {
		u.stack.Chain, u.stack.Ending = u.stack.Chain[:room], unwind.TooDeep
	}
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
