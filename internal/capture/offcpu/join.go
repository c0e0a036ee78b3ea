package offcpu

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// These are nanoseconds.
const (
	// sumLimit is how much of a thread's short waits is summed before it is written.
	sumLimit = 50e6
	// pieceLength is how long a wait goes on before a prompt joiner writes what there is of it.
	pieceLength = 200e6
	// afterlife is how long a thread's last switches are expected after the record of its exit.
	afterlife = 10e9
)

// A phase says what a thread is doing.
type phase uint8

const (
	unseen  phase = iota // it was there at the start, and nothing more is known
	born                 // it is new, and it may not be of the target
	running              // or, with BPF, it is the programs' to time
	waiting
	lost // records of it may be missing
	exited
)

// A timeline is what a joiner knows of one thread.
type timeline struct {
	threadID
	phase  phase
	since  uint64 // the start of the phase, or of the part that has not been written
	left   uint64 // the start of the wait
	cpu    int32  // where it runs, or last ran
	cgroup uint64

	// Of the wait that is under way, or about to begin.
	state   waits.State
	chain   []uint64
	woken   uint64
	waker   threadID
	resumed bool

	sums [waits.States]uint64 // of short waits
}

// Joiner makes waits of a tracer's records, which it must get in time order, with their stacks unwound.
type Joiner struct {
	// Write takes the samples of offcpu-time, and the names of wakers. It must not keep a record.
	Write func(record.Record)

	options   Options
	method    method
	cpus      perf.CPUs // if not empty, only the waits that begin on these count
	fields    traceFields
	symbols   func() *kernelSymbols
	main      int32 // the index of offcpu-time
	notes     int32 // that of the notes. The list's other events follow.
	sharesIDs bool  // tracepoints have the same ids as records
	inherits  bool  // new threads are of the target

	now, start uint64 // start is 0 before the start
	ended      bool
	threads    map[int32]*timeline
	inTraces   map[int64]*timeline // by the id that tracepoints have
	gaps       map[int32]uint64    // by CPU: until when its records may be missing
	gapsEnd    uint64              // the latest of those
	named      map[int32]bool      // threads that need no name from /proc
	sample     record.Sample
}

func newJoiner(t *Tracer, main int) *Joiner {
	return &Joiner{
		options: t.Options, method: t.method, cpus: t.Target.CPUs, fields: t.fields, symbols: t.symbols,
		main: int32(main), notes: int32(t.first), sharesIDs: inInitialNamespace(), inherits: !t.Open.NoInherit,
		threads: map[int32]*timeline{}, inTraces: map[int64]*timeline{},
		gaps: map[int32]uint64{}, named: map[int32]bool{},
	}
}

// Add takes in an event, and reports whether it was the tracer's, and so must not be stored.
func (j *Joiner) Add(e *replay.Event) (own bool) {
	own = e.Index >= j.notes || e.Index == j.main
	if j.ended {
		return own
	}
	j.now = max(j.now, e.Time)
	switch {
	case e.Other != nil:
		j.addRecord(e.Other.Record, own)
	case e.Index == j.notes:
		j.addNote(e)
	case e.Index == j.main:
		j.addReport(e)
	case e.Index == j.notes+switchEvent:
		j.addLeaving(e)
	case e.Index == j.notes+wakingEvent:
		j.addWaking(e)
	case e.Fields.Cgroup != 0 && j.threads[e.Fields.TID] != nil:
		j.threads[e.Fields.TID].cgroup = e.Fields.Cgroup
	}
	return own
}

func (j *Joiner) addRecord(rec record.Record, own bool) {
	switch r := rec.(type) {
	case *record.Switch:
		if own && r.TID > 0 {
			j.addSwitch(r)
		}
	case *record.Comm:
		if r.Time != 0 { // The kernel wrote it, and so reports the thread's next name too.
			j.markNamed(r.TID)
		}
		// A thread that execs takes the id of its process, whose first thread has exited.
		if t := j.threads[r.TID]; r.Exec && t != nil && t.phase == exited {
			delete(j.threads, r.TID)
			maps.DeleteFunc(j.threads, func(_ int32, other *timeline) bool { return other.pid == r.PID })
		}
	case *record.Fork:
		isNew := !r.Existing && r.Stamp.Time != 0
		if isNew && j.inherits {
			j.markNamed(r.TID)
		}
		t := j.threads[r.TID]
		if isNew && j.method != byBPF && (t == nil || t.phase == exited) {
			j.threads[r.TID] = &timeline{threadID: threadID{r.PID, r.TID}, phase: born, since: j.now, cpu: r.CPU}
		}
	case *record.Exit:
		delete(j.named, r.TID)
		if t := j.threads[r.TID]; t != nil {
			if j.method != byBPF { // The programs report each thread that runs, as one must to exit.
				j.end(t)
			}
			t.enter(exited, j.now)
		}
	}
}

func (t *timeline) enter(p phase, time uint64) { t.phase, t.since = p, time }

// forgetWait clears what is known of a wait that is over.
func (t *timeline) forgetWait() {
	t.state, t.chain = waits.Unknown, t.chain[:0]
	t.woken, t.waker = 0, threadID{}
	t.resumed = false
}

// thread returns a thread's timeline. One that was not there at the start is taken to have been running.
func (j *Joiner) thread(pid, tid int32) *timeline {
	t := j.threads[tid]
	if t == nil {
		t = &timeline{threadID: threadID{pid, tid}, phase: running, since: j.now, cpu: -1}
		j.threads[tid] = t
	}
	return t
}

func (j *Joiner) addSwitch(s *record.Switch) {
	t := j.thread(s.PID, s.TID)
	if t.phase == exited {
		return
	}
	switch {
	case s.Out && t.phase == waiting, !s.Out && t.phase == running && t.cpu >= 0: // A switch is missing.
		t.phase = lost
	case !s.Out && j.mayHaveMissed(t):
		t.phase = lost
	case !s.Out && t.phase == born:
		t.forgetWait()
		t.phase, t.state = waiting, waits.Runnable
	case !s.Out && t.phase == unseen:
		t.phase, t.state = waiting, waits.Preempted // A look would have found it, had it been blocked.
	}
	t.resumed = !s.Out
	j.settle(t)
	t.cpu = s.CPU
	if s.Out {
		j.leave(t, s.Preempted)
	} else {
		t.forgetWait()
		t.enter(running, j.now)
	}
	if s.Out && j.now < j.gapsEnd || j.now < j.gaps[s.CPU] {
		t.phase = lost
	}
}

// mayHaveMissed reports whether a thread that has had no switch yet may have lost some.
func (j *Joiner) mayHaveMissed(t *timeline) bool {
	return (t.phase == born || t.phase == unseen) && j.gapsEnd > t.since
}

func (j *Joiner) leave(t *timeline, preempted bool) {
	t.enter(waiting, j.now)
	t.left = j.now
	switch {
	case t.state != waits.Unknown: // The tracepoint has told.
	case preempted:
		t.state = waits.Preempted
	default:
		t.state = waits.Blocked
	}
}

// addLeaving takes the sample that comes just before the record of a thread's leaving.
func (j *Joiner) addLeaving(e *replay.Event) {
	const uninterruptible, dead, preempted = 0x2, 0x30, 0x100
	s := e.Fields
	if s.TID <= 0 {
		return
	}
	t := j.thread(s.PID, s.TID)
	if t.phase == waiting { // The record of its resuming is missing.
		t.phase = lost
	}
	t.cgroup = s.Cgroup
	j.takeChain(t, e)
	if id, ok := j.fields.leaving.Int(s.Raw); ok {
		j.inTraces[id] = t
	}
	switch state, ok := j.fields.state.Uint(s.Raw); {
	case !ok:
		t.state = waits.Unknown
	case state == 0 || state&preempted != 0:
		t.state = waits.Preempted
	case state&dead != 0:
		j.end(t)
		t.enter(exited, j.now)
	case state&uninterruptible != 0:
		t.state = waits.Uninterruptible
	default:
		t.state = waits.Sleeping
	}
}

func (j *Joiner) takeChain(t *timeline, e *replay.Event) {
	t.chain = unwind.Mark(j.symbols().appendTrimmed(t.chain[:0], e.Callchain), e.Ending)
}

// addWaking notes a wake-up. It may come while the thread is still on its way out, and
// it comes twice if the waker is of the target too.
func (j *Joiner) addWaking(e *replay.Event) {
	const inInterrupt = 0x08 | 0x10 | 0x40 // hard, soft, or not maskable
	t := j.woken(e.Fields.Raw)
	if t == nil {
		return
	}
	t.woken, t.waker = j.now, threadID{e.Fields.PID, e.Fields.TID}
	if flags, _ := j.fields.flags.Uint(e.Fields.Raw); flags&inInterrupt != 0 {
		t.waker = threadID{tid: waits.Interrupt}
	} else if t.waker.tid < 0 { // It has all but exited.
		t.waker = threadID{}
	}
}

func (j *Joiner) woken(raw []byte) *timeline {
	id, ok := j.fields.woken.Int(raw)
	if t := j.inTraces[id]; ok && t != nil && t.phase != exited {
		return t
	}
	if ok && j.sharesIDs {
		return j.threads[int32(id)]
	}
	return nil
}

func (j *Joiner) addNote(e *replay.Event) {
	s := e.Fields
	switch noteKind(s.Transaction) {
	case noteStart:
		j.start = e.Time
	case notePresent:
		if j.threads[s.TID] == nil {
			j.threads[s.TID] = &timeline{threadID: threadID{s.PID, s.TID}, phase: unseen, since: e.Time, cpu: -1}
		}
	case noteLook:
		j.addLook(e)
	case noteGap:
		j.addGap(s.CPU, e.Time, s.Addr)
	case noteReport:
		j.addReport(e)
	case noteTick:
		j.tick()
	case noteEnd:
		for _, t := range j.inOrder() {
			j.end(t)
		}
		j.ended = true
	}
}

// addLook takes a stack, unless the thread ran while it was read.
func (j *Joiner) addLook(e *replay.Event) {
	began := e.Fields.Addr
	t := j.threads[e.Fields.TID]
	if t != nil && e.Fields.Cgroup != 0 {
		t.cgroup = e.Fields.Cgroup
	}
	if t != nil && j.mayHaveMissed(t) {
		t.phase = lost
	}
	switch {
	case t == nil || t.since > began && t.phase != waiting:
		return
	case t.phase == lost && began > j.gapsEnd:
		j.settle(t)
		t.forgetWait()
		t.left = j.now
	case t.phase == unseen, t.phase == born:
		t.cpu = e.CPU
	case t.phase != waiting || t.left > began || len(t.chain) > 0:
		return
	}
	t.phase, t.state = waiting, waits.State(e.Fields.Weight)
	j.takeChain(t, e)
}

// addGap gives up on each thread that may have switched on a CPU while its ring was full.
func (j *Joiner) addGap(cpu int32, from, until uint64) {
	j.gaps[cpu] = max(j.gaps[cpu], until)
	j.gapsEnd = max(j.gapsEnd, until)
	for _, t := range j.inOrder() {
		switch {
		case t.phase == waiting:
			j.writeWait(t, max(from, t.since))
		case t.phase == running && t.cpu == cpu:
			t.since = max(from, t.since)
		default:
			continue
		}
		t.phase = lost
		t.forgetWait()
	}
}

func (j *Joiner) tick() {
	gone := func(t *timeline) bool { return t.phase == exited && j.now-t.since > afterlife }
	maps.DeleteFunc(j.threads, func(_ int32, t *timeline) bool { return gone(t) })
	maps.DeleteFunc(j.inTraces, func(_ int64, t *timeline) bool { return gone(t) })
	if !j.options.Prompt || j.method == byBPF {
		return
	}
	for _, t := range j.inOrder() {
		if j.now-t.since >= max(pieceLength, uint64(j.options.Threshold)) {
			j.settle(t)
		}
		j.writeSums(t)
	}
}

// end writes all that is left of a thread.
func (j *Joiner) end(t *timeline) {
	j.settle(t)
	j.writeSums(t)
}

func (j *Joiner) inOrder() []*timeline {
	return slices.SortedFunc(maps.Values(j.threads), func(a, b *timeline) int { return cmp.Compare(a.tid, b.tid) })
}
