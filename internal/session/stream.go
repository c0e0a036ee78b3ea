package session

import "github.com/sideband-perf/sideband/internal/stack"

// Anticipate starts to load, on other goroutines, what naming a location will take.
// Stack does so by itself.
func (n *namer) Anticipate(l stack.Location, inlined bool) {
	n.preload(l.Object)
	if inlined {
		n.warm(l)
	}
}

// CountEnding adds to Endings a sample that is not given to Stack, if its ending is known already.
func (s *Session) CountEnding(sample *Sample) { s.endings.known[sample.Ending]++ }
