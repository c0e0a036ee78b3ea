package stage

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/replay"
)

// Switching keeps the samples from a hit of one event up to a hit of another, in any thread.
// The zero value keeps all.
type Switching struct {
	On, Off []int32 // indexes of events; without On, samples are kept from the start
	Show    bool    // keep the samples that switch too
}

// Any reports whether samples may be left out.
func (s Switching) Any() bool { return len(s.On)+len(s.Off) > 0 }

// Switch is the ordered stage that applies s.
func Switch(s Switching) replay.Stage {
	on := len(s.On) == 0
	return Filter(func(e *replay.Event) bool {
		switches := s.On
		if on {
			switches = s.Off
		}
		if !slices.Contains(switches, e.Index) {
			return on
		}
		on = !on
		return s.Show
	})()
}
