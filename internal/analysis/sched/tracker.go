// Package sched is the sink that follows threads on and off the CPUs, by the scheduler's tracepoints.
package sched

// Span is nanoseconds, or Unknown.
type Span int64

// Unknown is a span whose start or end the recording lacks.
const Unknown Span = -1

func between(start, end uint64) Span {
	if start == 0 || end < start {
		return Unknown
	}
	return Span(end - start)
}

// Thread is one life of a thread. Its id is the kernel's own, whatever pid namespace it is in.
type Thread struct {
	TID, PID int32 // PID is -1 if it is unknown
	Parent   int32 // -1 if it is unknown
	Comm     string
	Ended    bool
	Totals   Totals

	// The times are 0 where there is none, or none is known.
	left                uint64 // when it last left a CPU
	leftReady           bool   // it could have gone on running then
	firstWake, lastWake uint64 // since it left
	wokenLeaving        bool   // it was woken on its way off the CPU, or just before
}

// Idle reports whether the thread stands for a CPU that has nothing to run.
func (t *Thread) Idle() bool { return t.TID == 0 }

// Slice is one turn of a thread on a CPU.
type Slice struct {
	Thread, Next *Thread // Next is nil if it is unknown
	CPU          int32
	Start, End   uint64 // Start is 0 if it is unknown
	State        byte   // in which the thread left, as ps spells it

	Wait  Span // off the CPUs before the turn
	Delay Span // the part of Wait in which the thread was ready to run
	Run   Span
}

// A cpu is what is known of the thread that runs on one.
type cpu struct {
	since   uint64
	thread  *Thread
	arrived bool // a thread's own record told of its arrival, so it is whichever leaves next
}

// A tracker works out each slice as it ends. A recording of some processes also names the
// strangers that they wake or yield to, but never sees those leave, and so has no slice of them.
type tracker struct {
	living  map[int32]*Thread
	threads []*Thread
	cpus    map[int32]*cpu
}

func newTracker() tracker { return tracker{living: map[int32]*Thread{}, cpus: map[int32]*cpu{}} }

func (t *tracker) thread(tid int32) *Thread {
	thread := t.living[tid]
	if thread == nil {
		thread = &Thread{TID: tid, PID: -1, Parent: -1}
		t.living[tid] = thread
		t.threads = append(t.threads, thread)
	}
	return thread
}

func (t *tracker) cpu(id int32) *cpu {
	c := t.cpus[id]
	if c == nil {
		c = new(cpu)
		t.cpus[id] = c
	}
	return c
}

func (*tracker) wake(thread *Thread, time uint64) {
	if thread.firstWake == 0 {
		thread.firstWake = time
	}
	thread.lastWake = time
}

func (t *tracker) arrive(id int32, time uint64) { *t.cpu(id) = cpu{since: time, arrived: true} }

// leave completes a slice of which the threads, the CPU, the end and the state are set.
func (t *tracker) leave(s *Slice) {
	c, thread := t.cpu(s.CPU), s.Thread
	s.Start, s.Wait, s.Delay = 0, Unknown, Unknown
	if c.thread == thread || c.arrived {
		s.Start = c.since
	}
	s.Run = between(s.Start, s.End)
	if s.Run != Unknown && !thread.Idle() {
		s.Wait = between(thread.left, s.Start)
		s.Delay = between(thread.readyAt(s.Start), s.Start)
	}
	*c = cpu{since: s.End, thread: s.Next}

	thread.wokenLeaving = s.Start != 0 && thread.lastWake > s.Start
	thread.left, thread.leftReady = s.End, s.State == 'R'
	thread.firstWake, thread.lastWake = 0, 0
	if s.State == 'X' || s.State == 'Z' {
		thread.Ended = true
		delete(t.living, thread.TID)
	}
}

// readyAt returns when a thread that arrived at a time had become ready to run.
func (t *Thread) readyAt(arrival uint64) uint64 {
	switch {
	case t.leftReady:
		return t.left
	case t.firstWake != 0 && t.firstWake <= arrival:
		return t.firstWake
	case t.wokenLeaving:
		return t.left
	}
	return 0
}

// forget drops all that lost records may have outdated, so that no span is measured across them.
func (t *tracker) forget() {
	for _, thread := range t.living {
		thread.left, thread.firstWake, thread.lastWake = 0, 0, 0
	}
	clear(t.cpus)
}
