package stage

import (
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/record"
)

// Deltas is an ordered stage for samples that carry counts, as a group leader's do with :S.
// Each stands for a sample of every counted event, worth what that has counted meanwhile.
func Deltas(layout *record.Layout) replay.Stage {
	d := deltas{layout: layout, previous: map[counter]count{}}
	return d.process
}

type deltas struct {
	layout   *record.Layout
	previous map[counter]count // in the last sample that carried one
	spare    []replay.Event
}

// A counter is an event's id and, if threads inherit the event, a thread: each then counts from 0.
type counter struct {
	id  uint64
	tid int32
}

type count struct {
	value  uint64
	thread *machine.Thread // of an inherited event; another with its id starts afresh
}

func (d *deltas) process(b *replay.Batch) {
	if !slices.ContainsFunc(b.Attrs, func(a record.Attr) bool { return a.SampleType&record.SampleRead != 0 }) {
		return
	}
	out := d.spare[:0]
	for i := range b.Events {
		out = d.expand(out, &b.Events[i])
	}
	b.Events, d.spare = out, b.Events
	if len(b.Gone.Processes) > 0 {
		maps.DeleteFunc(d.previous, func(_ counter, c count) bool {
			return c.thread != nil && slices.Contains(b.Gone.Processes, c.thread.Process)
		})
	}
}

func (d *deltas) expand(out []replay.Event, e *replay.Event) []replay.Event {
	values := e.Fields.Readout.Values
	if len(values) == 0 || values[0].ID == 0 {
		return append(out, *e)
	}
	var key counter
	var thread *machine.Thread
	if leader := &d.layout.Attrs()[e.Index]; leader.Flags&record.FlagInherit != 0 {
		key.tid, thread = e.Task.TID, e.Task.Thread
	}
	for _, v := range values {
		index, known := d.layout.Event(v.ID)
		if !known {
			continue
		}
		key.id = v.ID
		var previous uint64
		if last := d.previous[key]; last.thread == thread {
			previous = last.value
		}
		// A thread's count goes back when another execs and takes its id. Later samples count from there.
		if v.Count > previous || thread != nil {
			d.previous[key] = count{v.Count, thread}
		}
		if v.Count <= previous {
			continue
		}
		member := *e
		member.Index = int32(index)
		member.Weight, member.Unit = v.Count-previous, unit.Of(&d.layout.Attrs()[index])
		out = append(out, member)
	}
	return out
}
