package locks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/record"
)

// The tracepoints.
const (
	Begin      = "lock:contention_begin"
	End        = "lock:contention_end"
	FutexEnter = "syscalls:sys_enter_futex"
	FutexExit  = "syscalls:sys_exit_futex"
)

const (
	threadField, addressField, flagsField = 0, 1, 2
	resultField                           = 1

	eagain = -11 // The futex had changed already, so the call did not wait.
)

func fields() map[string][]string {
	return map[string][]string{
		Begin:      {"common_pid", "lock_addr", "flags"},
		End:        {"common_pid", "lock_addr"},
		FutexEnter: {"common_pid", "uaddr", "op"},
		FutexExit:  {"common_pid", "ret"},
	}
}

// A waiter tells one wait that is under way from another. An interrupt may wait within a thread's own wait.
type waiter struct {
	tid, cpu int32  // cpu is only for the idle threads, which all have id 0
	lock     uint64 // 0 for a futex, of which a thread waits for one at a time
}

type wait struct {
	since uint64
	place place
}

// A place is what tells rows apart, before the stacks have names.
type place struct {
	futex  bool
	thread *machine.Thread // nil unless the rows are threads; for a futex by its stack, the process
	detail uint64          // the flags of a kernel's lock, or the address of a futex
	stack  stack.ID
}

type reader struct {
	tracepoints load.Tracepoints
	byThread    bool
	waiting     map[waiter]wait
	dropped     int // waits that were under way when records were lost

	stacks    stack.Table
	locations []stack.Location
	places    []place
	sums      []Waits
	index     map[place]int
}

// Read sums the waits of a recording by thread, or else by caller. The request's Depth bounds a futex's callers.
func Read(request load.Request, source load.Source, byThread bool) (_ *Result, err error) {
	r := &reader{byThread: byThread, waiting: map[waiter]wait{}, index: map[place]int{}}
	r.tracepoints.Wanted = fields()
	options := request.Session()
	options.Depth, options.Detail = 0, names.Detail{Symbols: true}
	if byThread {
		options.Depth, options.Detail = 1, names.Detail{}
	}
	options.Records = func(t record.Type) bool { return t == record.TypeLost }
	s := session.New(source, options)
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := r.tracepoints.Each(&request, source, s, r.add); err != nil {
		return nil, err
	}
	has := r.tracepoints.Has
	result := &Result{HasKernel: has(Begin) && has(End), HasFutexes: has(FutexEnter) && has(FutexExit)}
	if !result.HasKernel && !result.HasFutexes {
		return nil, fmt.Errorf("%s has no events %s and %s.\nRecord with: sideband lock record",
			request.Name, Begin, End)
	}
	if open := len(r.waiting) + r.dropped; open > 0 && request.Notice != nil {
		request.Notice(fmt.Sprintf("the recording lacks the end of %d waits, which are in no sum.", open))
	}
	r.fill(result, s.Names, request.Depth)
	return result, nil
}

func (r *reader) add(b *replay.Batch) error {
	if len(b.Locations) > len(r.locations) {
		r.locations = b.Locations
	}
	for i := range b.Events {
		if e := &b.Events[i]; e.Other == nil {
			r.addSample(e)
		} else if _, lost := e.Other.Record.(*record.Lost); lost {
			// An end may be among them, and the next one another wait's.
			r.dropped += len(r.waiting)
			clear(r.waiting)
		}
	}
	return nil
}

func (r *reader) addSample(e *replay.Event) {
	t := r.tracepoints.Of(e)
	if t.Name == "" {
		return
	}
	who := waiter{tid: int32(t.Int(threadField, e))}
	if who.tid == 0 {
		who.cpu = e.CPU
	}
	switch t.Name {
	case Begin:
		who.lock = t.Uint(addressField, e)
		if _, again := r.waiting[who]; !again { // A mutex begins once to spin, and again to sleep.
			r.begin(who, e, place{detail: t.Uint(flagsField, e)})
		}
	case End:
		who.lock = t.Uint(addressField, e)
		r.end(who, e.Time)
	case FutexEnter:
		delete(r.waiting, who)
		if slices.Contains(waitingOperations(), int64(uint32(t.Int(flagsField, e)))&^(futexPrivate|futexRealTime)) {
			r.begin(who, e, place{futex: true, detail: t.Uint(addressField, e)})
		}
	case FutexExit:
		if t.Int(resultField, e) == eagain {
			delete(r.waiting, who)
		}
		r.end(who, e.Time)
	}
}

func (r *reader) begin(who waiter, e *replay.Event, p place) {
	if r.byThread {
		p.thread, p.detail = e.Task.Thread, 0
	} else {
		p.stack = r.stacks.Intern(e.Frames)
	}
	if p.futex && !r.byThread {
		p.thread = e.Task.Thread.Process
	}
	r.waiting[who] = wait{e.Time, p}
}

func (r *reader) end(who waiter, time uint64) {
	w, ok := r.waiting[who]
	if !ok {
		return
	}
	delete(r.waiting, who)
	i, ok := r.index[w.place]
	if !ok {
		i = len(r.places)
		r.index[w.place] = i
		r.places = append(r.places, w.place)
		r.sums = append(r.sums, Waits{})
	}
	length := time - min(time, w.since)
	r.sums[i].merge(Waits{Count: 1, Total: length, Min: length, Max: length})
}

// fill names the places, and merges those that then read the same.
func (r *reader) fill(result *Result, namer *names.Namer, depth int) {
	type key struct {
		futex         bool
		thread        *machine.Thread
		address       uint64
		kind, callers string
	}
	frames := map[stack.LocationID]*stack.Frame{}
	frameAt := func(id stack.LocationID) *stack.Frame {
		if frames[id] == nil {
			frames[id] = new(namer.Frame(r.locations[id], names.Detail{Symbols: true}))
		}
		return frames[id]
	}
	merged := map[key]int{}
	for i, p := range r.places {
		var row Row
		rows := &result.Kernel
		if p.futex {
			rows = &result.Futexes
		}
		if p.thread != nil {
			row.ID, row.Comm = p.thread.TID, p.thread.Comm
		}
		switch {
		case r.byThread:
		case p.futex:
			row.Address = p.detail
			row.Callers = userCallers(r.stacks.Stack(p.stack), frameAt, depth)
		default:
			row.Type = typeOf(p.detail)
			row.Callers = lockCaller(r.stacks.Stack(p.stack), frameAt)
		}
		k := key{p.futex, p.thread, row.Address, row.Type, strings.Join(row.Callers, "\n")}
		if _, ok := merged[k]; !ok {
			merged[k] = len(*rows)
			*rows = append(*rows, row)
		}
		(*rows)[merged[k]].merge(r.sums[i])
	}
}

func lockCaller(ids []stack.LocationID, frameAt func(stack.LocationID) *stack.Frame) []string {
	for _, id := range ids {
		switch f := frameAt(id); {
		case f.Symbol == "":
			return []string{f.Name()}
		case !takesLock(f.Symbol):
			return []string{fmt.Sprintf("%s+%#x", f.Symbol, f.Address-f.Start)}
		}
	}
	return nil
}

func userCallers(ids []stack.LocationID, frameAt func(stack.LocationID) *stack.Frame, depth int) (callers []string) {
	const perfsDepth = 8
	for _, id := range ids {
		if f := frameAt(id); f.Kind != stack.Kernel && len(callers) < cmp.Or(depth, perfsDepth) {
			callers = append(callers, f.Name())
		}
	}
	return callers
}
