package flame

import (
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
