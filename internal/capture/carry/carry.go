// Package carry makes a recording carry the symbols that its samples hit. It stands
// between a recorder and a writer, and passes every record on at once. A copy of each
// round goes first to a holder, which opens the files that were mapped while their
// processes live, and then through the engine to a namer, which picks their symbols.
package carry

import (
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Writer takes a recording, as a [perfdata.Writer] does.
type Writer interface {
	Write(records []byte) (int, error)
	WriteRaw(record.Raw) error
	AddBPFProgram(record.BPFProgram) error
	AddBTF(record.BTF) error
	AddSymbols(perfdata.Symbols) error
	EndRound() error
	Flush() error
}

// maxUnmarked bounds the rounds that readers must buffer if naming has stalled.
const maxUnmarked = 64

// Sink is a recorder's sink for one recording. Until Close, nothing else may use its writer.
type Sink struct {
	queue  *queue
	namer  *namer
	done   chan struct{}
	closed bool

	mu       sync.Mutex // guards the writer and what follows
	writer   Writer
	err      error
	midRound bool // records have been written since the last round ended

	// Rounds count from 1.
	ended   int   // the last that has ended
	marked  int   // the last that the writer has marked
	named   int   // every sample up to the end of this one has had its symbols written
	unnamed []int // those that were queued after it
}

// New returns a sink for records of the layout, which come in this machine's byte order.
func New(writer Writer, layout *record.Layout) *Sink {
	return ReadKernel(layout.Attrs()).New(writer, layout)
}

// Kernel is the running kernel's symbols, which may still be being read.
type Kernel struct{ store *object.Store }

// ReadKernel starts to read the kernel's symbols, if some of the events sample it. That
// takes longer than a short command runs, so the sooner it starts the better.
func ReadKernel(attrs []record.Attr) *Kernel {
	k := &Kernel{object.NewRunningStore()}
	if slices.ContainsFunc(attrs, func(a record.Attr) bool { return a.Flags&record.FlagExcludeKernel == 0 }) {
		go k.store.ReadKallsyms()
	}
	return k
}

// New is [New] for a sink that takes over symbols which are being read already.
func (k *Kernel) New(writer Writer, layout *record.Layout) *Sink {
	s := &Sink{writer: writer, namer: newNamer(layout, k.store), done: make(chan struct{})}
	s.queue = newQueue(layout, &s.namer.holder)
	s.unnamed = []int{0} // The first round settles no sample.
	go s.name()
	return s
}

func (s *Sink) name() {
	defer close(s.done)
	probes := s.queue.probes(synth.Probes(""))
	engine := replay.New(s.queue, replay.Options{Live: &probes, Borrow: true, OneCore: true})
	for batch, err := range engine.Batches() {
		if err != nil {
			s.namer.gaps.stopped = err
			break
		}
		s.namer.visit(batch)
		if batch.EndsRound {
			s.add(s.namer.take(false), true)
		}
	}
	s.queue.discard()
	s.add(s.namer.finish(), false)
}

// add writes symbols. The end of a round has settled the samples of the one before it.
func (s *Sink) add(notes []perfdata.Symbols, endsRound bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range notes {
		s.fail(s.writer.AddSymbols(note))
	}
	if endsRound {
		s.named = s.unnamed[0]
		s.unnamed = s.unnamed[1:]
	}
	if s.mayMark() {
		s.mark()
	} else if len(notes) > 0 {
		s.fail(s.writer.Flush())
	}
}

// mayMark reports whether the end of the last round can be marked now.
//
// A marker lets readers use the samples up to the time of the marker before it. So it is
// written only once those are named, and even a reader of a pipe meets each symbol before
// it needs it.
func (s *Sink) mayMark() bool {
	return !s.midRound && s.ended > s.marked && s.named >= s.marked
}

func (s *Sink) mark() {
	s.marked = s.ended
	s.fail(s.writer.EndRound())
}

// fail keeps the first error.
func (s *Sink) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// Write takes whole records of a ring of samples.
func (s *Sink) Write(records []byte) (int, error) {
	s.mu.Lock()
	s.midRound = true
	n, err := s.writer.Write(records)
	s.mu.Unlock()
	s.queue.addSamples(records)
	return n, err
}

// WriteRaw takes one record.
func (s *Sink) WriteRaw(raw record.Raw) error {
	s.mu.Lock()
	s.midRound = true
	err := s.writer.WriteRaw(raw)
	s.mu.Unlock()
	s.queue.add(raw)
	return err
}

// Preview takes hold of what a record maps, although the record itself will come later.
func (s *Sink) Preview(m *record.Mmap) {
	if !s.closed {
		s.queue.preview(m)
	}
}

// ExpectPast says that the records to come were taken long ago, so a thread that is gone
// by now may still have samples among them.
func (s *Sink) ExpectPast() { s.queue.past.Store(true) }

// AddBPFProgram passes a program on.
func (s *Sink) AddBPFProgram(p record.BPFProgram) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.AddBPFProgram(p)
}

// AddBTF passes type information on.
func (s *Sink) AddBTF(b record.BTF) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.AddBTF(b)
}

// EndRound flushes a round, and queues it to be named.
func (s *Sink) EndRound() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended++
	s.midRound = false
	if s.queue.endRound() {
		s.unnamed = append(s.unnamed, s.ended)
	}
	if s.mayMark() || s.ended-s.marked > maxUnmarked {
		s.mark()
	} else {
		s.fail(s.writer.Flush())
	}
	return s.err
}

// Close writes the last symbols and lets go of every file. It leaves the writer open.
func (s *Sink) Close() error {
	if s == nil {
		return nil
	}
	if !s.closed {
		s.closed = true
		s.queue.close()
		<-s.done
	}
	return s.err
}

// Gaps says, after Close, which symbols the recording lacks and why.
func (s *Sink) Gaps() []string {
	if s == nil {
		return nil
	}
	return s.namer.gaps.describe(s.queue.skipped)
}
