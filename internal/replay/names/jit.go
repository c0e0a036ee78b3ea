package names

import (
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// jit returns the JIT behind anonymous memory. A JIT may describe its code only as it
// exits, so its symbols can lie far beyond the samples.
func (n *Namer) jit(o *machine.Object) *object.JIT {
	n.lookAhead()
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.store.JITOf(o)
}

func (n *Namer) nameJIT(f *stack.Frame, l stack.Location) object.Line {
	symbol, line, ok := n.jit(l.Object).Symbol(object.KeyOf(l.Object.Dump()), l.Position-inCall(l), l.Time)
	if ok {
		f.Symbol, f.Start = symbol.Name, symbol.Start
	}
	return line
}

// CodeTime tells apart the functions that a JIT has put at one address in turn. Given a
// sample's time by CLOCK_MONOTONIC, it is [stack.Locator.CodeTime].
func (n *Namer) CodeTime(l stack.Location, monotonic uint64) uint64 {
	complete := n.lookAhead()
	n.mu.RLock()
	carries := n.notes.files > 0
	n.mu.RUnlock()
	if !complete && carries {
		return monotonic // A stream may yet tell of other code at this address.
	}
	loaded, _ := n.jit(l.Object).Loaded(object.KeyOf(l.Object.Dump()), l.Position-inCall(l), monotonic)
	return loaded
}
