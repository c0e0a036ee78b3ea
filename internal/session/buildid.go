package session

import "github.com/sideband-perf/sideband/internal/machine"

// BuildID returns the raw build id that the recording has for an object, or nothing.
func (n *namer) BuildID(o *machine.Object) string { return n.key(o).BuildID }
