package counting

import (
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

// partTime is the share of its time under which a counter's scaling is more than rounding.
const partTime = 0.999

// addParts keeps each count apart from those of other units, for the named metrics.
func (t *Tally) addParts(snapshot Snapshot) {
	if len(t.Metrics) == 0 {
		return
	}
	if t.parts == nil {
		t.parts = &Tally{Rules: Rules{Places: t.Places, NoScale: t.NoScale, NoMerge: true}}
	}
	t.parts.Add(snapshot)
	t.firsts = mergeUnits(snapshot.Counts)
	t.tools = make([]bool, len(snapshot.Counts))
	for i, c := range snapshot.Counts {
		t.tools[i] = c.Spec.Tool != record.ToolNone
	}
}

// namedMetrics computes the named metrics, and gives each to the row of its first event.
func (t *Tally) namedMetrics() map[position][]metric.Metric {
	if t.parts == nil {
		return nil
	}
	type sheet struct {
		rows    []position
		figures []metric.Metric
	}
	sheets := map[scope]*sheet{}
	for order, m := range t.Metrics {
		inputs := slices.Concat(m.Inputs...)
		anchor := inputs[max(0, slices.IndexFunc(inputs, func(count int) bool { return !t.tools[count] }))]
		for place := range max(1, len(t.Places.list)) {
			c := t.parts.cells[position{anchor, place}]
			if c == nil { // the event's unit is elsewhere
				continue
			}
			row := position{anchor, place}
			if !t.NoMerge {
				row.count = t.firsts[anchor]
			}
			within := scope{place: place, cgroup: c.Spec.Cgroup}
			if sheets[within] == nil {
				sheets[within] = &sheet{}
			}
			figure := t.compute(m, place)
			figure.Order = order
			sheets[within].rows = append(sheets[within].rows, row)
			sheets[within].figures = append(sheets[within].figures, figure)
		}
	}
	byRow := map[position][]metric.Metric{}
	for s := range maps.Values(sheets) {
		metric.MarkBottlenecks(s.figures)
		for i, row := range s.rows {
			byRow[row] = append(byRow[row], s.figures[i])
		}
	}
	return byRow
}

// compute withholds a figure that would set a task's count on one kind of core against a time. Such a count is scaled
// up for the task's time on the other kind, which the kernel does not tell from time without a counter.
func (t *Tally) compute(m derive.Metric, place int) metric.Metric {
	figure := t.evaluate(m, place, 1)
	timed := slices.ContainsFunc(slices.Concat(m.Inputs...), func(count int) bool { return t.tools[count] })
	if figure.Core == "" || figure.Unknown != "" || !timed || t.NoScale {
		return figure
	}
	if t.evaluate(m, place, 2).Value != figure.Value { // In a ratio of two counts, the scale cancels exactly.
		figure.Value = 0
		figure.Unknown = "its counts are scaled up for time on the other kind of core. Pin the task, or add --no-scale"
	}
	return figure
}

// evaluate multiplies by stretch each count that was scaled up, and that follows tasks on one kind of core.
func (t *Tally) evaluate(m derive.Metric, place int, stretch float64) metric.Metric {
	return m.Compute(func(count int) (float64, string) {
		at := position{count, place}
		perUnit := 1.0
		if t.tools[count] { // a time belongs to no place, and serves all
			at.place = 0
			perUnit = 1e9
		}
		c := t.parts.cells[at]
		switch {
		case c == nil:
			return 0, "is not counted here"
		case c.state() == result.NotSupported:
			return 0, "is not supported"
		case c.state() == result.NotCounted:
			return 0, "was not counted"
		case c.anyCPU && c.running.Mean() < partTime*c.enabled.Mean() && derive.KindOfCore(c.Spec) != "":
			return c.value.Mean() * stretch, ""
		}
		return c.value.Mean() / perUnit, ""
	})
}
