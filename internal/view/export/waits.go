package export

import (
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	labels "github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// mostSamples bounds the samples that stand for waits. The profiler holds them all in a browser's tab.
const mostSamples = 1_000_000

// waitSchema has the profiler draw the markers of waits in each thread's track.
const waitSchema = `[{"name":"Wait","display":["marker-chart","marker-table","timeline-overview"],` +
	`"data":[{"key":"waker","label":"Woken by","format":"string"}]}]`

func contextOf(p *aggregate.Profile, m aggregate.Moment) *aggregate.Context {
	return &p.Contexts[p.Cells[m.Cell].Context]
}

func startOf(wait aggregate.Moment) uint64 { return wait.Time - min(wait.Period, wait.Time) }

// splitWaits returns the samples to write, and the waits by thread. It may change the interval.
func splitWaits(
	p *aggregate.Profile, moments []aggregate.Moment, r *Recording,
) ([]aggregate.Moment, map[*machine.Thread][]aggregate.Moment) {
	if !slices.ContainsFunc(p.Contexts, func(c aggregate.Context) bool { return c.Wait }) {
		return moments, nil
	}
	var others []aggregate.Moment
	waits := map[*machine.Thread][]aggregate.Moment{}
	for _, m := range moments {
		if c := contextOf(p, m); c.Wait {
			waits[c.Thread] = append(waits[c.Thread], m)
		} else {
			others = append(others, m)
		}
	}
	if r.Interval > 0 {
		r.Interval = aggregate.MeanPeriod(others)
	}
	if !r.SampleWaits {
		return others, waits
	}
	var total uint64
	for _, m := range moments {
		total += m.Period
	}
	interval := max(uint64(r.Interval), total/mostSamples, millisecond/4)
	r.Interval = float64(interval)
	return resample(p, moments, interval), waits
}

// resample gives each thread a sample for each interval of its time, since the profiler weighs
// samples by their number. A sample's period becomes its time on the CPU.
func resample(p *aggregate.Profile, moments []aggregate.Moment, interval uint64) (samples []aggregate.Moment) {
	owed := map[*machine.Thread]uint64{} // the time since a thread's last sample
	for _, m := range moments {
		c := contextOf(p, m)
		sample := aggregate.Moment{Cell: m.Cell, Period: interval}
		if c.Wait {
			sample.Period = 0
		}
		left := owed[c.Thread] + m.Period
		for left >= interval {
			left -= interval
			sample.Time = m.Time - min(left, m.Time)
			samples = append(samples, sample)
		}
		owed[c.Thread] = left
	}
	return samples
}

// markers writes a thread's waits, and returns the names that they add to the strings that it has.
func (g *gecko) markers(waits []aggregate.Moment, strings int) (names []string) {
	const interval, other = ",1", ",5" // a marker's phase, and its category
	g.table("markers", "name startTime endTime phase category data", len(waits), func(row []byte, i int) []byte {
		c := contextOf(g.profile, waits[i])
		state, _ := c.Labels.Get(labels.State)
		if !slices.Contains(names, state) {
			names = append(names, state)
		}
		row = append(strconv.AppendInt(row, int64(strings+slices.Index(names, state)), 10), ',')
		row = g.appendTime(append(g.appendTime(row, startOf(waits[i])), ','), waits[i].Time)
		row = append(row, interval+other+`,{"type":"Wait"`...)
		if waker, ok := c.Labels.Get(labels.Waker); ok {
			row = append(append(row, `,"waker":`...), encode(g, safe.Text(waker))...)
		}
		return append(row, '}')
	})
	return names
}
