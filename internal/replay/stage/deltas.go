package stage

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/record"
)

// Deltas is an ordered stage for samples that carry counts, as a group leader's do with :S.
// Each stands for a sample of every counted event, worth what that has counted meanwhile.
func Deltas(layout *record.Layout) replay.Stage {
	d := deltas{layout: layout, previous: map[uint64]uint64{}}
	return d.process
}

type deltas struct {
	layout   *record.Layout
	previous map[uint64]uint64 // by id: the count in the last sample that carried one
	spare    []replay.Event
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
}

func (d *deltas) expand(out []replay.Event, e *replay.Event) []replay.Event {
	values := e.Fields.Readout.Values
	if len(values) == 0 || values[0].ID == 0 {
		return append(out, *e)
	}
	for _, v := range values {
		index, known := d.layout.Event(v.ID)
		previous := d.previous[v.ID]
		if !known || v.Count <= previous {
			continue
		}
		d.previous[v.ID] = v.Count
		member := *e
		member.Index = int32(index)
		member.Weight, member.Unit = v.Count-previous, unit.Of(&d.layout.Attrs()[index])
		out = append(out, member)
	}
	return out
}
