package fleet

import (
	"errors"
	"slices"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

// AddMetrics adds a plan's metrics, and those of its events that are not counted already.
func (o *Options) AddMetrics(plan *derive.Plan) error {
	indexes := make([]int, len(plan.Specs))
	for i, spec := range plan.Specs {
		inGroup := spec.Member || i+1 < len(plan.Specs) && plan.Specs[i+1].Member
		indexes[i] = slices.IndexFunc(o.Specs, func(s record.Spec) bool { return sameSeries(s, spec) })
		switch {
		case spec.Tool != record.ToolNone && spec.Tool != record.ToolDuration:
			return errors.New("cannot serve a metric that needs " + spec.Name + ": there is no command to time")
		case indexes[i] >= 0 && inGroup:
			return errors.New(spec.Name + " is counted for a metric: leave it out of -e")
		case indexes[i] < 0:
			indexes[i] = len(o.Specs)
			o.Specs = append(o.Specs, spec)
		}
	}
	for _, m := range plan.Metrics {
		o.Metrics = append(o.Metrics, m.Moved(func(spec int) int { return indexes[spec] }))
	}
	return nil
}

func sameSeries(a, b record.Spec) bool { return a.Name == b.Name && a.PMU == b.PMU }

// figures computes the metrics over the time between two snapshots.
func (e *events) figures(now, before counting.Snapshot) []metric.Metric {
	tally := counting.Tally{Rules: counting.Rules{Places: e.places, Metrics: e.options.Metrics}}
	tally.Add(now.Since(before))
	var figures []metric.Metric
	for _, row := range tally.Rows() {
		for _, m := range row.Metrics {
			if m.Name != "" {
				figures = append(figures, m)
			}
		}
	}
	return figures
}

// inOrder returns a cgroup's counts in the order of the specs, which the metrics refer to.
func (e *events) inOrder(cgroup, machine counting.Snapshot) counting.Snapshot {
	ordered := counting.Snapshot{Span: machine.Span}
	for _, spec := range e.options.Specs {
		count := counting.Count{Event: counting.Event{Spec: spec}}
		i := slices.IndexFunc(cgroup.Counts, func(c counting.Count) bool { return sameSeries(c.Spec, spec) })
		if i >= 0 {
			count = cgroup.Counts[i]
		} else if spec.Tool == record.ToolNone {
			count.Err = errors.ErrUnsupported
		}
		ordered.Counts = append(ordered.Counts, count)
	}
	return ordered
}

// addFigures adds the metrics since the last scrape. A cgroup has none in the scrape that first finds it.
func (e *events) addFigures(totals *result.EventTotals, machine counting.Snapshot, all map[string]counting.Snapshot) {
	if len(e.options.Metrics) == 0 {
		return
	}
	totals.Figures = map[string][]metric.Metric{"": e.figures(machine, e.previous)}
	for _, m := range totals.Figures[""] {
		if m.Unknown != "" {
			e.options.Notice("the metric " + m.Name + " has no series while it is unknown: " + m.Unknown + ".")
		}
	}
	e.previous = machine
	for name, snapshot := range all {
		member := e.cgroups.members[name]
		now := e.inOrder(snapshot, machine)
		if member.previous.Counts != nil {
			totals.Figures[name] = e.figures(now, member.previous)
		}
		member.previous = now
	}
}
