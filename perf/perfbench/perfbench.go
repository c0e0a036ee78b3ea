// Package perfbench adds performance counters to the output of a Go benchmark:
//
//	BenchmarkSort-8   51234   23310 ns/op   81207 cycles/op   190412 instructions/op
package perfbench

import (
	"cmp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
)

// Counters counts the events of a benchmark's own goroutine.
type Counters struct {
	b    *testing.B
	list *perf.List
	base []perf.Count // as of the last Reset
}

// Start starts counting, and reports each event per operation when the benchmark ends.
// Call it just before the benchmark's loop. The events are in perf's grammar, and are
// cycles and instructions if there are none.
//
// An event that cannot be counted is logged and left out. A misspelt one fails the benchmark.
func Start(b *testing.B, events ...string) *Counters {
	if b == nil {
		return nil
	}
	b.Helper()
	specs, err := pmu.System().Parse(cmp.Or(strings.Join(events, ","), "cycles,instructions"))
	if err != nil {
		b.Fatal(err)
	}
	c := &Counters{b: b, base: make([]perf.Count, len(specs))}
	if c.list, err = perf.OpenSelf(specs, perf.Options{KeepUnsupported: true}); err != nil {
		c.logOnce(err)
		return nil
	}
	b.Cleanup(c.report)
	for _, f := range c.list.Fallbacks() {
		if f.Kind != perf.FallbackSystemCall { // which changes no figure
			c.logOnce(f)
		}
	}
	for _, e := range c.list.Events() {
		if e.Err() != nil {
			c.logOnce(e.Err())
		}
	}
	c.Resume()
	return c
}

// logOnce logs in the first of the runs by which package testing finds b.N.
func (c *Counters) logOnce(message any) {
	c.b.Helper()
	if c.b.N <= 1 {
		c.b.Log(message)
	}
}

func (c *Counters) counting() bool { return c != nil && c.list != nil }

func (c *Counters) check(err error) {
	if err != nil {
		c.b.Error(err)
	}
}

// Pause stops counting, as b.StopTimer stops the clock.
func (c *Counters) Pause() {
	if c.counting() {
		c.check(c.list.Disable())
	}
}

// Resume undoes Pause.
func (c *Counters) Resume() {
	if c.counting() {
		c.check(c.list.Enable())
	}
}

// Reset forgets what was counted so far, as b.ResetTimer does.
func (c *Counters) Reset() {
	if !c.counting() {
		return
	}
	counts, err := c.list.Read()
	c.check(err)
	copy(c.base, counts)
}

func (c *Counters) report() {
	c.Pause()
	counts, err := c.list.Read()
	c.check(err)
	totals := map[string]float64{} // the units of an uncore event share a name
	for i, e := range c.list.Events()[:len(counts)] {
		spec := e.Spec()
		if value, ok := counts[i].Sub(c.base[i]).Scaled(); ok {
			unit := strings.Join(strings.Fields(spec.Name+" "+spec.Unit), "-") + "/op"
			totals[unit] += float64(value) * cmp.Or(spec.Scale, 1)
		} else if e.Err() == nil {
			c.b.Logf("%s was not counted: it never had a counter", spec.Name)
		}
	}
	for unit, total := range totals {
		c.b.ReportMetric(total/float64(max(1, c.b.N)), unit)
	}
	c.check(c.list.Close())
	c.list = nil
}
