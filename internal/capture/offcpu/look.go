package offcpu

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// LookInterval is how often an ordinary user's tracer looks for threads that have blocked.
const LookInterval = 4 * time.Millisecond

// A pass that has made so many looks ends after so long. The other threads get their turn in a later one.
const (
	leastLooks = 4
	lookBudget = LookInterval / 4
)

type threadID struct{ pid, tid int32 }

func (id threadID) stamp(time uint64) record.Stamp {
	return record.Stamp{PID: id.pid, TID: id.tid, Time: time}
}

func (id threadID) read(name string) ([]byte, error) {
	return os.ReadFile("/proc/" + strconv.Itoa(int(id.pid)) + "/task/" + strconv.Itoa(int(id.tid)) + "/" + name)
}

// A looker reads the stacks of blocked threads, which neither stops nor wakes them.
type looker struct {
	latest  map[threadID]record.Switch // each thread's last switch, until that has been dealt with
	stack   []byte
	cgroups cgroupFinder
	stale   bool // records were lost since all threads were looked at
	refused bool
}

// follow takes in a record. Those of different CPUs come in any order.
func (l *looker) follow(layout *record.Layout, raw record.Raw) {
	rec, _ := layout.Decode(raw) // The engine reports damage.
	s, ok := rec.(*record.Switch)
	if !ok || s.TID <= 0 {
		return
	}
	if l.latest == nil {
		l.latest = map[threadID]record.Switch{}
	}
	if id := (threadID{s.PID, s.TID}); s.Time >= l.latest[id].Time {
		l.latest[id] = *s
	}
}

// Look takes the stack of each thread that has blocked since the last call.
func (t *Tracer) Look() error {
	if !t.enabled {
		return nil
	}
	if err := t.drain(); err != nil {
		return err
	}
	began := time.Now()
	oldEnough := t.now() - uint64(max(t.Threshold-2*LookInterval, LookInterval/4))
	looks := 0
	for id, s := range t.looker.latest {
		blocked := s.Out && !s.Preempted
		if blocked && (s.Time > oldEnough || looks >= leastLooks && time.Since(began) > lookBudget) {
			continue
		}
		delete(t.looker.latest, id)
		if !blocked {
			continue
		}
		looks++
		if err := t.noteLook(id); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracer) lookAtAll(threads []threadID) error {
	defer func() { t.lookedAt = time.Now() }()
	for _, id := range threads {
		if err := t.keepUp(); err != nil {
			return err
		}
		if err := t.noteLook(id); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracer) noteLook(id threadID) error {
	if s, blocked := t.look(id); blocked {
		return t.note(noteLook, s)
	}
	return nil
}

// look returns a thread's state and as much of its stack as may be read. The result is true
// only if the thread did not run from its Addr to its Time, which the records of switches tell.
func (t *Tracer) look(id threadID) (s record.Sample, blocked bool) {
	s.Addr = t.now()
	state, cpu := stateOf(id)
	if state == waits.Unknown {
		return s, false
	}
	if t.Stacks.Flags&record.FlagExcludeCallchainUser == 0 {
		t.readUserStack(id, &s)
	}
	var kernel []byte
	if t.method != byLooking && t.Stacks.Flags&record.FlagExcludeCallchainKernel == 0 {
		kernel, _ = id.read("stack") // It takes CAP_SYS_ADMIN, and the user part does without it.
	}
	s.Stamp = id.stamp(t.now())
	if t.Stacks.SampleType&record.SampleCgroup != 0 {
		s.Cgroup = t.looker.cgroups.of(id)
	}
	s.CPU = cpu
	s.Weight = uint64(state)
	s.Callchain = t.symbols().chain(kernel)
	return s, true
}

// stateOf returns why a thread is blocked, or Unknown if it is not, and where it last ran.
func stateOf(id threadID) (state waits.State, cpu int32) {
	const processorField = 36 // counted from the state
	stat, _ := id.read("stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= processorField {
		return waits.Unknown, 0
	}
	processor, _ := strconv.ParseInt(string(fields[processorField]), 10, 32)
	switch fields[0][0] {
	case 'R', 'Z', 'X':
		return waits.Unknown, 0
	case 'D':
		return waits.Uninterruptible, int32(processor)
	}
	return waits.Sleeping, int32(processor)
}

// lookedRegisters returns the stack pointer and the program counter, as a mask of perf's numbers.
func lookedRegisters() uint64 {
	if runtime.GOARCH == "arm64" {
		return 1<<31 | 1<<32
	}
	return 1<<7 | 1<<8
}

func (t *Tracer) readUserStack(id threadID, s *record.Sample) {
	const abi64 = 2
	text, err := id.read("syscall") // It ends in the stack pointer and the program counter.
	if errors.Is(err, fs.ErrPermission) && !t.looker.refused {
		t.looker.refused = true
		t.notice("may not look at the stack of thread %d, so some waits will have none.\n"+
			"To allow it: let sideband start the program, or give sideband cap_sys_ptrace", id.tid)
	}
	words := strings.Fields(string(text))
	if len(words) < 3 {
		return
	}
	sp, _ := strconv.ParseUint(words[len(words)-2], 0, 64)
	pc, _ := strconv.ParseUint(words[len(words)-1], 0, 64)
	if pc == 0 { // a kernel thread
		return
	}
	if t.Inspector != nil {
		t.Inspector.Look(id.pid, id.tid, sp)
	}
	if t.looker.stack == nil {
		t.looker.stack = make([]byte, min(t.Dump.SampleStackUser, maxLookedStack))
	}
	stack := t.looker.stack
	local := []unix.Iovec{{Base: &stack[0]}}
	local[0].SetLen(len(stack))
	// The read stops at the end of the stack, and gives what came before.
	n, _ := unix.ProcessVMReadv(int(id.tid), local, []unix.RemoteIovec{{Base: uintptr(sp), Len: len(stack)}}, 0)
	s.UserRegs = record.Registers{ABI: abi64, Values: []uint64{sp, pc}}
	s.UserStack, s.UserStackSize = stack[:max(n, 0)], uint64(len(stack))
}

// maxLookedStack leaves room in a record for the other fields.
const maxLookedStack = 60 << 10

// threads lists the target's threads as they are now.
func (t *Tracer) threads() (ids []threadID, err error) {
	var tids []int
	switch target := t.Target; {
	case target.Threads.Len() > 0:
		tids = t.ownThreads()
	case target.Cgroup != "":
		tids = cgroupThreads(target.Cgroup)
	default:
		return t.allThreads()
	}
	for _, tid := range tids {
		if err := t.keepUp(); err != nil {
			return nil, err
		}
		if pid, ok := processOf(tid); ok {
			ids = append(ids, threadID{pid, int32(tid)})
		}
	}
	return ids, nil
}

// allThreads lists the threads of the machine.
func (t *Tracer) allThreads() (ids []threadID, err error) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if err := t.keepUp(); err != nil {
			return nil, err
		}
		pid, _ := strconv.Atoi(filepath.Base(dir))
		threads, _ := perf.ProcessThreads(pid) // A process that has gone has none.
		for _, tid := range threads.Slice() {
			ids = append(ids, threadID{int32(pid), int32(tid)})
		}
	}
	return ids, nil
}

// ownThreads returns those of a target of tasks, with those that have inherited its events.
func (t *Tracer) ownThreads() []int {
	threads := t.Target.Threads
	if t.Open.NoInherit {
		return threads.Slice()
	}
	processes := threads.Processes()
	if t.Held {
		processes = withDescendants(threads.Slice())
	}
	for _, pid := range processes {
		if now, err := perf.ProcessThreads(pid); err == nil {
			threads = threads.Union(now)
		}
	}
	return threads.Slice()
}

func withDescendants(pids []int) []int {
	for i := 0; i < len(pids); i++ {
		paths, _ := filepath.Glob("/proc/" + strconv.Itoa(pids[i]) + "/task/*/children")
		for _, path := range paths {
			pids = appendIDs(pids, path)
		}
	}
	return pids
}

func cgroupThreads(name string) (tids []int) {
	root, err := perf.CgroupPath(name)
	if err != nil {
		return nil // The events could not have been opened.
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "cgroup.threads" || entry.Name() == "tasks") {
			tids = appendIDs(tids, path)
		}
		return nil // A cgroup that has gone has no threads.
	})
	return tids
}

// appendIDs appends the numbers in a file, which is empty if it has gone.
func appendIDs(ids []int, path string) []int {
	text, _ := os.ReadFile(path)
	for word := range strings.FieldsSeq(string(text)) {
		if id, err := strconv.Atoi(word); err == nil && id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

func processOf(tid int) (int32, bool) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	line, _, _ := strings.Cut(rest, "\n")
	pid, err := strconv.ParseInt(strings.TrimSpace(line), 10, 32)
	return int32(pid), err == nil
}
