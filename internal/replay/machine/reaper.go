package machine

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Probes ask the running system what its records may not have told.
type Probes struct {
	Now          func() time.Time
	ThreadExists func(pid, tid int32) bool
	CgroupExists func(path string) bool // if nil, cgroups are kept
	// Waiting, if set, returns how many rounds the source has taken and not yet passed on.
	// It is for one that can hold more than a recorder's backlog does.
	Waiting func() int
}

// Gone is what a machine has forgotten.
type Gone struct {
	Processes []*Thread // whose last thread has ended, and with them their JITs
	Objects   []*Object // that nothing maps any more
	Time      uint64    // of the latest record by then
}

// Reaper bounds the machine of a recording that has no end. It is the one rule for forgetting:
//
//   - A thread goes two rounds and a second after its exit, or after a later sample.
//   - A thread or cgroup whose end had no record goes once a probe has found it missing,
//     and all the records that were then on their way have passed.
//   - A process goes with its last thread, and an object once nothing maps it.
type Reaper struct {
	machine *Machine
	probes  Probes

	round   int
	newest  uint64   // the time of the latest record
	exiting []ending // the oldest first
	gone    Gone

	sweptAt, changes int // the round of the last sweep, and the records since
	missing          missing
}

// An ending is a thread that waits to be forgotten.
type ending struct {
	thread *Thread
	active uint64 // the thread's, when it began to wait
	round  int
	since  time.Time
}

// missing is what a probe did not find.
type missing struct {
	threads []*Thread
	cgroups []uint64
	due     int // the round by which their last records have passed
}

const (
	grace       = time.Second
	graceRounds = 2
	// A sweep comes after this many rounds, or sooner after this many records.
	sweepRounds, sweepChanges = 300, 1 << 14
	// delayRounds is the most that a record takes through a recorder's backlog, and then through ordering.
	delayRounds = 256 + 4
)

// NewReaper returns a reaper of m, through which all records must then be applied.
func NewReaper(m *Machine, probes Probes) *Reaper { return &Reaper{machine: m, probes: probes} }

// Apply is [Machine.Apply], which also notes the threads that end.
func (r *Reaper) Apply(rec record.Record) {
	r.changes++
	switch rec := rec.(type) {
	case *record.Exit:
		t := r.machine.Thread(rec.PID, rec.TID)
		t.active = rec.Stamp.Time
		r.queue(t)
	case *record.Fork:
		if old := r.machine.threads[rec.TID]; old != nil && !rec.Existing {
			r.drop(old) // Its id is being reused.
		}
	case *record.Comm:
		// A thread that execs takes the id of its leader, which has exited.
		if t := r.machine.threads[rec.TID]; t != nil && rec.Exec {
			t.ending, t.exited = false, false
		}
	}
	r.machine.Apply(rec)
}

// Saw notes the time of a record of any kind.
func (r *Reaper) Saw(time uint64) { r.newest = max(r.newest, time) }

func (r *Reaper) queue(t *Thread) {
	t.ending = true
	r.exiting = append(r.exiting, ending{t, t.active, r.round, r.probes.Now()})
}

// EndRound forgets what is due.
func (r *Reaper) EndRound() {
	r.round++
	now := r.probes.Now()
	for len(r.exiting) > 0 && r.due(r.exiting[0], now) {
		e := r.exiting[0]
		r.exiting[0] = ending{}
		r.exiting = r.exiting[1:]
		switch {
		case !e.thread.ending:
		case e.thread.active != e.active && r.newest <= e.thread.active+uint64(grace):
			r.queue(e.thread)
		default:
			r.drop(e.thread)
		}
	}
	if r.round-r.sweptAt >= sweepRounds || r.changes >= sweepChanges {
		r.sweep()
	}
}

// due goes by the recording's clock, and by the real one for a target that has fallen silent.
func (r *Reaper) due(e ending, now time.Time) bool {
	return r.round-e.round >= graceRounds && (r.newest > e.active+uint64(grace) || now.Sub(e.since) > grace)
}

// Any reports whether Take has anything to return.
func (r *Reaper) Any() bool { return len(r.gone.Processes)+len(r.gone.Objects) > 0 }

// Take returns what was forgotten since the last call.
func (r *Reaper) Take() Gone {
	gone := r.gone
	gone.Time = r.newest
	r.gone = Gone{}
	return gone
}

// drop forgets a thread. A leader stays until the others have gone, for it names the process.
func (r *Reaper) drop(t *Thread) {
	m := r.machine
	t.ending = false
	if t.exited {
		return
	}
	t.exited = true
	m.recent = nil
	process := t.Process
	if t != process {
		process.others--
		m.unlist(t)
	}
	if !process.exited || process.others > 0 {
		return
	}
	if m.unlist(process) {
		r.dropObject(objectKey{path: perfMap(process.PID)})
	}
	r.gone.Processes = append(r.gone.Processes, process)
}

// unlist removes a thread, unless another has its id by now.
func (m *Machine) unlist(t *Thread) bool {
	if m.threads[t.TID] != t {
		return false
	}
	delete(m.threads, t.TID)
	return true
}

func (r *Reaper) dropObject(key objectKey) {
	if o := r.machine.objects[key]; o != nil {
		delete(r.machine.objects, key)
		r.gone.Objects = append(r.gone.Objects, o)
	}
}

// sweep finds what ended without a record, and the objects that are left over.
func (r *Reaper) sweep() {
	r.sweptAt, r.changes = r.round, 0
	if r.round >= r.missing.due {
		for _, t := range r.missing.threads {
			r.drop(t)
		}
		for _, id := range r.missing.cgroups {
			delete(r.machine.cgroups, id)
		}
		r.missing = r.probe()
	}
	mapped := r.machine.mapped()
	for key, o := range r.machine.objects {
		if !mapped[o] {
			r.dropObject(key)
		}
	}
	r.machine.loads.trim(mapped)
}

func (r *Reaper) probe() missing {
	found := missing{due: r.round + delayRounds}
	if r.probes.Waiting != nil {
		found.due += r.probes.Waiting()
	}
	for _, t := range r.machine.threads {
		if t.TID > 0 && !t.ending && !t.exited && !r.probes.ThreadExists(t.PID, t.TID) {
			found.threads = append(found.threads, t)
		}
	}
	for id, path := range r.machine.cgroups {
		if r.probes.CgroupExists != nil && !r.probes.CgroupExists(path) {
			found.cgroups = append(found.cgroups, id)
		}
	}
	return found
}

// mapped returns the objects of all address spaces, and the jitdumps that describe them.
func (m *Machine) mapped() map[*Object]bool {
	objects := map[*Object]bool{}
	seen := map[*node]bool{} // Forked spaces share most of their nodes.
	var walk func(*node)
	walk = func(n *node) {
		if n == nil || seen[n] {
			return
		}
		seen[n] = true
		objects[n.Object] = true
		objects[n.Object.Dump()] = true
		walk(n.below)
		walk(n.above)
	}
	walk(m.Kernel.root)
	for _, t := range m.threads {
		walk(t.Space.root)
		objects[m.objects[objectKey{path: perfMap(t.PID)}]] = true // It may have a jitdump, and no code yet.
	}
	return objects
}
