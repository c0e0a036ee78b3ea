package waits

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// unsampledStep is how many nanoseconds that no sample stands for make an event.
const unsampledStep = 10e6

// Clock returns the index of the first event whose samples are time on a CPU, or -1.
func Clock(events []perfdata.Event) int {
	return slices.IndexFunc(events, func(e perfdata.Event) bool { return unit.Of(&e.Attr) == unit.Nanoseconds })
}

// Wall is an ordered stage that follows [Read], and makes the samples of the clock and the waits
// add up to each thread's life. The clock's get the state [Running].
//
// An ordinary user's clock takes no samples in the kernel. That time is whatever lies between a
// thread's waits and has no samples, and becomes samples of the row [Unsampled].
func Wall() replay.Stage {
	w := &wall{lives: map[*machine.Thread]*life{}}
	return w.process
}

type wall struct {
	lives           map[*machine.Thread]*life
	summed          bool // some waits come late, as sums, so a thread's account is whole only at the end
	last, lastState label.Set
	noFields        record.Sample
}

// life is the account of one thread.
type life struct {
	task               *machine.Task
	first, last, known uint64
}

func (l *life) unsampled() uint64 { return l.last - l.first - min(l.known, l.last-l.first) }

func (w *wall) process(b *replay.Batch) {
	clock, waits := Clock(b.Recording.Events), Index(b.Recording.Events)
	if clock < 0 || waits < 0 {
		return
	}
	partial := b.Attrs[clock].Flags&record.FlagExcludeKernel != 0 && b.Attrs[waits].SampleType&Fields == Fields
	for i := range len(b.Events) {
		e := &b.Events[i]
		if e.Other != nil || int(e.Index) != clock && !e.Wait {
			continue
		}
		if !e.Wait {
			e.Labels = w.running(e.Labels)
		}
		if !partial {
			continue
		}
		if l := w.add(e); e.Wait && !w.summed && l.unsampled() >= unsampledStep {
			w.fill(b, clock, l, e.Time-min(e.Weight, e.Time))
		}
	}
	if !b.Last {
		return
	}
	byStart := func(a, b *life) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.task.TID, b.task.TID))
	}
	for _, l := range slices.SortedFunc(maps.Values(w.lives), byStart) {
		if l.unsampled() > 0 {
			w.fill(b, clock, l, l.last)
		}
	}
}

func (w *wall) running(labels label.Set) label.Set {
	if labels != w.last || w.lastState == (label.Set{}) {
		w.last, w.lastState = labels, labels.With(label.State, Running)
	}
	return w.lastState
}

func (w *wall) add(e *replay.Event) *life {
	l := w.lives[e.Task.Thread]
	if l == nil {
		l = &life{first: e.Time - min(e.Weight, e.Time)}
		w.lives[e.Task.Thread] = l
	}
	w.summed = w.summed || e.Wait && Row(e.IP) == Short
	l.task = e.Task
	l.last = max(l.last, e.Time)
	l.known += e.Weight
	return l
}

func (w *wall) fill(b *replay.Batch, clock int, l *life, time uint64) {
	b.Events = append(b.Events, replay.Event{
		Task: l.task, PID: l.task.PID, CPU: -1, Time: time, Index: int32(clock),
		Weight: l.unsampled(), Unit: unit.Nanoseconds, Labels: w.running(label.Set{}),
		Mode: record.ModeKernel, IP: uint64(Unsampled), Fields: &w.noFields,
	})
	l.known += l.unsampled()
}
