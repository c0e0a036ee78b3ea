//go:build linux

package bpf

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// gauge reads a program's totals from its probes or, without any, from the kernel's statistics.
type gauge struct {
	program *ebpf.Program
	probes  *meter.Probes
	cpus    []int // without probes, just perf.Any
}

// gaugeTotals is one total that holds the recursion misses and the clock, then the
// runs on each CPU, then one account on each CPU.
type gaugeTotals []meter.Total

func (t gaugeTotals) misses() uint64         { return t[0].Value }
func (t gaugeTotals) elapsed() uint64        { return t[0].Enabled }
func (t gaugeTotals) runs() []meter.Total    { return t[1 : 1+len(t)/2] }
func (t gaugeTotals) account() []meter.Total { return t[1+len(t)/2:] }

func (t gaugeTotals) perRun() float64 {
	return float64(meter.Sum(t.account()).Value) / float64(max(1, meter.Sum(t.runs()).Value))
}

func (g gauge) size() int { return 1 + 2*len(g.cpus) }

func (g gauge) read(account int) ([]meter.Total, error) {
	var now unix.Timespec
	stats, err := g.program.Stats()
	if err = errors.Join(err, unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)); err != nil {
		return nil, err
	}
	head := []meter.Total{{Value: stats.RecursionMisses, Enabled: uint64(now.Nano())}}
	if g.probes == nil {
		accounts := [...]meter.Total{meter.AccountRuns: {Value: stats.RunCount}, meter.AccountTime: {Value: uint64(stats.Runtime)}}
		return append(head, accounts[meter.AccountRuns], accounts[account]), nil
	}
	runs, err := g.byCPU(meter.AccountRuns)
	if err != nil {
		return nil, err
	}
	own, err := g.byCPU(account)
	return slices.Concat(head, runs, own), err
}

// byCPU gives to the first CPU what has no place of its own: that of a CPU which came
// online later, and the runs that the exit probe did not see.
func (g gauge) byCPU(account int) ([]meter.Total, error) {
	all, err := g.probes.Totals(account)
	if err != nil {
		return nil, err
	}
	totals := make([]meter.Total, len(g.cpus))
	for i, cpu := range g.cpus {
		totals[i], all[cpu] = all[cpu], meter.Total{}
	}
	if account == meter.AccountRuns {
		unseen, err := g.probes.Unseen()
		if err != nil {
			return nil, err
		}
		all = append(all, meter.Total{Value: unseen, Enabled: unseen, Stopped: unseen})
	}
	totals[0] = totals[0].Plus(meter.Sum(all))
	return totals, nil
}

func (g gauge) close() (err error) {
	if g.probes != nil {
		err = g.probes.Close()
	}
	return errors.Join(err, g.program.Close())
}

// costCounter is one account of a Cost.
type costCounter struct {
	cost    *Cost
	spec    record.Spec
	account int
	err     error // why it is not counted
	tally   tally
}

func (c *costCounter) totals() ([]meter.Total, error) { return c.cost.gauge.read(c.account) }

func (c *costCounter) Spec() record.Spec         { return c.spec }
func (c *costCounter) Enable() error             { return c.set(true) }
func (c *costCounter) Disable() error            { return c.set(false) }
func (c *costCounter) Read() (perf.Count, error) { return totalOf(c.Readings()) }

func (c *costCounter) set(enable bool) error {
	c.cost.mu.Lock()
	defer c.cost.mu.Unlock()
	return c.tally.update(enable, c.totals)
}

func (c *costCounter) Readings() ([]perf.Reading, error) {
	c.cost.mu.Lock()
	defer c.cost.mu.Unlock()
	if err := c.tally.update(c.tally.enabled, c.totals); err != nil {
		return nil, err
	}
	sum := gaugeTotals(c.tally.sum)
	readings := make([]perf.Reading, len(c.cost.gauge.cpus))
	for i, cpu := range c.cost.gauge.cpus {
		own := sum.account()[i]
		count := perf.Count{Value: own.Value, Enabled: sum.elapsed(), Running: sum.elapsed()}
		// Runs that were not measured, and multiplexing, are time in which the counter did not run.
		if measured := runningShare(sum.runs()[i]) * runningShare(own); measured < 1 && c.account != meter.AccountRuns {
			count.Running = uint64(measured * float64(count.Enabled))
		}
		readings[i] = perf.Reading{CPU: cpu, Thread: perf.Any, Count: count}
	}
	return readings, nil
}

func runningShare(t meter.Total) float64 {
	if t.Enabled == 0 {
		return 1
	}
	return float64(t.Running()) / float64(t.Enabled)
}

func (c *costCounter) Close() error {
	c.cost.mu.Lock()
	defer c.cost.mu.Unlock()
	c.tally.closed = true
	if slices.ContainsFunc(c.cost.counters, func(other *costCounter) bool { return !other.tally.closed }) {
		return nil
	}
	return c.cost.release()
}
