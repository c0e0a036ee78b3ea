package python

import (
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// Stage implements [runtimes.Reader].
func (r *Reader) Stage() stage.Runtime { return &merger{reader: r} }

// A merger is the reader's part on one core.
type merger struct {
	reader  *Reader
	objects map[*machine.Object]*interpreter // nil for other files
	// inKernel counts each process's samples in the kernel.
	inKernel map[int32]uint

	// These are of the sample at hand.
	natives []native
	loops   []int            // the indexes of the natives that are calls of the evaluation loop
	mapping *machine.Mapping // that of the interpreter's code
	frames  []language.Frame
	calls   []call
	chain   []uint64
}

// A native is a frame of the unwound stack.
type native struct {
	at          int // its place in the chain
	interpreter bool
}

// A call is one call of the evaluation loop from C, with the Python frames that it runs.
type call struct {
	end    int    // in the merger's frames, where the next call's begin
	entry  uint32 // as in frame
	native int    // the index of its native frame
}

func (*merger) Walker(*replay.Event) unwind.Walker { return nil }

func (m *merger) Merge(e *replay.Event, s *stage.Stack) {
	m.noteKernelTime(e)
	if !m.reader.active.Load() {
		return
	}
	m.findNatives(e.Task, s.Chain)
	read, found := m.name(e)
	if !found {
		m.missed(e, s)
		return
	}
	inInterpreter := slices.ContainsFunc(m.natives, func(n native) bool { return n.interpreter })
	if !inInterpreter && (s.Ending == unwind.Whole || read.doubtful || len(m.frames) == 0) {
		return // The thread is a library's own, or its process has gone on to run another program.
	}
	pastDump := len(m.frames) > 0 && (s.Ending == unwind.DumpTooSmall || s.Ending == unwind.NoDump)
	switch {
	case s.Ending != unwind.Whole && s.Ending != unwind.Unclear && !pastDump:
	case read.status == deep:
		s.Ending = unwind.TooDeep
	// The innermost call of the loop may be yet to link its frame, or be done with it.
	case read.status == broken, len(m.loops) > len(m.calls)+1:
		s.Ending = unwind.RuntimeUnread
	case pastDump:
		s.Ending = unwind.LanguageWhole
	}
	if len(m.frames) > 0 && len(m.natives) > 0 {
		m.placeCalls(s)
		m.claimStartUp(e.Task, s.Chain)
		s.Chain = m.weave(s.Chain)
	}
}

// maxObjects bounds the cache of files, which keeps them alive.
const maxObjects = 4096

func (m *merger) interpreterOf(task *machine.Task, mapping *machine.Mapping) *interpreter {
	o := mapping.Object
	in, known := m.objects[o]
	if known {
		return in
	}
	if o.Kind == machine.File && mayBeInterpreter(o.Path) {
		key := mapped.KeyOf(o)
		in = m.reader.interpreter(mapped.Mapping{Key: key, PID: task.PID, TID: task.TID, Start: mapping.Start, End: mapping.End})
	}
	if m.objects == nil || len(m.objects) >= maxObjects {
		m.objects = map[*machine.Object]*interpreter{}
	}
	m.objects[o] = in
	return in
}

func (m *merger) findNatives(task *machine.Task, chain []uint64) {
	m.natives, m.loops = m.natives[:0], m.loops[:0]
	var mapping *machine.Mapping
	var in *interpreter
	for at := unwind.UserPart(chain); at < len(chain); at++ {
		addr := chain[at]
		if addr >= record.ContextFirst || language.Is(addr) {
			continue
		}
		if mapping == nil || addr < mapping.Start || addr >= mapping.End {
			mapping, in = task.User.Mapping(addr), nil
			if mapping != nil {
				in = m.interpreterOf(task, mapping)
			}
		}
		if in != nil && in.evaluates(addr-mapping.Start+mapping.Position) {
			m.loops = append(m.loops, len(m.natives))
			m.mapping = mapping
		}
		m.natives = append(m.natives, native{at, in != nil})
	}
}

// name finds a sample's reading, and makes the frames and the calls of it.
func (m *merger) name(e *replay.Event) (read reading, found bool) {
	r := m.reader
	cause, ip := forSample, e.IP
	switch r.Source(int(e.Index)) {
	case Unread:
		return read, false
	case Waited:
		cause, ip = forWait, 0
	case Sampled:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	read, found = r.readings.find(e.Fields.TID, e.Time, ip, cause)
	m.frames, m.calls = m.frames[:0], m.calls[:0]
	for i, f := range read.frames {
		if c := r.codes.get(f.key); c == nil {
			read.status = broken
		} else if c.function != 0 {
			m.frames = append(m.frames, c.function.At(c.lines.at(f.offset), language.Interpreted))
		}
		if f.entry != 0 || i == len(read.frames)-1 {
			m.calls = append(m.calls, call{end: len(m.frames), entry: f.entry})
		}
	}
	return read, found
}

// retryInterval is how long a process that has samples without readings is left alone.
const retryInterval = 200 * time.Millisecond

// missed deals with a sample that has no reading. Without BPF none has, and the user has been told.
func (m *merger) missed(e *replay.Event, s *stage.Stack) {
	r := m.reader
	if len(m.loops) == 0 || r.kernel.Load() == nil {
		return
	}
	if s.Ending == unwind.Whole || s.Ending == unwind.Unclear {
		s.Ending = unwind.RuntimeUnread
	}
	if r.Source(int(e.Index)) == Unread {
		r.Host.Notice("the samples of tracepoints and probes have no Python frames.")
		return
	}
	if r.Chance == Unlikely && !r.OnCPUs {
		r.Host.Notice("the target has started a Python unexpectedly, so some stacks lack Python's frames.\n" +
			"To have them all: put env before the command, or attach to the Python with -p")
	}
	// The process that mapped the interpreter may have been gone by the time that its record came.
	task := e.Task
	r.mu.Lock()
	p := r.processes[task.PID]
	due := p == nil || time.Since(p.retried) > retryInterval
	r.mu.Unlock()
	if !due {
		return
	}
	r.place(task.PID, m.interpreterOf(task, m.mapping), m.mapping.Start, m.mapping.Position, e.Time)
	r.announce(task.PID, task.TID)
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.processes[task.PID]; p != nil {
		p.retried = time.Now()
	}
}

// placeCalls finds each call's native frame: the one that holds its address, or else the
// next that is in the evaluation loop. Those that a cut stack lacks go at its end.
func (m *merger) placeCalls(s *stage.Stack) {
	loops := m.loops
	if s.Ending == unwind.Whole && len(loops) > len(m.calls) {
		loops = loops[len(loops)-len(m.calls):]
	}
	previous := -1
	for i := range m.calls {
		c := &m.calls[i]
		for len(loops) > 0 && loops[0] <= previous {
			loops = loops[1:]
		}
		switch holder, ok := frameHolding(s.Pointers, c.entry); {
		case ok && holder < len(m.natives):
			c.native = max(holder, previous)
		case len(loops) > 0:
			c.native = loops[0]
		case s.Ending == unwind.Whole && previous >= 0:
			c.native = previous
		default:
			c.native = len(m.natives) - 1
		}
		previous = c.native
	}
}

// claimStartUp counts the callers of the outermost Python frame as the interpreter's, if they only
// start a program or a thread. All stacks then begin alike, however far their dumps reached.
func (m *merger) claimStartUp(task *machine.Task, chain []uint64) {
	callers := m.natives[m.calls[len(m.calls)-1].native+1:]
	for _, n := range callers {
		if o, _ := task.User.Find(chain[n.at]); !n.interpreter && (o == nil || !onlyStarts(o.Name)) {
			return
		}
	}
	for i := range callers {
		callers[i].interpreter = true
	}
}

// onlyStarts reports whether a file is the C library, or the program of a shared interpreter.
func onlyStarts(name string) bool {
	prefixes := []string{"libc.so", "libc-", "libpthread", "ld-musl", "python"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// frameHolding returns the index of the native frame that has the address of an entry.
func frameHolding(pointers []uint64, entry uint32) (int, bool) {
	if entry <= 1 || len(pointers) == 0 {
		return 0, false
	}
	above := entry - uint32(pointers[0])
	if above > math.MaxInt32 {
		return 0, false
	}
	next := sort.Search(len(pointers), func(i int) bool { return pointers[i] > pointers[0]+uint64(above) })
	return next - 1, next < len(pointers)
}

// weave returns a chain with the frames of each call after its native frame. They hide the
// interpreter's frames to either side of them, as far as the next frame of other code.
func (m *merger) weave(chain []uint64) []uint64 {
	out := append(m.chain[:0], chain[:m.natives[0].at]...)
	run := len(out) // where the interpreter's latest frames begin
	afterPython := false
	endRun := func() {
		if afterPython && len(out) > run {
			out = append(out, uint64(language.Nothing.Hiding(len(out)-run)))
		}
		afterPython = false
	}
	calls, written := m.calls, 0
	for i, n := range m.natives {
		end := len(chain) // It takes along the markers and other languages' frames that follow it.
		if i+1 < len(m.natives) {
			end = m.natives[i+1].at
		}
		own := n.interpreter && end == n.at+1
		if !own {
			endRun()
		}
		out = append(out, chain[n.at:end]...)
		if !own {
			run = len(out)
		}
		for ; len(calls) > 0 && calls[0].native == i; calls = calls[1:] {
			for _, f := range m.frames[written:calls[0].end] {
				out = append(out, uint64(f.Hiding(len(out)-run)))
				run, afterPython = len(out), true
			}
			written = calls[0].end
		}
	}
	endRun()
	m.chain = out
	return out
}
