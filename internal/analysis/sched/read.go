package sched

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/record"
)

// The tracepoints.
const (
	Switch  = "sched:sched_switch"
	Waking  = "sched:sched_waking"
	Wakeup  = "sched:sched_wakeup"
	Birth   = "sched:sched_wakeup_new"
	Migrate = "sched:sched_migrate_task"
	Charge  = "sched:sched_stat_runtime"
)

// Every tracepoint's fields begin with the thread that it is about. A thread's name follows its id.
const (
	subjectField = 0

	stateField, nextField = 2, 3
	fromField, toField    = 2, 3
	runtimeField          = 2
)

func fields() map[string][]string {
	return map[string][]string{
		Switch:  {"prev_pid", "prev_comm", "prev_state", "next_pid", "next_comm"},
		Waking:  {"pid", "comm"},
		Wakeup:  {"pid", "comm"},
		Birth:   {"pid", "comm"},
		Migrate: {"pid", "comm", "orig_cpu", "dest_cpu"},
		Charge:  {"pid", "comm", "runtime"},
	}
}

// Action is what one thread does to another: it wakes it, or moves it.
type Action struct {
	Time     uint64
	CPU      int32
	By       Thread
	To       *Thread
	Move     bool
	From, At int32 // the CPUs of a move
}

// Watcher is told of all that the filter keeps, in time order. What it is given is borrowed.
type Watcher interface {
	// Slice gets the functions in which the thread left, innermost first, up to the request's Depth.
	Slice(s *Slice, callers []string)
	WantsActions() bool
	Action(Action)
	// Flush follows each batch.
	Flush() error
}

// Read follows a recording to its end. Of the request's filter it applies the ids, the CPUs and
// the times, by the end of each slice. The watcher may be nil.
func Read(request load.Request, source load.Source, watcher Watcher) (*Result, error) {
	r := &reader{
		tracker: newTracker(), watcher: watcher, filter: &request.Filter, depth: request.Depth,
		kernelTID: map[int32]int32{}, parents: map[int32]int32{}, idle: map[int32]Span{},
	}
	r.tracepoints.Wanted = fields()
	options := request.Session()
	options.Detail = names.Detail{}
	options.OwnPace = true
	options.Depth = 1
	if r.depth > 0 {
		options.Depth = r.depth + schedulerFrames
	}
	options.Records = func(t record.Type) bool {
		return t == record.TypeSwitch || t == record.TypeLost || t == record.TypeExit || t == record.TypeFork
	}
	r.session = session.New(source, options)
	err := r.tracepoints.Each(&request, source, r.session, r.add)
	if err = errors.Join(err, r.session.Close()); err != nil {
		return nil, err
	}
	if !r.tracepoints.Has(Switch) {
		return nil, fmt.Errorf("%s has no event %s.\nRecord with: sideband sched record", request.Name, Switch)
	}
	for _, caveat := range r.caveats() {
		if request.Notice != nil {
			request.Notice(caveat)
		}
	}
	return r.finish(), nil
}

type reader struct {
	tracker
	session     *session.Session
	tracepoints load.Tracepoints
	watcher     Watcher
	filter      *filter.Filter
	depth       int
	result      Result

	// Records, unlike tracepoints, have the ids of the recorder's pid namespace.
	kernelTID, parents map[int32]int32

	hasWaking   bool
	first, last uint64
	idle        map[int32]Span
	sawIdle     bool // so whole CPUs were recorded
	sawArrival  bool // so they were not
	sawLoss     bool
	slices      int
	unseen      int // slices of threads that arrived unseen on a CPU that was known
	unwoken     int // slices after a sleep whose wake-up was not seen
	lastCharge  charge

	slice   Slice
	symbols map[stack.LocationID]string
	callers []string
}

type charge struct {
	thread  *Thread
	runtime Span
}

func (r *reader) add(b *replay.Batch) error {
	r.hasWaking = r.tracepoints.Has(Waking)
	for i := range b.Events {
		if e := &b.Events[i]; e.Other != nil {
			r.addRecord(e)
		} else {
			r.addSample(b, e)
		}
	}
	if r.watcher == nil {
		return nil
	}
	return r.watcher.Flush()
}

func (r *reader) addSample(b *replay.Batch, e *replay.Event) {
	t := r.tracepoints.Of(e)
	if t.Name == "" || t.Name == Wakeup && r.hasWaking { // Those two tell of the same wake-up.
		return
	}
	if r.first == 0 {
		r.first = e.Time
	}
	r.last = e.Time
	thread := r.named(t, subjectField, e)
	switch t.Name {
	case Switch:
		r.identify(thread, e)
		r.slice = Slice{Thread: thread, Next: r.named(t, nextField, e), State: stateOf(t.Uint(stateField, e))}
		r.endSlice(b, e)
	case Charge:
		r.addCharge(charge{thread, Span(t.Int(runtimeField, e))}, e)
	case Migrate:
		r.tell(e, Action{To: thread, Move: true, From: int32(t.Int(fromField, e)), At: int32(t.Int(toField, e))})
	default:
		r.wake(thread, e.Time)
		r.tell(e, Action{To: thread})
	}
}

// named returns the thread whose id and name start at a field.
func (r *reader) named(t *load.Tracepoint, field int, e *replay.Event) *Thread {
	thread := r.thread(int32(t.Int(field, e)))
	name, _ := t.Fields[field+1].Bytes(e.Fields.Raw)
	if end := bytes.IndexByte(name, 0); end >= 0 {
		name = name[:end]
	}
	if thread.Comm != string(name) && !thread.Idle() {
		thread.Comm = string(name)
	}
	return thread
}

// identify ties a thread to the task that a sample was taken in.
func (r *reader) identify(thread *Thread, e *replay.Event) {
	if thread.PID >= 0 || e.Task.TID <= 0 {
		return
	}
	thread.PID = e.Task.PID
	r.kernelTID[e.Task.TID] = thread.TID
	if parent, ok := r.parents[e.Task.TID]; ok {
		thread.Parent = parent
	}
}

// stateOf spells sched_switch's prev_state. Its higher bits mark a thread that was preempted.
func stateOf(state uint64) byte { return "SDTtXZPIR"[bits.TrailingZeros8(uint8(state))] }

func (r *reader) addRecord(e *replay.Event) {
	switch rec := e.Other.Record.(type) {
	case *record.Lost:
		r.sawLoss = true
		r.forget()
	case *record.Fork:
		r.parents[rec.TID] = rec.ParentPID
	case *record.Switch:
		if !rec.Out {
			r.sawArrival = true
			r.arrive(e.CPU, e.Time)
		}
	case *record.Exit:
		// A thread's own events end before its last switch.
		if !r.cpu(e.CPU).arrived {
			return
		}
		tid, ok := r.kernelTID[rec.TID]
		if !ok {
			tid = rec.TID
		}
		thread := r.thread(tid)
		thread.Comm = e.Task.Comm
		r.identify(thread, e)
		delete(r.kernelTID, rec.TID)
		r.slice = Slice{Thread: thread, State: 'X'}
		r.endSlice(nil, e)
	}
}

func (r *reader) endSlice(b *replay.Batch, e *replay.Event) {
	s := &r.slice
	s.CPU, s.End = e.CPU, e.Time
	cpuKnown := r.cpu(s.CPU).since != 0
	r.leave(s)
	r.slices++
	if s.Run == Unknown && cpuKnown {
		r.unseen++
	}
	if s.Wait != Unknown && s.Delay == Unknown {
		r.unwoken++
	}
	if s.Thread.Idle() {
		r.sawIdle = true
		r.idle[s.CPU] += between(max(s.Start, r.first), s.End)
	}
	if !r.keepsThread(s.Thread) || !r.filter.KeepsMoment(e) {
		return
	}
	r.result.Switches++
	if !s.Thread.Idle() {
		s.Thread.Totals.add(s)
		r.result.Delays.add(s.Delay)
	}
	if r.watcher != nil {
		r.watcher.Slice(s, r.callersOf(b, e))
	}
}

func (r *reader) addCharge(c charge, e *replay.Event) {
	// The events of the running thread and those of the charged one may both have the hit.
	repeated := c == r.lastCharge && c.thread.TID != e.Task.TID
	r.lastCharge = c
	if !repeated && r.filter.KeepsMoment(e) {
		c.thread.Totals.Runtime += c.runtime
	}
}

func (r *reader) keepsThread(t *Thread) bool {
	f := r.filter
	return (len(f.PIDs) == 0 || slices.Contains(f.PIDs, t.PID)) && (len(f.TIDs) == 0 || slices.Contains(f.TIDs, t.TID))
}

func (r *reader) tell(e *replay.Event, a Action) {
	if r.watcher == nil || !r.watcher.WantsActions() {
		return
	}
	a.Time, a.CPU = e.Time, e.CPU
	a.By.TID, a.By.PID, a.By.Comm = e.Task.TID, e.Task.PID, e.Task.Comm
	if r.filter.KeepsMoment(e) && (r.keepsThread(&a.By) || r.keepsThread(a.To)) {
		r.watcher.Action(a)
	}
}

// schedulerFrames is the most frames that callersOf leaves out.
const schedulerFrames = 4

func (r *reader) callersOf(b *replay.Batch, e *replay.Event) []string {
	if r.depth == 0 || len(e.Chain) == 0 {
		return nil
	}
	if r.symbols == nil {
		r.symbols = map[stack.LocationID]string{}
	}
	r.callers = r.callers[:0]
	for _, id := range e.Chain {
		symbol, ok := r.symbols[id]
		if !ok {
			frame := r.session.Names.Frame(b.Locations[id], names.Detail{Symbols: true})
			symbol = frame.Name()
			r.symbols[id] = symbol
		}
		switch symbol {
		case "perf_trace_sched_switch", "__traceiter_sched_switch", "__schedule", "schedule", "preempt_schedule":
		default:
			r.callers = append(r.callers, symbol)
		}
	}
	return r.callers[:min(len(r.callers), r.depth)]
}

func (r *reader) caveats() (caveats []string) {
	if r.unseen > 0 {
		caveats = append(caveats, fmt.Sprintf("the recording lacks the start of %d of its %d turns on a CPU, "+
			"so their times are unknown and in no sum.", r.unseen, r.slices))
		if !r.sawIdle && !r.sawArrival {
			caveats[0] += "\nFor some processes alone, record with sideband sched record, or add --switch-events"
		}
	}
	if r.unwoken > 0 {
		caveats = append(caveats, fmt.Sprintf("the recording lacks the wake-up before %d of its %d turns on a CPU, "+
			"so their delays are unknown and in no sum.", r.unwoken, r.slices))
		if !r.sawIdle && (r.sawArrival || r.unseen > 0) {
			caveats[len(caveats)-1] += "\nTimers, devices and other processes wake threads too. " +
				"To see those, record with -a"
		}
	}
	return caveats
}

func (r *reader) finish() *Result {
	wholeCPUs := r.sawIdle || !r.sawArrival && r.unseen == 0
	charged := r.tracepoints.Has(Charge)
	for _, t := range r.threads {
		// Only a recording of whole CPUs has all the charges of a thread that never left.
		if t.Idle() || !r.keepsThread(t) || t.Totals.Slices == 0 && (!wholeCPUs || t.Totals.Runtime == 0) {
			continue
		}
		if !charged || t.Totals.Runtime == 0 { // Not every class of thread is charged.
			t.Totals.Runtime = t.Totals.Run.Known(t.Totals.Run.Total)
		}
		r.result.Threads = append(r.result.Threads, t)
	}
	if r.sawIdle && !r.sawLoss && r.unseen == 0 && !r.filter.ByMoment() && !r.filter.ByThread() {
		r.result.Length, r.result.Idle = Span(r.last-r.first), map[int32]Span{}
		for id, c := range r.cpus {
			if c.thread != nil && c.thread.Idle() {
				r.idle[id] += between(c.since, r.last)
			}
			if c.thread != nil {
				r.result.Idle[id] = r.idle[id]
			}
		}
	}
	return &r.result
}
