package counting

import (
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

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

func (t *Tally) compute(m derive.Metric, place int) metric.Metric {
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
		}
		return c.value.Mean() / perUnit, ""
	})
}
