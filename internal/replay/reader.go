package replay

import (
	"errors"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// A reader is the serial part of an engine: it keeps the machine up to date, and fills batches.
type reader struct {
	*Engine
	layout  *record.Layout
	shelf   shelf
	reaper  *machine.Reaper // nil unless the source is live
	send    func(*Batch) bool
	stopped bool

	batch    *Batch
	noFields record.Sample
	cgroup   cgroupLabel
}

// cgroupLabel is the label of the last sample's cgroup, which the next one mostly shares.
type cgroupLabel struct {
	path   string
	labels label.Set
}

func (e *Engine) read(yield func(*Batch) bool) {
	r := &reader{Engine: e, layout: e.source.Layout(), send: yield, batch: e.newBatch()}
	if e.options.Live != nil {
		r.reaper = machine.NewReaper(e.Machine, *e.options.Live)
	}
	for raw, err := range r.ordered() {
		if err == nil {
			err = r.add(raw)
		}
		if r.stopped {
			return
		}
		if err == nil {
			continue
		}
		if !errors.Is(err, record.ErrUnknownEvent) {
			r.batch.err = err
			break
		}
		e.Strays++
	}
	r.batch.Last = true
	r.flush()
}

func (r *reader) add(raw record.Raw) (err error) {
	switch {
	case raw.Type == record.TypeSample && r.options.RawSamples:
		err = r.addRawSample(raw)
	case raw.Type == record.TypeSample:
		err = r.addSample(raw)
	case raw.Type < record.TypeAttr:
		err = r.addKernelRecord(raw)
	case raw.Type == record.TypeFinishedRound:
		r.endRound(raw)
	case raw.Type == TypeBarrier:
		r.addOther(raw, nil)
		r.flush()
	default:
		r.addOther(raw, nil)
	}
	if r.batch.full() {
		r.flush()
	}
	return err
}

// flush takes the batch through the ordered stages, and passes it on.
func (r *reader) flush() {
	b := r.batch
	b.Attrs, b.Kernel = r.layout.Attrs(), r.Machine.Kernel
	b.Languages = r.Machine.Languages
	if d, ok := r.source.(Describer); ok {
		b.Recording = Recording{d.Events(), *d.Header()}
	}
	if r.reaper != nil {
		b.Gone = r.reaper.Take()
	}
	for _, stage := range r.options.Ordered {
		stage(b)
	}
	r.stopped = r.stopped || !r.send(b)
	r.batch = r.newBatch()
	r.shelf.reclaim(r.batch)
}

// plainFields are the fields of a sample that an event has places for, or that only identify it.
const plainFields = record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCPU | record.SamplePeriod |
	record.SampleCallchain | record.SampleID | record.SampleIdentifier | record.SampleStreamID

func (r *reader) addSample(raw record.Raw) error {
	b := r.batch
	if isTicket(&raw) {
		s := r.shelf.lend(&raw, b)
		r.addEvent(s).Fields = s
		return nil
	}
	s := b.spareSample()
	if b.words == nil {
		b.words = make([]uint64, 0, 1024)
	}
	room := b.words[len(b.words):]
	s.Callchain = room // Decoding it into place saves a copy.
	if err := r.layout.Sample(raw, s); err != nil {
		return err
	}
	if r.options.NoStacks && !r.Machine.Languages { // A language's innermost frame is in the chain.
		s.Callchain = nil
	}
	if n := len(s.Callchain); n <= cap(room) && (n == 0 || &s.Callchain[0] == &room[:1][0]) {
		b.words = b.words[:len(b.words)+n]
		s.Callchain = slices.Clip(s.Callchain)
	} else {
		s.Callchain = b.KeepChain(s.Callchain)
	}
	e := r.addEvent(s)
	if r.layout.Attrs()[s.Event].SampleType&^plainFields == 0 && !r.options.Whole {
		return nil
	}
	if r.options.NoStacks {
		s.UserStack = nil
	}
	keepBorrowed(&b.bytes, s)
	b.used++
	e.Fields = s
	return nil
}

func (r *reader) addRawSample(raw record.Raw) error {
	sample, err := r.layout.Decode(raw)
	if err != nil {
		return err
	}
	r.addOther(raw, sample)
	return r.addSample(raw)
}

// addEvent adds a sample's event, without its Fields.
func (r *reader) addEvent(s *record.Sample) *Event {
	if r.options.Loss != nil {
		r.options.Loss.Add(s)
	}
	if r.reaper != nil {
		r.reaper.Saw(s.Time)
	}

	e := r.batch.newEvent()
	e.Task = r.Machine.Task(s.PID, s.TID, s.Time)
	e.Index, e.Time, e.CPU = int32(s.Event), s.Time, s.CPU
	e.Weight, e.Unit = s.Period, unit.Of(&r.layout.Attrs()[s.Event])
	e.PID, e.Mode, e.IP = s.PID, s.Mode, s.IP
	e.Callchain, e.Ending = unwind.Unmark(s.Callchain)
	e.Fields = &r.noFields
	if r.options.Cgroups && s.Cgroup != 0 {
		e.Labels = r.cgroup.of(r.Machine.Cgroup(s.Cgroup))
	}
	return e
}

// newEvent adds an empty event. Filling it in place is faster than copying one.
func (b *Batch) newEvent() *Event {
	if b.Events == nil {
		b.Events = make([]Event, 0, batchEvents)
	}
	b.Events = append(b.Events, Event{})
	return &b.Events[len(b.Events)-1]
}

// keepBorrowed copies to a store what a sample borrows of its record.
func keepBorrowed(store *[]byte, s *record.Sample) {
	for _, borrowed := range [...]*[]byte{&s.Raw, &s.UserStack, &s.Aux} {
		if len(*borrowed) > 0 {
			*borrowed = keep(store, *borrowed)
		}
	}
}

func (c *cgroupLabel) of(path string) label.Set {
	if path == "" {
		return label.Set{}
	}
	if path != c.path {
		*c = cgroupLabel{path, label.Set{}.With(label.Cgroup, path)}
	}
	return c.labels
}

func (r *reader) addKernelRecord(raw record.Raw) error {
	rec, err := r.layout.Decode(raw)
	if err != nil {
		return err
	}
	if r.options.Loss != nil {
		r.options.Loss.Add(rec)
	}
	if r.reaper == nil {
		r.Machine.Apply(rec)
	} else {
		r.applyLive(rec)
	}
	r.addOther(raw, rec)
	return nil
}

func (r *reader) applyLive(rec record.Record) {
	if stamp := record.StampOf(rec); stamp != nil {
		r.reaper.Saw(stamp.Time)
	}
	r.reaper.Apply(rec)
	if r.reaper.Any() {
		r.flush() // A sink must hear of a process's end before another takes its id.
	}
}

func (r *reader) endRound(raw record.Raw) {
	r.addOther(raw, new(record.FinishedRound))
	if r.reaper != nil {
		r.reaper.EndRound()
	}
	if r.options.Rounds {
		r.batch.EndsRound = true
		r.flush()
	}
}

// addOther makes an event of a record that is no sample, if such are wanted.
func (r *reader) addOther(raw record.Raw, rec record.Record) {
	if r.options.Records == nil || !r.options.Records(raw.Type) {
		return
	}
	e := r.batch.newEvent()
	e.Other, e.Fields = &Other{Record: rec}, &r.noFields
	e.CPU = -1
	if r.options.Whole {
		e.Other.Raw = raw
		e.Other.Raw.Body = keep(&r.batch.bytes, raw.Body)
	}
	if stamp := record.StampOf(rec); stamp != nil {
		e.Index, e.Time, e.CPU = int32(stamp.Event), stamp.Time, stamp.CPU
		e.Task = r.Machine.Peek(Subject(rec))
	}
}

// Subject returns the thread that a record is about, which need not be the one that wrote it.
// The ids are -1 if it names none.
func Subject(r record.Record) (pid, tid int32) {
	switch r := r.(type) {
	case *record.Comm:
		return r.PID, r.TID
	case *record.Fork:
		return r.PID, r.TID
	case *record.Exit:
		return r.PID, r.TID
	case *record.Mmap:
		return r.PID, r.TID
	case *record.Namespaces:
		return r.PID, r.TID
	}
	if stamp := record.StampOf(r); stamp != nil {
		return stamp.PID, stamp.TID
	}
	return -1, -1
}
