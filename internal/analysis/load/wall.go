package load

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/replay/waits"
)

// WallTitle is what a profile of running and waiting time is called.
const WallTitle = "wall-clock"

// WaitEvent returns the index of the event whose samples are waits, or -1.
func (p *Profile) WaitEvent() int { return waits.Index(p.Source.Events()) }

// CheckWall refuses a recording that lacks the running or the waiting part of wall-clock time.
func (p *Profile) CheckWall() error {
	const advice = "Record with: sideband record --off-cpu -e cpu-clock --call-graph unwind"
	switch {
	case p.WaitEvent() < 0:
		return fmt.Errorf("%s has no waits.\n%s", p.Name, advice)
	case waits.Clock(p.Source.Events()) < 0:
		return fmt.Errorf("%s has no samples of a clock, and its other events cannot be added to time.\n%s", p.Name, advice)
	}
	return nil
}

// JoinWall makes one event of the clock's samples and the waits, and returns its index, which is
// that of the waits. The profile must have passed CheckWall, and have been loaded with [Needs.Wall].
func (p *Profile) JoinWall() int {
	clock, event := waits.Clock(p.Source.Events()), p.WaitEvent()
	for i := range p.Contexts {
		if c := &p.Contexts[i]; c.Event == clock {
			c.Event = event
		}
	}
	return event
}
