package rolling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/record"
)

// grace is how long something is remembered after its end. A task is still sampled
// after its exit record, and a program may be captured before its load is reported.
const grace = time.Second

// state holds the records that describe what exists at one moment. A reader that
// applies them in order knows all that one who saw the whole stream would.
type state struct {
	now    time.Time // when the records that are being applied were drained
	serial uint64
	size   int // things added since the last sweep, and those that it left

	processes map[int32]*process // the kernel's mappings are those of -1
	symbols   map[uint64]fact    // by address
	loads     map[uint32]fact    // by program
	cgroups   map[uint64]fact
}

// A fact is a record, and its place among the others.
type fact struct {
	serial uint64
	record record.Record
}

type process struct {
	threads  map[int32]*thread
	mappings map[[2]uint64]fact // by address and length
}

type thread struct {
	name       string
	namespaces []record.Namespace
	ended      time.Time
}

func newState() *state {
	return &state{processes: map[int32]*process{}, symbols: map[uint64]fact{}, loads: map[uint32]fact{}, cgroups: map[uint64]fact{}}
}

// describes reports whether records of a type change the state.
func describes(t record.Type) bool {
	switch t {
	case record.TypeMmap, record.TypeMmap2, record.TypeComm, record.TypeFork, record.TypeExit,
		record.TypeNamespaces, record.TypeKsymbol, record.TypeBPFEvent, record.TypeCgroup:
		return true
	}
	return false
}

func (s *state) fact(r record.Record) fact {
	s.serial++
	return fact{s.serial, r}
}

func (s *state) process(pid int32) *process {
	if s.processes[pid] == nil {
		s.processes[pid] = &process{threads: map[int32]*thread{}, mappings: map[[2]uint64]fact{}}
	}
	return s.processes[pid]
}

func (s *state) thread(pid, tid int32) *thread {
	p := s.process(pid)
	if p.threads[tid] == nil {
		p.threads[tid] = new(thread)
		s.size++
	}
	return p.threads[tid]
}

// apply takes in a record, which it keeps. Records must come in time order.
func (s *state) apply(r record.Record) {
	switch r := r.(type) {
	case *record.Mmap:
		r.Stamp = record.Stamp{}
		if r.PID != -1 {
			s.thread(r.PID, r.PID) // a process lasts as long as it has one
		}
		s.process(r.PID).mappings[[2]uint64{r.Addr, r.Len}] = s.fact(r)
	case *record.Comm:
		t := s.thread(r.PID, r.TID)
		if t.name = r.Name; r.Exec {
			t.ended = time.Time{} // a thread that execs takes the id of the leader, which has exited
			clear(s.process(r.PID).mappings)
		}
	case *record.Fork:
		s.fork(r)
	case *record.Exit:
		s.thread(r.PID, r.TID).ended = s.now
	case *record.Namespaces:
		s.thread(r.PID, r.TID).namespaces = r.Links
	case *record.Ksymbol:
		r.Stamp = record.Stamp{}
		setOrDelete(s.symbols, r.Addr, s.fact(r), r.Removed)
	case *record.BPFEvent:
		r.Stamp = record.Stamp{}
		setOrDelete(s.loads, r.ProgramID, s.fact(r), r.Kind != record.BPFLoad)
	case *record.Cgroup:
		r.Stamp = record.Stamp{}
		s.cgroups[r.CgroupID] = s.fact(r)
	}
}

func setOrDelete[K comparable](facts map[K]fact, key K, f fact, gone bool) {
	if facts[key] = f; gone {
		delete(facts, key)
	}
}

func (s *state) fork(r *record.Fork) {
	if r.Existing {
		s.thread(r.PID, r.TID)
		return
	}
	var child thread
	parent := s.processes[r.ParentPID]
	if parent != nil && parent.threads[r.ParentTID] != nil {
		child = *parent.threads[r.ParentTID]
		child.ended = time.Time{}
	}
	if r.PID == r.TID {
		delete(s.processes, r.PID) // whoever had the id before
		if parent != nil {
			s.process(r.PID).mappings = maps.Clone(parent.mappings)
		}
	}
	*s.thread(r.PID, r.TID) = child
}

func (s *state) expired(ended time.Time) bool { return !ended.IsZero() && s.now.Sub(ended) > grace }

// sweep forgets the tasks that ended a while ago. Not every end has a record: a task
// may leave the target, or the record be lost. So it asks which run at this time.
func (s *state) sweep(runs func(pid, tid int32) bool, at time.Time) {
	s.size = 0
	for pid, p := range s.processes {
		left := false
		for tid, t := range p.threads {
			if t.ended.IsZero() && pid > 0 && !runs(pid, tid) {
				t.ended = at
			}
			if !s.expired(t.ended) {
				left = true
			} else if tid != pid { // the leader names the process
				delete(p.threads, tid)
			}
		}
		if left || pid == -1 {
			s.size += len(p.threads)
		} else {
			delete(s.processes, pid)
		}
	}
}

func inOrder(facts []fact) []record.Record {
	slices.SortFunc(facts, func(a, b fact) int { return cmp.Compare(a.serial, b.serial) })
	records := make([]record.Record, len(facts))
	for i, f := range facts {
		records[i] = f.record
	}
	return records
}

// records describes the state, with no times.
func (s *state) records() []record.Record {
	var records []record.Record
	for _, pid := range slices.Sorted(maps.Keys(s.processes)) {
		records = s.processes[pid].describe(records, pid)
	}
	// A program's load follows its functions.
	facts := slices.AppendSeq(slices.Collect(maps.Values(s.symbols)), maps.Values(s.loads))
	return append(records, inOrder(slices.AppendSeq(facts, maps.Values(s.cgroups)))...)
}

func (p *process) describe(records []record.Record, pid int32) []record.Record {
	for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
		t := p.threads[tid]
		if t.name != "" {
			records = append(records, &record.Comm{PID: pid, TID: tid, Name: t.name})
		}
		if t.namespaces != nil {
			records = append(records, &record.Namespaces{PID: pid, TID: tid, Links: t.namespaces})
		}
	}
	for _, r := range inOrder(slices.Collect(maps.Values(p.mappings))) {
		if shared, ok := r.(*record.Mmap); ok {
			own := *shared // it may be an ancestor's
			if pid != -1 {
				own.PID, own.TID = pid, pid
			}
			records = append(records, &own)
		}
	}
	return records
}
