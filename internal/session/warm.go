package session

import (
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
)

// warm has the debug information of a location read, on a goroutine for each file,
// while the recording is still being read. It drops what that cannot keep up with.
func (n *namer) warm(l stack.Location) {
	if !n.inline || l.Object == nil || l.Object.Kind != machine.File {
		return
	}
	positions := n.warming[l.Object]
	if positions == nil {
		if n.warming == nil {
			n.warming = map[*machine.Object]chan uint64{}
		}
		positions = make(chan uint64, 1024)
		n.warming[l.Object] = positions
		file := n.Store.File(n.key(l.Object))
		n.loading.Go(func() {
			for position := range positions {
				n.loaders <- struct{}{}
				file.Prepare(file.Address(position))
				<-n.loaders
			}
		})
	}
	if l.Return {
		l.Position--
	}
	select {
	case positions <- l.Position:
	default:
	}
}

// stopWarming drops what is still to be done, and lets the goroutines end.
func (n *namer) stopWarming() {
	for _, positions := range n.warming {
		close(positions)
		for range positions {
		}
	}
	n.warming = nil
}
