package session

import (
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/stack"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Key returns the key of an object, as its mapping describes it.
func Key(o *machine.Object) object.Key {
	if o == nil {
		return object.Key{}
	}
	key := object.Key{Path: o.Path, BuildID: o.BuildID, Inode: perfdata.Inode(o.Inode)}
	switch o.Kind {
	case machine.Kernel:
		key.Kind, key.Path, key.Reference = object.Kernel, machine.KernelName, o.Path
	case machine.Module:
		key.Kind = object.Module
	case machine.Anonymous:
		key.Path = "//anon"
	}
	return key
}

// carrying is what a namer knows of the symbols in the recording.
type carrying struct {
	notes     int // how many the store has
	carried   map[*machine.Object]*object.Carried
	lookedOn  bool
	complete  bool   // the store has them all
	monotonic uint64 // the time of the sample that the loop is at, or 0 if it is by another clock
}

// absorb hands the store the symbols that are new.
func (n *namer) absorb(notes []perfdata.Symbols) {
	for ; n.notes < len(notes); n.notes++ {
		n.Store.Carry(notes[n.notes])
	}
}

// carriedFor returns what the recording has carried of an object so far, or nil.
func (n *namer) carriedFor(o *machine.Object) *object.Carried {
	n.absorb(n.source.Header().Symbols)
	c := n.carried[o]
	if c == nil && n.notes > 0 {
		if n.carried == nil {
			n.carried = map[*machine.Object]*object.Carried{}
		}
		c = n.Store.Carried(Key(o))
		n.carried[o] = c
	}
	return c
}

// name fills in a frame's symbol. It returns the file to ask for lines, if those are
// wanted and there is one, with the address in it.
func (n *namer) name(f *stack.Frame, l stack.Location, lines bool) (*object.File, uint64) {
	var back uint64
	if l.Return {
		back = 1
	}
	if c := n.carriedFor(l.Object); c != nil && !n.given[l.Object.Kind] {
		addr := c.Address(l.Position)
		symbol, looked := c.Symbol(addr - back)
		if symbol.Name != "" {
			f.Symbol, f.Start, f.Address = symbol.Name, symbol.Start, addr
		}
		// Where the recorder found no symbol, a debug file may have been installed since.
		if looked && (symbol.Name != "" && !lines || c.Original(n.key(l.Object), lines) == nil) {
			return nil, 0
		}
	}
	file, addr := n.Place(l)
	if f.Symbol == "" {
		if symbol, ok := file.Symbol(addr); ok {
			f.Symbol, f.Start, f.Address = symbol.Name, symbol.Start, addr+back
		}
	}
	return file, addr
}

// jit returns the JIT behind anonymous memory. A JIT may describe its code only as it
// exits, so its symbols can lie far beyond the samples.
func (n *namer) jit(o *machine.Object) *object.JIT {
	if !n.lookedOn {
		n.lookedOn = true
		notes, complete := n.source.AllSymbols()
		n.absorb(notes)
		n.complete = complete
	}
	n.absorb(n.source.Header().Symbols)
	return n.Store.JIT(o.PID)
}

func (n *namer) nameJIT(f *stack.Frame, l stack.Location) object.Line {
	symbol, line, ok := n.jit(l.Object).Symbol(Key(l.Object.Dump()), jitAddress(l), l.Time)
	if ok {
		f.Symbol, f.Start = symbol.Name, symbol.Start
	}
	return line
}

func jitAddress(l stack.Location) uint64 {
	if l.Return {
		return l.Position - 1
	}
	return l.Position
}

// codeTime is the stack table's CodeTime.
func (n *namer) codeTime(l stack.Location) (time uint64, varies bool) {
	if !n.symbols || n.monotonic == 0 {
		return 0, false
	}
	jit := n.jit(l.Object)
	if !n.complete && n.notes > 0 {
		return n.monotonic, true // a stream may yet tell of other code at this address
	}
	return jit.Loaded(Key(l.Object.Dump()), jitAddress(l), n.monotonic)
}

// setTime notes the time of the sample whose addresses are to be located.
func (n *namer) setTime(sample *record.Sample) {
	const clockMonotonic = 1
	n.monotonic = 0
	if a := &n.source.Layout().Attrs()[sample.Event]; a.Flags&record.FlagUseClockID != 0 && a.ClockID == clockMonotonic {
		n.monotonic = sample.Time
	}
}
