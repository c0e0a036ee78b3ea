package stack

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/record"
)

// Unknown stands where an address lies in no object.
const Unknown = "[unknown]"

// Frame is a Location with its names.
type Frame struct {
	Object  string // as the "Shared Object" column shows it
	Path    string // as in machine.Object
	Kind    machine.Kind
	Mode    record.Mode
	Address uint64 // as perf shows it: the object's own address if it is known
	Symbol  string // empty if unknown
	Start   uint64 // the symbol's address
	File    string // the source, if it was asked for and is known
	Line    int
	Inlined bool // Symbol was inlined into the function at Start
}

// Name returns the symbol, marked if it was inlined, or else the address.
func (f *Frame) Name() string {
	if f.Inlined {
		return f.Symbol + " (inlined)"
	}
	if f.Symbol != "" {
		return f.Symbol
	}
	return fmt.Sprintf("%#x", f.Address)
}

// Level returns perf's one-letter mark for the privilege level.
func (f *Frame) Level() byte { return "Hk.Hgu??"[f.Mode&7] }
