package stack

import (
	"fmt"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/record"
)

// Unknown stands where an address lies in no object.
const Unknown = "[unknown]"

// Kind says what sort of code a frame is, so that nothing has to be told by its name.
type Kind uint8

// The kinds.
const (
	User        Kind = iota
	Kernel           // with its modules
	JIT              // made at run time, in user space
	BPF              // a BPF function, or a trampoline that leads to one
	Inlined          // a function whose code is part of the next frame's
	Command          // no code: a view may put a thread's name above its stacks
	Interpreted      // a function of a language, which an interpreter ran
)

// Kind returns the kind of the frame that holds a location.
func (l Location) Kind() Kind {
	switch o := l.Object; {
	case o != nil && o.IsBPF():
		return BPF
	case o != nil && o.Kind == machine.Language:
		_, kind := language.Place(l.Position)
		return [...]Kind{language.Interpreted: Interpreted, language.Compiled: JIT, language.Inlined: Inlined, 3: JIT}[kind]
	case o != nil && o.Kind == machine.Anonymous:
		return JIT
	case l.Mode == record.ModeKernel || l.Mode == record.ModeGuestKernel:
		return Kernel
	}
	return User
}

// Frame is a Location with its names.
type Frame struct {
	Object     string // as the "Shared Object" column shows it
	Path       string // as in machine.Object
	Kind       Kind
	ObjectKind machine.Kind
	Mode       record.Mode
	Tiered     bool   // the function has one name in all of its compilations, each with its own Start
	FirstLine  int32  // of a Go function's declaration, if lines were asked for
	Address    uint64 // as perf shows it: the object's own address if it is known
	Symbol     string // empty if unknown
	Start      uint64 // the symbol's address; for an inlined one, that of the function that holds it
	Source            // if it was asked for and is known
}

// Source is a place in the source.
type Source struct {
	File string
	Line int
}

// Name returns the symbol, marked if it was inlined, or else the address.
func (f *Frame) Name() string {
	if f.Kind == Inlined {
		return f.Symbol + " (inlined)"
	}
	if f.Symbol != "" {
		return f.Symbol
	}
	return fmt.Sprintf("%#x", f.Address)
}

// Marked returns the name after the mark of its level, as the "Symbol" column shows it.
func (f *Frame) Marked() string {
	if f.Symbol == "" {
		return fmt.Sprintf("[%c] 0x%016x", f.Level(), f.Address)
	}
	return "[" + string(f.Level()) + "] " + f.Name()
}

// Level returns perf's one-letter mark for the privilege level.
func (f *Frame) Level() byte { return "Hk.Hgu??"[f.Mode&7] }

// Near reports whether two locations are so close that, for want of symbols, they count as one function.
func (l Location) Near(other Location) bool {
	const reach = 256
	return l.Object == other.Object && l.Position-other.Position+reach <= 2*reach
}
