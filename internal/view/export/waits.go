package export

import (
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/analysis/moments"
	labels "github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// mostSamples bounds the samples that stand for waits. The profiler holds them all in a browser's tab.
const mostSamples = 1_000_000

// waitSchema has the profiler draw the markers of waits in each thread's track.
const waitSchema = `[{"name":"Wait","display":["marker-chart","marker-table","timeline-overview"],` +
	`"data":[{"key":"waker","label":"Woken by","format":"string"}]}]`

func startOf(wait moments.Moment) uint64 { return wait.Time - min(wait.Period, wait.Time) }

// resample gives each thread a sample for each interval of its time, since the profiler weighs
// samples by their number. A sample's period becomes its time on the CPU.
func (b *byThread) resample(log *moments.Log, r *Recording) {
	interval := b.wallInterval(log, r.Clock)
	r.interval = float64(interval)
	owed := make([]uint64, b.threads) // the time since a thread's last sample
	for m := range log.All() {
		sample := moments.Moment{Cell: m.Cell, Period: interval}
		if b.context(m).Wait {
			sample.Period = 0
			b.addWait(m)
		}
		left := owed[b.list(m)] + m.Period
		for left >= interval {
			left -= interval
			sample.Time = m.Time - min(left, m.Time)
			b.addSample(sample)
		}
		owed[b.list(m)] = left
	}
}

// wallInterval returns the mean period of a clock's samples, or more if that would make too many.
func (b *byThread) wallInterval(log *moments.Log, clock bool) uint64 {
	var total, samples uint64
	var running float64
	for m := range log.All() {
		total += m.Period
		if clock && !b.context(m).Wait {
			running += float64(m.Period)
			samples++
		}
	}
	return max(uint64(running/float64(max(1, samples))), total/mostSamples, millisecond/4)
}

// markers writes a thread's waits, and returns the names that they add to the strings that it has.
func (g *gecko) markers(list, strings int) (names []string) {
	const interval, other = ",1", ",5" // a marker's phase, and its category
	g.table("markers", "name startTime endTime phase category data", g.waits.All(list), func(row []byte, wait moments.Moment) []byte {
		c := g.context(wait)
		state, _ := c.Labels.Get(labels.State)
		if !slices.Contains(names, state) {
			names = append(names, state)
		}
		row = append(strconv.AppendInt(row, int64(strings+slices.Index(names, state)), 10), ',')
		row = g.appendTime(append(g.appendTime(row, startOf(wait)), ','), wait.Time)
		row = append(row, interval+other+`,{"type":"Wait"`...)
		if waker, ok := c.Labels.Get(labels.Waker); ok {
			row = append(append(row, `,"waker":`...), encode(g, safe.Text(waker))...)
		}
		return append(row, '}')
	})
	return names
}
