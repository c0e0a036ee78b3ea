package flame

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/waits"
)

// A state is what has a colour of its own in a graph of wall-clock time.
type state int32

// The states, as STATES in web/waits.js.
const (
	running state = iota
	waiting
	queued
	lost

	states // their number
)

func stateOf(c *aggregate.Context) state {
	if !c.Wait {
		return running
	}
	switch name, _ := c.Labels.Get(label.State); name {
	case waits.Preempted.String(), waits.Runnable.String():
		return queued
	case waits.Unknown.String():
		return lost
	}
	return waiting
}

var stateColours = [states]colour{
	running: {"Running", 249, 172, 113},
	waiting: {"Waiting", 158, 202, 239},
	queued:  {"Waiting for a CPU", 209, 168, 230},
	lost:    {"Unknown: records lost", 172, 177, 185},
}

type statePeriods [states]uint64

// weighStates sums each step's time by state. A comparison keeps its own colours.
func (p *picture) weighStates() {
	if !p.Wall || p.Baseline != nil {
		return
	}
	side := p.sides[0]
	p.periods = make([]statePeriods, len(p.steps))
	for i, cell := range side.Cells {
		if end := p.ends[0][i]; end != none && side.event(cell) == 0 {
			p.periods[end][stateOf(&side.Contexts[cell.Context])] += cell.Period
		}
	}
	for step, s := range slices.Backward(p.steps) {
		if s.Caller == none {
			continue
		}
		for state, period := range p.periods[step] {
			p.periods[s.Caller][state] += period
		}
	}
}

// A part is a share of a frame's width that has one colour.
type part struct {
	colour colour
	share  float64
}

func (p *picture) parts(step int32) (parts []part) {
	if p.periods == nil {
		return []part{{p.colour(step), 1}}
	}
	for state, period := range p.periods[step] {
		if period > 0 {
			parts = append(parts, part{stateColours[state], float64(period) / float64(p.weights[0][step].Period)})
		}
	}
	return parts
}
