package waits

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// perfSumTime is where the times begin that perf gives the sums at the end of its recordings.
const perfSumTime = 0xffffffff00000000

// maxLabels bounds the cache of labels, for a recording that never ends.
const maxLabels = 1 << 14

// Reading says what [Read] needs.
type Reading struct {
	Machine *machine.Machine
	Order   binary.ByteOrder
	// State and Waker ask for the labels of those names.
	State, Waker bool
}

// Read is an ordered stage that makes waits of the samples of offcpu-time, ours and perf's. A
// wait's weight is its length in nanoseconds, and its time is that of its end.
func Read(options Reading) replay.Stage {
	return (&reading{Reading: options}).process
}

type reading struct {
	Reading
	latest uint64 // the last time that was a real one
	labels map[labelKey]label.Set
}

type labelKey struct {
	earlier label.Set
	Details
	wakerName string
}

// Index returns the index of the event whose samples are waits, or -1.
func Index(events []perfdata.Event) int {
	return slices.IndexFunc(events, func(e perfdata.Event) bool {
		return e.Attr.Type == record.PMUSoftware && e.Attr.Config == record.SoftwareBPFOutput && IsEvent(e.Name)
	})
}

func (r *reading) process(b *replay.Batch) {
	index := Index(b.Recording.Events)
	if index < 0 || index >= len(b.Attrs) {
		return
	}
	fields := b.Attrs[index].SampleType
	for i := range b.Events {
		e := &b.Events[i]
		if e.Time < perfSumTime {
			r.latest = max(r.latest, e.Time)
		}
		if e.Other == nil && int(e.Index) == index {
			r.read(b, e, fields)
		}
	}
}

func (r *reading) read(b *replay.Batch, e *replay.Event, fields record.SampleType) {
	e.Unit, e.Wait = unit.Nanoseconds, true
	if e.Time >= perfSumTime {
		e.Time = r.latest
	}
	details := Details{State: Blocked} // perf keeps only the waits of threads that sleep.
	switch {
	case fields&record.SampleRaw != 0:
		r.readRaw(b, e)
	case fields&record.SampleTransaction != 0:
		details = unpack(e.Fields.Transaction)
		e.Time -= min(e.Fields.Weight, e.Time)
	}
	if r.State || r.Waker {
		e.Labels = r.label(e.Labels, details)
	}
}

// readRaw takes a wait from the raw data, where perf has put it since 6.16.
func (r *reading) readRaw(b *replay.Batch, e *replay.Event) {
	raw := wire.New(e.Fields.Raw, wire.IsBig(r.Order))
	pid := int32(raw.U32())
	tid := int32(raw.U32())
	period := raw.U64()
	depth := raw.U64()
	if raw.Err() != nil || depth > uint64(len(e.Fields.Raw)/8) {
		return
	}
	chain := make([]uint64, depth)
	for i := range chain {
		chain[i] = raw.U64()
	}
	if raw.Err() != nil {
		return
	}
	// The sample itself is of the thread that ran before the one that woke.
	e.Task, e.PID = r.Machine.Task(pid, tid, e.Time), pid
	e.Weight = period
	e.Callchain = b.KeepChain(chain)
	e.Mode, e.IP = record.ModeUser, 0
	if depth > 1 {
		e.IP = chain[1]
	}
	own := *e.Fields
	own.Raw, own.Callchain = nil, e.Callchain
	own.PID, own.TID = pid, tid
	own.Period = period
	e.Fields = &own
}

func (r *reading) label(earlier label.Set, d Details) label.Set {
	key := labelKey{earlier: earlier, Details: d}
	if !r.Waker {
		key.Waker = 0
	}
	if key.Waker > 0 {
		key.wakerName = r.Machine.Comm(d.Waker)
	}
	labels, ok := r.labels[key]
	if ok {
		return labels
	}
	labels = earlier
	if r.State {
		labels = labels.With(label.State, d.State.String())
	}
	switch {
	case key.Waker == Interrupt:
		labels = labels.With(label.Waker, "interrupt")
	case key.Waker > 0:
		labels = labels.With(label.Waker, key.wakerName+"/"+strconv.Itoa(int(d.Waker)))
	}
	if r.labels == nil || len(r.labels) >= maxLabels {
		r.labels = map[labelKey]label.Set{}
	}
	r.labels[key] = labels
	return labels
}
