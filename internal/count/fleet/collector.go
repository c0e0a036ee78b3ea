// Package fleet keeps counters open for as long as a machine is watched, and reads them for each scrape.
package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

const releaseInterval = 5 * time.Second

// Options says what to watch.
type Options struct {
	Specs       []record.Spec
	Metrics     []derive.Metric // over the specs
	Registry    string          // of shared counters; "" for perf's
	Cgroups     string          // patterns, as for --for-each-cgroup; "" for none
	MaxCgroups  int
	MaxPrograms int // 0 leaves the kernel's BPF statistics off

	// Notice is told of each fallback and failure, perhaps many times.
	Notice func(string)
}

// Collector is the open counters. It is safe for concurrent use.
type Collector struct {
	mu       sync.Mutex
	options  Options
	events   *events // nil after a failure, until they can be opened again
	restarts int
	programs *programs // nil if they are not followed
	closed   bool
}

// Open starts counting.
func Open(options Options) (*Collector, error) {
	events, err := openEvents(options)
	if err != nil {
		return nil, err
	}
	c := &Collector{options: options, events: events}
	if options.MaxPrograms > 0 {
		if c.programs, err = followPrograms(options.MaxPrograms); err != nil {
			options.Notice("serving no metrics of BPF programs: " + err.Error())
		} else if err := c.programs.monitor.Fallback(); err != nil {
			options.Notice("BPF programs that come and go between two scrapes go unnoticed: " + err.Error())
		}
	}
	return c, nil
}

// Collect follows the cgroups that have come and gone, and returns all that is known.
func (c *Collector) Collect() result.Scrape {
	c.mu.Lock()
	defer c.mu.Unlock()
	var scrape result.Scrape
	if !c.closed {
		scrape.Events = c.collectEvents()
	}
	scrape.Restarts = c.restarts
	if c.refreshPrograms() {
		scrape.Programs = c.programs.collect()
	}
	return scrape
}

// collectEvents returns nil if the counters fail. It then closes them, and the next call opens them again.
func (c *Collector) collectEvents() *result.EventTotals {
	if c.events == nil {
		events, err := openEvents(c.options)
		if err != nil {
			c.options.Notice("cannot open the counters again: " + err.Error())
			return nil
		}
		c.events = events
	}
	totals, err := c.events.collect()
	if err != nil {
		err = errors.Join(err, c.events.close())
		c.options.Notice("the counters start again at the next scrape: " + err.Error())
		c.events = nil
		c.restarts++
	}
	return totals
}

// ReleaseUnused lets go, every few seconds, of the BPF programs that their owners have closed. Without it they would
// stay loaded until the next scrape. It returns when ctx ends.
func (c *Collector) ReleaseUnused(ctx context.Context) {
	ticks := time.Tick(releaseInterval)
	for {
		select {
		case <-ticks:
			c.mu.Lock()
			c.refreshPrograms()
			c.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

func (c *Collector) refreshPrograms() bool {
	if c.programs == nil || c.closed {
		return false
	}
	err := c.programs.refresh()
	if err != nil {
		c.options.Notice("cannot read the statistics of BPF programs: " + err.Error())
	}
	return err == nil
}

// Close releases everything. Call it once.
func (c *Collector) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.programs != nil {
		err = c.programs.monitor.Close()
	}
	if c.events != nil {
		err = errors.Join(err, c.events.close())
	}
	return err
}
