package names

import (
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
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
	jit := n.jit(l.Object)
	symbol, line, ok := jit.Symbol(object.KeyOf(l.Object.Dump()), l.Position-inCall(l), l.Time)
	if ok {
		f.Symbol, f.Start = symbol.Name, symbol.Start
		f.Tiered = jit.Tiered(symbol.Name)
	}
	return line
}

// jitCode returns a file with the function at a location, or nil if no jitdump gives its machine code.
func (n *Namer) jitCode(l stack.Location) *object.File {
	if l.Object.Kind != machine.Anonymous || l.Object.Dump() == nil {
		return nil
	}
	return n.jit(l.Object).Code(object.KeyOf(l.Object.Dump()), l.Position-inCall(l), l.Time)
}

// GeneratedTable returns the unwind table that the jitdump of some generated code gives for an address, or nil.
func (n *Namer) GeneratedTable(code *machine.Object, addr, monotonic uint64) *unwind.Table {
	return n.jit(code).Unwinding(object.KeyOf(code.Dump()), addr, monotonic)
}

// CodeTime tells apart the functions that a JIT has put at one address in turn. Given a
// sample's time by CLOCK_MONOTONIC, it is [stack.Locator.CodeTime].
func (n *Namer) CodeTime(l stack.Location, monotonic uint64) uint64 {
	complete := n.lookAhead()
	n.mu.RLock()
	carries := n.notes.files > 0
	n.mu.RUnlock()
	if l.Object.Dump() == nil {
		if !complete {
			return 0
		}
		return n.jit(l.Object).Listed(l.Position-inCall(l), monotonic)
	}
	if !complete && carries {
		return monotonic // A stream may yet tell of other code at this address.
	}
	loaded, _ := n.jit(l.Object).Loaded(object.KeyOf(l.Object.Dump()), l.Position-inCall(l), monotonic)
	return loaded
}
