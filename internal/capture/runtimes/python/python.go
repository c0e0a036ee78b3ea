// Package python puts the frames of CPython into call chains.
//
// A BPF program reads a thread's frames at the moment of each sample, since they lie on the heap
// and no stack dump has them. A stage then finds each sample's reading, and merges it with the
// native frames. The frames of a thread that stays blocked are read from outside.
package python

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Setup says which stacks are to get Python's frames.
type Setup struct {
	Host *runtimes.Host
	// Events are those whose samples are read. No tracepoint or probe can be among them.
	Events []*perf.Event
	// Chance decides what is prepared before the first Python is seen.
	Chance Chance
	// OnCPUs says that the events are of whole CPUs, so that a program which is attached late reaches every task.
	OnCPUs bool
	// Stamped has the clock of the samples.
	Stamped record.Attr
	// Waits is nil unless BPF programs can follow them.
	Waits Waits
	// Source tells how the samples of the event with an index come about.
	Source func(event int) Source
}

// Source is how an event's samples come about.
type Source uint8

// The sources.
const (
	Unread  Source = iota // nothing reads their frames
	Sampled               // it is one of [Setup.Events]
	Waited
)

// Waits runs a BPF program in a thread, whenever it takes the stack of one of its waits.
type Waits interface {
	ProgramType() ebpf.ProgramType
	Run(*ebpf.Program) (io.Closer, error)
}

// Reader is the [runtimes.Reader] of CPython.
type Reader struct {
	Setup
	active atomic.Bool // an interpreter has been mapped

	attaching sync.Once
	attachErr error
	gate      atomic.Pointer[gate] // nil until it is attached
	drops     drops

	loading sync.Once
	loadErr error
	kernel  atomic.Pointer[programs] // nil until they are loaded, and if they cannot be

	looked  map[int32]reading // by thread, between Look and Keep
	threads threadList        // of the process that Look saw last

	mu           sync.Mutex // guards what follows
	interpreters map[mapped.Key]*interpreter
	processes    map[int32]*followed
	readings     readings
	codes        codes
}

// followed is a process that runs an interpreter.
type followed struct {
	process
	mapped  uint64    // when it mapped that, by the recording's clock
	known   bool      // to the programs
	retried time.Time // when a sample last lacked its reading
}

// New returns a reader. Where a Python is unlikely, it does nothing until a process maps one.
func New(setup Setup) *Reader {
	r := &Reader{
		Setup: setup, readings: readings{}, looked: map[int32]reading{},
		interpreters: map[mapped.Key]*interpreter{}, processes: map[int32]*followed{},
	}
	switch setup.Chance {
	case Likely:
		r.load()
	case Possible:
		r.attach()
	case Unlikely:
	}
	return r
}

func (r *Reader) attach() {
	r.attaching.Do(func() {
		var g *gate
		g, r.attachErr = attachGate(r.Events)
		r.gate.Store(g)
	})
}

func (r *Reader) load() {
	r.loading.Do(func() {
		r.attach()
		if r.attachErr != nil {
			r.loadErr = r.attachErr
			return
		}
		var p *programs
		p, r.loadErr = loadPrograms(&r.Setup, r.gate.Load())
		r.kernel.Store(p)
	})
}

// Note implements [runtimes.Reader].
func (r *Reader) Note(rec record.Record) {
	switch rec := rec.(type) {
	case *record.Mmap:
		if !rec.Data && mayBeInterpreter(rec.Path) {
			r.noteMapping(rec)
		}
		if r.active.Load() { // The program's own mapping comes before its exec is done.
			r.announce(rec.PID, rec.TID)
		}
	case *record.Fork:
		r.mu.Lock()
		defer r.mu.Unlock()
		if parent := r.processes[rec.ParentPID]; parent != nil && r.processes[rec.PID] == nil {
			r.processes[rec.PID] = new(*parent)
		}
	}
}

func (r *Reader) noteMapping(m *record.Mmap) {
	in := r.interpreter(mapped.MappingOf(m))
	if in == nil {
		return
	}
	r.load()
	if r.loadErr != nil && !errors.Is(r.loadErr, ErrNoPrivilege) {
		r.Host.Notice("cannot read Python's frames: %v. Stacks have the interpreter's native frames.", r.loadErr)
	}
	r.active.Store(true)
	r.place(m.PID, in, m.Addr, m.FileOffset, m.Time)
}

// maxInterpreters bounds the files that are remembered.
const maxInterpreters = 1024

// interpreter returns nil if a file is no Python that can be read.
func (r *Reader) interpreter(m mapped.Mapping) *interpreter {
	r.mu.Lock()
	in, known := r.interpreters[m.Key]
	r.mu.Unlock()
	if known {
		return in
	}
	file, err := r.Host.Files.Open(m)
	if err != nil {
		return nil // Its stacks cannot be unwound either, and say so.
	}
	in, err = readInterpreter(file)
	if err != nil && !errors.Is(err, errNoInterpreter) {
		r.Host.Notice("cannot read the Python frames of %s: %v. Its stacks have native frames.", m.Path, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.interpreters) >= maxInterpreters {
		clear(r.interpreters)
	}
	r.interpreters[m.Key] = in
	return in
}

// place notes where a process has mapped an offset in its interpreter's code.
func (r *Reader) place(pid int32, in *interpreter, start, offset, time uint64) {
	addr, ok := in.address(offset)
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.processes[pid]; ok && (old == nil || old.mapped <= time) {
		moved := start - addr
		r.processes[pid] = &followed{process: process{in.runtime + moved, in.codeType + moved, in.layout}, mapped: time}
	}
}

// announce tells the programs of a process, if that is still to do and can be done by now.
func (r *Reader) announce(pid, tid int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, kernel := r.processes[pid], r.kernel.Load()
	if p == nil || p.known || kernel == nil {
		return
	}
	if m, ok := imageOf(pid, tid); ok {
		p.known = kernel.follow(m, p.process) == nil // Its stacks say if they lack frames.
	}
}

// Round takes in what the programs have sent. Call it in each of the recorder's rounds.
func (r *Reader) Round() error {
	kernel := r.kernel.Load()
	if kernel == nil {
		return nil
	}
	var s record.Sample
	for _, ring := range kernel.output.Rings() {
		for raw, err := range ring.Records() {
			if err != nil {
				return err
			}
			if raw.Type == record.TypeLost {
				r.Host.Notice("some of Python's frames did not fit their ring. To lose none, sample less often (-F)")
			} else if raw.Type == record.TypeSample && kernel.layout.Sample(raw, &s) == nil {
				r.take(&s)
			}
		}
	}
	return nil
}

func (r *Reader) take(s *record.Sample) {
	if len(s.Raw) >= 2 && binary.LittleEndian.Uint16(s.Raw) == descriptionKind {
		r.takeDescription(s)
	} else if read, ok := parseReading(s.Raw); ok {
		read.time = s.Time
		r.mu.Lock()
		defer r.mu.Unlock()
		r.readings.add(s.TID, read)
	}
}

func (r *Reader) takeDescription(s *record.Sample) {
	head, d, ok := parseDescription(s.Raw)
	if !ok {
		return
	}
	// The program copies no large table, and nothing from a page that is hidden or not in memory.
	if d.name == "" || d.file == "" || len(d.lines) == 0 {
		r.withMemory(s.PID, s.TID, func(p *process, memory io.ReaderAt) {
			again := p.describe(memory, head.Code)
			if again.lines != nil && (d.firstLine == 0 || again.firstLine == d.firstLine) && (d.name == "" || again.name == d.name) {
				d = again
			}
		})
	}
	r.addCode(head.Key, &d)
}

func (r *Reader) addCode(key codeKey, d *description) {
	if d.name == "" {
		return
	}
	c := &code{lines: d.lineTable()}
	if !d.isShim() {
		c.function = r.Host.Function(d.function())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if kernel := r.kernel.Load(); r.codes.add(key, c) && kernel != nil {
		_ = kernel.describeAgain() // Stacks say if they lack names.
	}
}

// withMemory calls read if a process is a Python whose memory may be read.
func (r *Reader) withMemory(pid, tid int32, read func(*process, io.ReaderAt)) {
	r.mu.Lock()
	p := r.processes[pid]
	r.mu.Unlock()
	if p == nil {
		return
	}
	if memory, err := runtimes.OpenMemory(tid); err == nil {
		defer memory.Close()
		read(&p.process, memory)
	}
}

// Look reads the frames of a blocked thread with a stack pointer.
func (r *Reader) Look(pid, tid int32, sp uint64) {
	r.withMemory(pid, tid, func(p *process, memory io.ReaderAt) {
		if err := r.threads.update(pid, p, memory); err != nil {
			r.looked[tid] = reading{cause: forWait, status: broken}
			return
		}
		w := p.walkBlocked(memory, &r.threads, sp, pid == tid)
		for i, f := range w.reading.frames {
			r.mu.Lock()
			known := r.codes.recent[f.key] != nil
			r.mu.Unlock()
			if !known {
				r.addCode(f.key, new(p.describe(memory, w.objects[i])))
			}
		}
		r.looked[tid] = w.reading
	})
}

// Keep gives the latest look at a thread to the sample with a time. It never runs beside Look.
func (r *Reader) Keep(tid int32, time uint64) {
	read, ok := r.looked[tid]
	if !ok {
		return
	}
	delete(r.looked, tid)
	read.time = time
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readings.add(tid, read)
}

// Forget implements [runtimes.Reader].
func (r *Reader) Forget(gone machine.Gone) {
	if !r.active.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readings.forget(gone.Time)
	for _, process := range gone.Processes {
		if p := r.processes[process.PID]; p != nil && p.mapped <= gone.Time {
			delete(r.processes, process.PID)
		}
	}
}

// Close implements [runtimes.Reader].
func (r *Reader) Close() (err error) {
	if g := r.gate.Swap(nil); g != nil {
		err = g.close()
	}
	if kernel := r.kernel.Swap(nil); kernel != nil {
		err = errors.Join(err, kernel.close())
	}
	return err
}
