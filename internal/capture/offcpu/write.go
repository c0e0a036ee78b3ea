package offcpu

import (
	"encoding/binary"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// maxNamed bounds the set of threads that have been named. Past it, some are named again.
const maxNamed = 1 << 16

// settle writes a thread's time off the CPU until now.
func (j *Joiner) settle(t *timeline) {
	switch t.phase {
	case waiting:
		j.writeWait(t, j.now)
	case lost:
		j.write(t, waits.Details{}, waits.Lost.Chain(), j.length(t.since, j.now), j.now)
		t.since = j.now
	case unseen, born, running, exited:
	}
}

// length returns how much of an interval lies after the start.
func (j *Joiner) length(from, until uint64) uint64 {
	if j.start == 0 {
		return 0
	}
	return until - min(max(from, j.start), until)
}

// writeWait writes the wait that is under way, as far as a time.
func (j *Joiner) writeWait(t *timeline, until uint64) {
	woken := until
	// A wake-up from before the switch may have ended an earlier sleep, unless no other came before the thread resumed.
	awake := t.woken > t.left || t.woken != 0 && t.resumed
	if awake && t.state != waits.Preempted && t.state != waits.Runnable {
		woken = min(max(t.woken, t.since), until)
	} else {
		t.waker = threadID{}
	}
	waited := j.length(t.since, woken)
	queued := j.length(woken, until)
	t.since = until
	if until-min(t.left, until) >= uint64(j.options.Threshold) {
		j.writeParts(t, waited, queued, until)
		j.writeSums(t)
		return
	}
	t.sums[t.state] += waited
	t.sums[waits.Runnable] += queued
	var total uint64
	for _, sum := range t.sums {
		total += sum
	}
	if total >= sumLimit {
		j.writeSums(t)
	}
}

// writeParts writes the time before a wake-up, and the time on the run queue after it.
func (j *Joiner) writeParts(t *timeline, waited, queued, end uint64) {
	chain := t.chain
	if len(chain) == 0 {
		chain = waits.NoStack.Chain()
	}
	j.nameWaker(t.waker)
	j.write(t, waits.Details{State: t.state, Waker: t.waker.tid}, chain, waited, end-queued)
	j.write(t, waits.Details{State: waits.Runnable, Waker: t.waker.tid}, chain, queued, end)
}

func (j *Joiner) writeSums(t *timeline) {
	for state, sum := range t.sums {
		if sum == 0 {
			continue
		}
		row := waits.Short
		if waits.State(state) == waits.Unknown {
			row = waits.Lost
		}
		j.write(t, waits.Details{State: waits.State(state)}, row.Chain(), sum, j.now)
	}
	clear(t.sums[:])
}

// write writes a sample. Its time is now, whenever the wait ended, so that records stay in order.
func (j *Joiner) write(t *timeline, d waits.Details, chain []uint64, length, end uint64) {
	if length == 0 || j.cpus.Len() > 0 && t.cpu >= 0 && !j.cpus.Has(int(t.cpu)) {
		return
	}
	s := &j.sample
	s.Stamp = t.stamp(j.now)
	s.Event, s.CPU = int(j.main), max(t.cpu, 0)
	for link := range record.Chain(record.ModeUnknown, chain) {
		s.IP, s.Mode = link.Addr, link.Mode
		break
	}
	s.Period, s.Callchain = length, chain
	s.Weight = j.now - min(end, j.now)
	s.Transaction = d.Pack()
	s.Cgroup = t.cgroup
	j.Write(s)
}

// nameWaker describes a waker that is not of the target, and so has no name in the recording.
// For one that is, the name in /proc could be a later one, which would then be dated too early.
func (j *Joiner) nameWaker(waker threadID) {
	if waker.tid <= 0 || j.threads[waker.tid] != nil || j.named[waker.tid] {
		return
	}
	j.markNamed(waker.tid)
	if name, err := perf.ThreadName(int(waker.tid)); err == nil {
		stamp := waker.stamp(j.now)
		stamp.Event = int(j.main)
		j.Write(&record.Comm{Stamp: stamp, PID: waker.pid, TID: waker.tid, Name: name})
	}
}

func (j *Joiner) markNamed(tid int32) {
	if len(j.named) >= maxNamed {
		clear(j.named)
	}
	j.named[tid] = true
}

// addReport writes what the BPF programs have found.
func (j *Joiner) addReport(e *replay.Event) {
	r, ok := parseReport(e.Fields.Raw)
	if !ok || r.TID <= 0 {
		return
	}
	t := j.thread(r.PID, r.TID)
	// The programs know no state for a wait from before the start, but a look may have found it.
	state := waits.State(r.State)
	looked := state == waits.Blocked && t.phase == waiting
	if !looked {
		t.state, t.cpu = state, r.CPU
	}
	if state == waits.Blocked && t.phase == unseen {
		t.state = waits.Preempted
	}
	if t.phase != exited {
		t.enter(running, j.now)
	}
	if e.Fields.Cgroup != 0 {
		t.cgroup = e.Fields.Cgroup
	}
	t.waker = threadID{r.WakerPID, r.Waker}
	t.chain = t.chain[:0]
	if state != waits.Runnable { // A new thread has no stack yet.
		j.takeChain(t, e)
	}
	if r.Waited+r.Queued > 0 {
		j.writeParts(t, r.Waited, r.Queued, e.Time)
	}
	t.sums = r.Sums
	j.writeSums(t)
	if state == waits.Unknown { // It is the last report, which may follow the record of the exit.
		t.enter(exited, j.now)
	}
}

// parseReport decodes by hand what binary.Decode would take a microsecond for.
func parseReport(raw []byte) (r report, ok bool) {
	const size = 8*(2+int(waits.States)) + 4*6
	if len(raw) < size {
		return r, false
	}
	word := func() uint64 {
		value := binary.NativeEndian.Uint64(raw)
		raw = raw[8:]
		return value
	}
	half := func() int32 {
		value := binary.NativeEndian.Uint32(raw)
		raw = raw[4:]
		return int32(value)
	}
	r.Waited, r.Queued = word(), word()
	for i := range r.Sums {
		r.Sums[i] = word()
	}
	r.TID, r.PID = half(), half()
	r.State, r.CPU = uint32(half()), half()
	r.Waker, r.WakerPID = half(), half()
	return r, r.State < uint32(waits.States)
}
