//go:build linux

package bpf

import (
	"cmp"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
)

// Overhead is what measuring costs in each run. Nothing is subtracted from the counts.
type Overhead struct {
	Added   float64   // nanoseconds by which a run is slower
	RunTime float64   // nanoseconds of the run time that are not the program's own
	Events  []float64 // the same for each spec; 0 for one that is not counted
}

// Overhead estimates the overhead, by measuring an empty program in the same way.
// It takes some milliseconds of CPU time.
func (c *Cost) Overhead() (Overhead, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return Overhead{}, perf.ErrClosed
	}
	empty, err := meter.Empty()
	if err != nil {
		return Overhead{}, err
	}
	g := gauge{program: empty, cpus: c.gauge.cpus}
	defer func() { _ = g.close() }()
	var bare float64
	if c.events != nil {
		if bare, _, err = calibrate(gauge{program: empty, cpus: []int{perf.Any}}, nil); err != nil {
			return Overhead{}, err
		}
		if g.probes, err = c.events.Probe(empty); err != nil {
			return Overhead{}, err
		}
	}
	elapsed, counts, err := calibrate(g, c.counters)
	if err != nil {
		return Overhead{}, err
	}
	return Overhead{Added: max(0, elapsed-bare), RunTime: counts[meter.AccountTime], Events: counts[meter.AccountEvents:]}, nil
}

// calibrate returns the time of a run and each counter's count in a run. Of several
// rounds it takes the fastest, which was disturbed least.
func calibrate(g gauge, counters []*costCounter) (elapsed float64, counts []float64, err error) {
	const rounds = 15 // On a slow CPU, half of them meet an interrupt.
	tallies := make([]tally, len(counters))
	set := func(enable bool) (err error) {
		for i, counter := range counters {
			if enable {
				tallies[i] = tally{sum: make([]meter.Total, g.size())}
			}
			if counter.err == nil {
				err = cmp.Or(err, tallies[i].update(enable, func() ([]meter.Total, error) { return g.read(counter.account) }))
			}
		}
		return err
	}
	for round := range rounds {
		if err := set(true); err != nil {
			return 0, nil, err
		}
		each, err := meter.Exercise(g.program)
		if err = cmp.Or(err, set(false)); err != nil {
			return 0, nil, err
		}
		if round == 0 || float64(each) < elapsed {
			elapsed, counts = float64(each), nil
			for _, t := range tallies {
				counts = append(counts, gaugeTotals(t.sum).perRun())
			}
		}
	}
	return elapsed, counts, nil
}
