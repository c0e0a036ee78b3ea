package offcpu

import (
	"io"
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Output takes the tracer's records, which a [Joiner] must get in time order.
type Output interface {
	io.Writer
	WriteRaw(record.Raw) error
}

// A noteKind says what a note is for. A note is a sample of an event that the kernel does not
// have, with which the tracer tells the joiner something in its place among the records.
// The kind is in its Transaction.
type noteKind uint64

const (
	noteStart   noteKind = iota
	noteTick             // time has passed
	noteEnd              // waits that go on end here
	notePresent          // the thread was there at the start
	noteLook             // the thread has been blocked since Addr at least, with this stack; Weight is the state
	noteGap              // the ring of this CPU may lack records from now until Addr
	noteReport           // Raw is a report that the BPF programs had not sent, with this stack
)

// noteID is the id of the event of notes. The kernel counts its own from 1.
const noteID = 1 << 62

// Describe adds to the layout of the rings the events that the recording will not have. The
// layout has the list's first event already, at index main.
func (t *Tracer) Describe(layout *record.Layout, main int) (*Joiner, error) {
	t.layout, t.first = layout, len(layout.Attrs())
	notes := t.spec(record.PMUSoftware, record.SoftwareDummy).Attr
	notes.SampleType |= record.SampleAddr | record.SampleCallchain | record.SampleRaw | record.SampleWeight |
		record.SampleTransaction | record.SampleRegsUser | record.SampleStackUser
	notes.SampleType |= t.Stacks.SampleType & record.SampleCgroup
	notes.SampleRegsUser, notes.SampleStackUser = lookedRegisters(), t.Dump.SampleStackUser
	notes.SampleMaxStack = t.Stacks.SampleMaxStack
	if err := layout.Add(notes, []uint64{noteID}); err != nil {
		return nil, err
	}
	for _, e := range t.list.Events()[1:] {
		if err := layout.Add(e.Spec().Attr, e.IDs()); err != nil {
			return nil, err
		}
	}
	return newJoiner(t, main), nil
}

// Start says where the records go, and how many bytes each of the list's rings holds.
func (t *Tracer) Start(out Output, ringBytes int) {
	const longestChain = 2 << 10
	t.out, t.size = out, ringBytes
	t.margin = min(int(t.Stacks.SampleStackUser)+longestChain, ringBytes/2)
	t.rings = make([]ringState, len(t.list.Rings()))
}

func (t *Tracer) note(kind noteKind, s record.Sample) error {
	s.Event, s.Transaction = t.first, uint64(kind)
	if t.Inspector != nil && len(s.UserRegs.Values) > 0 {
		t.Inspector.Keep(s.TID, s.Time)
	}
	raw, err := t.layout.Encode(&s, t.scratch)
	if err != nil {
		return err
	}
	t.scratch = raw.Body
	return t.out.WriteRaw(raw)
}

func (t *Tracer) mark(kind noteKind, time uint64) error {
	return t.note(kind, record.Sample{Stamp: record.Stamp{Time: time}})
}

// Enable starts the timing. For a command whose events wait for its exec, call it before that.
func (t *Tracer) Enable() error {
	t.enabled = true
	if !t.Open.OnExec {
		t.symbols() // Waiting for them later would leave the rings to fill.
		if err := t.list.Enable(); err != nil {
			return err
		}
	}
	start := t.now()
	if err := t.kernel.enable(); err != nil {
		return err
	}
	if err := t.mark(noteStart, start); err != nil || t.Open.OnExec {
		return err
	}
	threads, err := t.threads()
	if err != nil {
		return err
	}
	for _, id := range threads {
		if err := t.note(notePresent, record.Sample{Stamp: id.stamp(start)}); err != nil {
			return err
		}
	}
	return t.lookAtAll(threads)
}

// Round passes on all that the rings hold.
func (t *Tracer) Round() error {
	if !t.enabled {
		return nil
	}
	now := t.now()
	if err := t.drain(); err != nil {
		return err
	}
	return t.mark(noteTick, now)
}

// Finish stops the events, and ends the waits that are under way.
func (t *Tracer) Finish() error {
	if !t.enabled {
		return nil
	}
	t.enabled = false
	if t.kernel != nil {
		return t.finishBPF()
	}
	end := t.now()
	if err := t.list.Disable(); err != nil {
		return err
	}
	if err := t.drain(); err != nil {
		return err
	}
	return t.mark(noteEnd, end)
}

// ringState is what it takes to tell when a ring lost records.
type ringState struct {
	latest    uint64 // the time of its last record
	emptied   uint64 // when it was last drained
	announced uint64 // the records that it has said it lost
	gaps      []gap  // those found in this pass
}

type gap struct{ from, until uint64 }

// drain empties the rings. After a gap nothing says where a thread is, so it then looks at them all.
func (t *Tracer) drain() error {
	if err := t.drainRings(); err != nil {
		return err
	}
	if !t.looker.stale || !t.enabled || time.Since(t.lookedAt) <= time.Second {
		return nil
	}
	t.looker.stale = false
	threads, err := t.threads()
	if err != nil {
		return err
	}
	return t.lookAtAll(threads)
}

// keepUp empties the rings now and then during a pass over all threads, which can take longer than they last.
func (t *Tracer) keepUp() error {
	if time.Since(t.drainedAt) < LookInterval {
		return nil
	}
	return t.drainRings()
}

func (t *Tracer) drainRings() error {
	defer func() { t.drainedAt = time.Now() }()
	for i, ring := range t.list.Rings() {
		state := &t.rings[i]
		state.gaps = state.gaps[:0]
		w := ringWriter{Tracer: t, state: state}
		if _, err := ring.WriteTo(&w); err != nil {
			return err
		}
		state.emptied = t.now()
		// A ring announces a loss only with its next record, which may come much later.
		if w.filled != 0 {
			state.gaps = append(state.gaps, gap{w.filled, state.emptied})
		}
		if t.kernel != nil { // The programs keep the time of what they could not send.
			continue
		}
		for _, g := range state.gaps {
			t.looker.stale = true
			stamp := record.Stamp{Time: g.from, CPU: int32(ring.CPU())}
			if err := t.note(noteGap, record.Sample{Stamp: stamp, Addr: g.until}); err != nil {
				return err
			}
		}
	}
	return nil
}

// A ringWriter takes what one ring holds.
type ringWriter struct {
	*Tracer
	state  *ringState
	bytes  int
	filled uint64 // the time at which the ring became too full for a sample, or 0
}

func (w *ringWriter) Write(batch []byte) (int, error) {
	for raw, err := range record.Split(batch) {
		if err == nil {
			err = w.add(raw)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(batch), nil
}

func (w *ringWriter) add(raw record.Raw) error {
	at, _ := w.layout.Time(raw)
	if raw.Type == record.TypeLost {
		return w.addLoss(raw, at)
	}
	w.state.latest = max(w.state.latest, at)
	w.bytes += record.HeaderSize + len(raw.Body)
	if w.filled == 0 && w.bytes > w.size-w.margin {
		w.filled = w.state.latest
	}
	if w.method == byLooking {
		w.looker.follow(w.layout, raw)
	}
	return w.out.WriteRaw(raw)
}

func (w *ringWriter) addLoss(raw record.Raw, at uint64) error {
	rec, err := w.layout.Decode(raw)
	if lost, ok := rec.(*record.Lost); ok {
		w.state.announced += lost.Count
	}
	if w.bytes == 0 && w.state.emptied > w.state.latest { // There has been room since.
		at = min(at, w.state.emptied)
	}
	if w.filled == 0 {
		w.state.gaps = append(w.state.gaps, gap{w.state.latest, at})
	}
	return err
}
