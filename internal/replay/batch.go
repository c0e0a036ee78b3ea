package replay

import (
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Event is a sample, or another record that was asked for. All that it refers to, apart
// from its Task and its Record, is valid only as long as its batch.
type Event struct {
	// Task is the sampled thread, as it was then. For another record it is the thread
	// that the record is about, after the record was applied.
	Task   *machine.Task
	Time   uint64
	Weight uint64
	Labels label.Set
	Index  int32 // of its kind among the recording's events
	PID    int32 // as the sample has it: -1 for a thread that has left its process, whose Task still names that
	CPU    int32 // -1 if it is unknown
	Unit   unit.Unit
	Mode   record.Mode
	Wait   bool // the thread was off the CPU for the Weight nanoseconds before Time

	Ending  unwind.Ending // why the user part of Callchain ends, if that is known already
	Unwound bool          // that part comes from a stack dump

	IP        uint64
	Callchain []uint64 // innermost first, with context markers: see [record.Chain]

	// The stage that locates addresses sets these, which index [Batch.Locations].
	// Frames is the stack, the sampled address first, and is never empty. Chain is
	// Callchain as it was recorded, which may lack that address or start at a later one.
	Frames, Chain []stack.LocationID

	// Fields is the whole sample, if it has more than the fields above. If not, it is
	// empty. It is never nil, and must not be changed.
	Fields *record.Sample

	// Other is nil for a sample.
	Other *Other
}

// Other is a record that is no sample.
type Other struct {
	Record record.Record // nil for one that a tool wrote, other than the end of a round
	Raw    record.Raw    // with [Options.Whole]; valid only as long as its batch
}

// Batch is a run of events in time order.
type Batch struct {
	Events []Event

	// These are the recording as the reader knew it after the last of the events.
	Attrs     []record.Attr
	Recording Recording
	Kernel    machine.Space
	Languages bool // call chains may have the frames of languages

	// Locations is by [stack.LocationID]. Batches with the same Numbering agree on the ids.
	Locations []stack.Location
	Numbering *stack.Locations

	Dropped   int          // the samples that filters have removed
	Gone      machine.Gone // what was forgotten after the last of the events
	EndsRound bool         // with [Options.Rounds], a round ends after the last of the events
	Last      bool         // no batch follows, so a stage must give up what it holds back

	err error // what ended the reading after it

	// The storage that the events refer to, which the next use of the batch reuses.
	words     []uint64
	bytes     []byte
	frames    []stack.LocationID
	samples   []*record.Sample
	used      int        // of samples
	lent      []*shelved // long samples from the reader's shelf
	lentBytes int
}

// Recording is what a source says of itself. It is empty for one that is no [Describer].
type Recording struct {
	Events []perfdata.Event
	Header perfdata.Header
}

// A batch is large enough that passing it on costs little, and small enough to stay in a CPU's cache.
const (
	batchEvents    = 512
	batchBytes     = 256 << 10
	batchDumpBytes = 64 << 10 // Two rounds of dumps are in the cache already, waiting for their turn.
)

func (b *Batch) full() bool {
	return len(b.Events) >= batchEvents || len(b.bytes)+8*len(b.words) >= batchBytes || b.lentBytes >= batchDumpBytes
}

func (b *Batch) reset() {
	clear(b.Events) // A spare batch must not keep address spaces alive.
	*b = Batch{
		Events: b.Events[:0], words: b.words[:0], bytes: b.bytes[:0], frames: b.frames[:0],
		samples: b.samples, lent: b.lent,
	}
}

// KeepChain returns a copy of a call chain, which is valid as long as the batch.
func (b *Batch) KeepChain(chain []uint64) []uint64 { return keep(&b.words, chain) }

// KeepFrames returns a copy of frames, which is valid as long as the batch.
func (b *Batch) KeepFrames(frames []stack.LocationID) []stack.LocationID {
	return keep(&b.frames, frames)
}

// keep copies items to the end of a store. If that is full it starts a larger one,
// and leaves the old one to the events that refer to it.
func keep[T any](store *[]T, items []T) []T {
	if len(items) > cap(*store)-len(*store) {
		*store = make([]T, len(*store), 2*(len(*store)+len(items))+4096)
	}
	start := len(*store)
	*store = append(*store, items...)
	return (*store)[start:len(*store):len(*store)]
}

// spareSample returns storage for the next sample. It is the batch's once used is raised.
func (b *Batch) spareSample() *record.Sample {
	if b.used == len(b.samples) {
		b.samples = append(b.samples, new(record.Sample))
	}
	return b.samples[b.used]
}

// AnyHas reports whether the samples of some event have a field.
func AnyHas(attrs []record.Attr, field record.SampleType) bool {
	for i := range attrs {
		if attrs[i].SampleType&field != 0 {
			return true
		}
	}
	return false
}
