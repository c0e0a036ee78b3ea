package counting

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/topology"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Rules say how readings become rows.
type Rules struct {
	Places      *Places
	CgroupNames map[string]string // by path
	NoScale     bool              // do not make up for multiplexing
	NoMerge     bool              // keep apart the units that one event name stands for
	HideIdle    bool              // leave out places that counted nothing
	Metrics     []derive.Metric   // their inputs are indexes of counts
}

// Tally averages the snapshots of repeated runs. One snapshot is a tally too.
type Tally struct {
	Rules
	cells map[position]*cell
	span  metric.Series

	// These are kept only for named metrics.
	parts  *Tally
	firsts []int  // as mergeUnits gives them
	tools  []bool // which counts are a tool's
}

// position identifies a row: by the first of the counts that it merges, and by its place.
type position struct{ count, place int }

// A cell gathers one row over the runs.
type cell struct {
	Event
	cpus                    int
	counted                 bool
	anyCPU                  bool // it follows tasks from one CPU to the next
	value, enabled, running metric.Series
	missed                  misses
}

// A sum gathers one row within a run.
type sum struct {
	Event
	count  perf.Count
	cpus   map[int]bool
	missed record.Loss
}

// Rows returns the rows of one snapshot.
func (r Rules) Rows(snapshot Snapshot) []result.Row {
	tally := Tally{Rules: r}
	tally.Add(snapshot)
	return tally.Rows()
}

// Add takes in one run.
func (t *Tally) Add(snapshot Snapshot) {
	if t.cells == nil {
		t.cells = make(map[position]*cell)
	}
	t.span.Add(float64(snapshot.Span))
	t.addParts(snapshot)
	for at, s := range t.sums(snapshot) {
		c := t.cells[at]
		if c == nil {
			c = &cell{Event: s.Event, cpus: len(s.cpus), anyCPU: s.cpus[perf.Any]}
			t.cells[at] = c
		}
		c.Err = cmp.Or(c.Err, s.Err)
		c.AtLeast = cmp.Or(c.AtLeast, s.AtLeast)
		c.Inexact = cmp.Or(c.Inexact, s.Inexact)
		value, ran := s.count.Scaled()
		if t.NoScale || s.Spec.Snapshot { // a level does not grow with time
			value = s.count.Value
		}
		// A run in which the event never got a counter says nothing of its value.
		if ran || s.count.Enabled == 0 {
			c.value.Add(float64(value))
		}
		c.counted = c.counted || ran
		c.missed.add(s.missed)
		c.enabled.Add(float64(s.count.Enabled))
		c.running.Add(float64(s.count.Running))
	}
}

func (t *Tally) sums(snapshot Snapshot) map[position]*sum {
	sums := make(map[position]*sum)
	firsts := mergeUnits(snapshot.Counts)
	merges := make(map[int]int)
	for _, first := range firsts {
		merges[first]++
	}
	for i, c := range snapshot.Counts {
		c = snapshot.WithTool(c)
		row := firsts[i]
		if t.NoMerge && merges[row] > 1 {
			row = i
			c.Spec.Name = nameOnUnit(c.Spec)
		}
		in := func(place int) *sum {
			at := position{row, place}
			if sums[at] == nil {
				sums[at] = &sum{Event: c.Event, cpus: make(map[int]bool), missed: c.Missed}
			}
			return sums[at]
		}
		if c.Err != nil {
			for place := range max(1, len(t.Places.list)) {
				in(place).Err = c.Err
			}
			continue
		}
		for _, reading := range t.distinct(c) {
			s := in(t.Places.of(reading))
			s.count = s.count.Add(reading.Count)
			s.cpus[reading.CPU] = true
			s.Inexact = cmp.Or(s.Inexact, c.Inexact)
		}
	}
	return sums
}

// nameOnUnit names one unit's part of an event as perf does: uncore_imc_0/cas_count_read/, or name [uncore_imc_0].
func nameOnUnit(spec record.Spec) string {
	if _, terms, found := strings.Cut(spec.Name, "/"); found {
		return spec.PMU + "/" + terms
	}
	return spec.Name + " [" + spec.PMU + "]"
}

// mergeUnits returns, for each count, the first that was opened for the same event on
// another unit, or else itself. An event that is named twice stays two.
func mergeUnits(all []Count) []int {
	type key struct {
		name, cgroup, unit string
		program            uint32
		turn               int
		hasUnit            bool
	}
	turns := make(map[key]int) // how often each event has come on each unit so far
	rows := make(map[key]int)  // the first count of each row
	firsts := make([]int, len(all))
	for i, c := range all {
		onUnit := key{name: c.Spec.Name, cgroup: c.Spec.Cgroup, program: c.Program.ID, unit: c.Spec.PMU}
		row := onUnit
		row.unit = ""
		row.hasUnit = c.Spec.PMU != ""
		row.turn = turns[onUnit]
		turns[onUnit]++
		if _, found := rows[row]; !found {
			rows[row] = i
		}
		firsts[i] = rows[row]
	}
	return firsts
}

// distinct returns the readings, less those that repeat their package's.
func (t *Tally) distinct(c Count) []perf.Reading {
	if !c.Spec.PerPackage {
		return c.Readings
	}
	seen := make(map[topology.Location]bool)
	return slices.DeleteFunc(slices.Clone(c.Readings), func(reading perf.Reading) bool {
		at, known := t.Places.packages[reading.CPU]
		repeats := known && seen[at]
		seen[at] = seen[at] || reading.Running > 0
		return repeats
	})
}

// A scope holds the rows whose counts can be compared.
type scope struct {
	place   int
	cgroup  string
	program uint32
}

type peers struct {
	metric.Peers
	bySource map[string]*metric.Peers // Counters of one kind start and stop together, so they compare best.
	runs     float64                  // of a BPF program
}

// Rows returns the averages, with their derived figures, in perf's order.
func (t *Tally) Rows() []result.Row {
	order := sorting.Collect(maps.Keys(t.cells), t.compare)
	scopes := make(map[scope]*peers)
	peersOf := func(at position) *peers {
		c := t.cells[at]
		s := scope{at.place, c.Spec.Cgroup, c.Program.ID}
		if scopes[s] == nil {
			scopes[s] = &peers{
				Peers:    metric.Peers{Elapsed: time.Duration(t.span.Mean())},
				bySource: make(map[string]*metric.Peers),
			}
		}
		return scopes[s]
	}
	busy := make(map[int]bool) // the events that have counted something
	for _, at := range order {
		if c := t.cells[at]; c.state() == result.Counted {
			peersOf(at).add(c)
			busy[at.count] = busy[at.count] || c.value.Mean() != 0
		}
	}
	named := t.namedMetrics()
	var rows []result.Row
	told := make(map[int]bool) // misses belong to no place, so an event's first row has them all
	for _, at := range order {
		c := t.cells[at]
		// An event keeps its first row to show why it was not counted, or not exactly if no other row does.
		hasCaveat := c.Err != nil || c.Inexact != "" && !busy[at.count]
		if t.HideIdle && c.value.Mean() == 0 && (!hasCaveat || at.place > 0) {
			continue
		}
		row := c.row()
		row.Place = t.Places.place(at.place)
		row.Cgroup = t.CgroupNames[c.Spec.Cgroup]
		if row.State == result.Counted {
			row.Metrics = peersOf(at).derive(c)
			if !told[at.count] {
				told[at.count] = true
				row.ProbeMissed, row.RecursionMissed = c.missed.means(c.Spec.Probe != nil)
			}
		}
		if figures := named[at]; figures != nil {
			row.Metrics = figures
		}
		rows = append(rows, row)
	}
	return rows
}

// compare lists pools one by one, but CPUs and threads event by event, the busiest thread first.
func (t *Tally) compare(a, b position) int {
	byEvent := cmp.Compare(a.count, b.count)
	byPlace := cmp.Compare(a.place, b.place)
	switch {
	case t.Places.split.Pools():
		return cmp.Or(byPlace, byEvent)
	case t.Places.split == result.PerThread:
		return cmp.Or(byEvent, cmp.Compare(t.cells[b].value.Mean(), t.cells[a].value.Mean()), byPlace)
	}
	return cmp.Or(byEvent, byPlace)
}

func (c *cell) state() result.State {
	switch {
	case errors.Is(c.Err, errors.ErrUnsupported):
		return result.NotSupported
	case c.Err != nil || !c.counted:
		return result.NotCounted
	}
	return result.Counted
}

func (c *cell) scale() float64 { return cmp.Or(c.Spec.Scale, 1) }

func (c *cell) row() result.Row {
	row := result.Row{
		CPUs:    c.cpus,
		Program: c.Program,
		Event:   c.Spec.Name,
		Source:  c.Source,
		State:   c.state(),
		Inexact: c.Inexact, // A task that seems never to have run may have lost its only slice.
		Unit:    c.Spec.Unit,
		Enabled: uint64(math.Round(c.enabled.Mean())),
		Running: uint64(math.Round(c.running.Mean())),
	}
	if row.State == result.Counted {
		row.Value = c.value.Mean() * c.scale()
		row.Fraction = c.scale() != math.Floor(c.scale())
		row.Noise = c.value.Noise()
		row.AtLeast = c.AtLeast
	} else if row.State == result.NotCounted && c.Err != nil {
		row.Reason, _, _ = strings.Cut(c.Err.Error(), "\n")
	}
	return row
}

func (p *peers) add(c *cell) {
	switch {
	case c.Spec.Tool != record.ToolNone:
	case c.Program.ID == 0:
		p.Add(c.Spec.Attr, c.value.Mean())
		if p.bySource[c.Source] == nil {
			p.bySource[c.Source] = &metric.Peers{Elapsed: p.Elapsed, Others: &p.Peers}
		}
		p.bySource[c.Source].Add(c.Spec.Attr, c.value.Mean())
	case c.Spec.Name == runsEvent:
		p.runs = c.value.Mean()
	}
}

func (p *peers) derive(c *cell) []metric.Metric {
	count := c.value.Mean()
	switch {
	case c.Spec.Tool != record.ToolNone:
		return nil
	case c.Program.ID == 0:
		return p.bySource[c.Source].Derive(c.Spec.Attr, count)
	case c.Spec.Name == runsEvent:
		return metric.PerSecond(count, float64(p.Elapsed))
	case c.Spec.Unit == "msec": // too large a unit for one run
		return metric.PerRun(count*c.scale()*1e6, p.runs, "ns")
	}
	return metric.PerRun(count*c.scale(), p.runs, c.Spec.Unit)
}
