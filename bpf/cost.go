//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Cost measures the runs of one BPF program, and keeps the program loaded meanwhile.
// The enabled time of its counters is elapsed time, on each CPU.
type Cost struct {
	info        ProgramInfo
	missesKnown bool
	fallback    error
	counters    []*costCounter // the runs, the run time, and one for each spec

	mu     sync.Mutex // guards the counters too
	gauge  gauge
	events *meter.Events // nil after a fallback
	held   io.Closer     // the events, or the kernel's statistics
	closed bool

	restoreLimit func()
}

// OpenCost opens counters, disabled, that count only while the program runs: its
// runs, its run time, and the events of specs. An event that cannot be counted is
// no error here: see [Cost.Event] and [Cost.Fallback].
func OpenCost(id ProgramID, specs []record.Spec) (_ *Cost, err error) {
	online, err := perf.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	program, err := id.open()
	if err != nil {
		return nil, err
	}
	c := &Cost{gauge: gauge{program: program, cpus: online.Slice()}, missesKnown: meter.KernelCountsMisses(program)}
	c.restoreLimit = sys.LiftMemoryLock()
	defer func() {
		if err != nil {
			_ = c.release()
		}
	}()
	if c.info, err = infoOf(program); err != nil {
		return nil, err
	}
	c.counters = []*costCounter{
		{spec: record.Spec{Name: "bpf-runs"}, account: meter.AccountRuns},
		{spec: record.Spec{Name: "bpf-run-time", Unit: "ns"}, account: meter.AccountTime},
	}
	for _, spec := range specs {
		c.counters = append(c.counters, &costCounter{spec: spec})
	}
	if cause := c.probe(online); cause != nil {
		if err := c.fallBack(cause); err != nil {
			return nil, err
		}
	}
	for _, counter := range c.counters {
		counter.cost, counter.tally.closed = c, counter.err != nil
		counter.tally.sum = make([]meter.Total, c.gauge.size())
	}
	return c, nil
}

func (c *Cost) probe(online perf.CPUs) (err error) {
	if c.events, err = meter.NewEvents(); err != nil {
		return err
	}
	c.held = c.events
	for _, counter := range c.counters[meter.AccountEvents:] {
		err := checkPerCPU(counter.spec, online)
		if err == nil && counter.spec.Cgroup != "" {
			err = errors.New("a program's runs cannot be told apart by cgroup")
		}
		if err == nil {
			counter.account, err = c.events.Add(counter.spec.Attr, c.gauge.cpus)
		}
		if err != nil {
			counter.err = unavailable(counter.spec, err)
		}
	}
	c.gauge.probes, err = c.events.Probe(c.gauge.program)
	return err
}

func (c *Cost) fallBack(cause error) (err error) {
	if c.events != nil {
		_ = c.events.Close()
	}
	c.events, c.gauge.cpus = nil, []int{perf.Any}
	c.fallback = unavailable(record.Spec{Name: "the events of " + c.info.String()}, cause)
	for _, counter := range c.counters[meter.AccountEvents:] {
		counter.err = unavailable(counter.spec, cause)
	}
	c.held, err = meter.EnableStatistics()
	return err
}

// Program describes the program.
func (c *Cost) Program() ProgramInfo { return c.info }

// Runs returns the counter of the program's runs, named bpf-runs.
func (c *Cost) Runs() perf.Counter { return c.counters[meter.AccountRuns] }

// RunTime returns the counter of the nanoseconds from entry to exit, named bpf-run-time.
func (c *Cost) RunTime() perf.Counter { return c.counters[meter.AccountTime] }

// Event returns the counter for the spec at index i, or an [*UnavailableError] that says why there is none.
func (c *Cost) Event(i int) (perf.Counter, error) {
	events := c.counters[meter.AccountEvents:]
	if i < 0 || i >= len(events) {
		return nil, fmt.Errorf("there is no event %d among %d", i, len(events))
	}
	if events[i].err != nil {
		return nil, events[i].err
	}
	return events[i], nil
}

// Fallback returns nil if fentry and fexit programs measure the runs. Otherwise runs and run
// time come from the kernel's run-time statistics, and it returns an [*UnavailableError] that says why.
func (c *Cost) Fallback() error { return c.fallback }

// Enable starts all the counters.
func (c *Cost) Enable() error { return c.set(true) }

// Disable stops all the counters.
func (c *Cost) Disable() error { return c.set(false) }

func (c *Cost) set(enable bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return perf.ErrClosed
	}
	for _, counter := range c.counters {
		if counter.tally.closed {
			continue
		}
		if err := counter.tally.update(enable, counter.totals); err != nil {
			return err
		}
	}
	return nil
}

// Misses returns how many runs the kernel skipped, because the program was running
// already, while [Cost.Runs] was enabled. Linux 5.10 does not tell.
func (c *Cost) Misses() (misses uint64, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	runs := c.counters[meter.AccountRuns]
	if !c.missesKnown || runs.tally.update(runs.tally.enabled, runs.totals) != nil {
		return 0, false
	}
	return gaugeTotals(runs.tally.sum).misses(), true
}

// Close ends the measuring. Closing the last of the counters does the same. Later calls do nothing.
func (c *Cost) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.release()
}

func (c *Cost) release() error {
	if c.closed {
		return nil
	}
	c.closed = true
	defer c.restoreLimit()
	for _, counter := range c.counters {
		counter.tally.closed = true
	}
	err := c.gauge.close()
	if c.held != nil {
		err = errors.Join(err, c.held.Close())
	}
	return err
}
