// Package fleet keeps counters open for as long as a machine is watched, and reads them as metrics.
package fleet

import (
	"errors"
	"sync"

	"github.com/sideband-perf/sideband/internal/view/exposition"
	"github.com/sideband-perf/sideband/record"
)

// Options says what to watch.
type Options struct {
	Specs       []record.Spec
	Registry    string // of shared counters; "" for perf's
	Cgroups     string // patterns, as for --for-each-cgroup; "" for none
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

// Collect follows the cgroups that have come and gone, and adds all that is known to page.
func (c *Collector) Collect(page *exposition.Page) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.collectEvents(page)
	page.Family("sideband_event_restarts_total", "Times that the event counters failed or stopped being exact, and were closed to start again from 0.").Add(float64(c.restarts))
	if c.refreshPrograms() {
		c.programs.collect(page)
	}
}

func (c *Collector) collectEvents(page *exposition.Page) {
	var err error
	if c.events == nil {
		if c.events, err = openEvents(c.options); err != nil {
			c.options.Notice("cannot open the counters again: " + err.Error())
			return
		}
	}
	if err = c.events.collect(page); err != nil {
		c.options.Notice("the counters start again at the next scrape: " + errors.Join(err, c.events.close()).Error())
		c.events = nil
		c.restarts++
	}
}

// Tend lets go of BPF programs that their owners have closed. Call it every few seconds.
func (c *Collector) Tend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refreshPrograms()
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
