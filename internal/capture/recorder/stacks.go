package recorder

import (
	"cmp"
	"runtime"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/record"
)

// The ways to get a user stack, as --call-graph and an event's term spell them.
const (
	FramePointers = "fp"
	Dumps         = "dwarf"  // store registers and the top of the stack
	Unwound       = "unwind" // unwind those while recording, and store only the chain
)

// The sizes of a stack dump. A record's size must fit in 16 bits.
const (
	DefaultDumpSize = 8192
	MaxDumpSize     = 65528
)

const dumpFields = record.SampleRegsUser | record.SampleStackUser

// chooseStacks sets an event up for its call chains, and leaves their method in its spec.
func (s Sampling) chooseStacks(spec *record.Spec) {
	a := &spec.Attr
	if spec.CallGraph == "" && s.CallGraph {
		spec.CallGraph = cmp.Or(s.StackMethod, FramePointers)
	}
	if spec.CallGraph == "" || spec.CallGraph == "no" {
		return
	}
	a.SampleType |= record.SampleCallchain
	a.SampleMaxStack = cmp.Or(a.SampleMaxStack, s.MaxStack)
	if spec.CallGraph == FramePointers || a.Flags&record.FlagExcludeCallchainUser != 0 {
		spec.CallGraph = FramePointers
		a.SampleStackUser = 0
		// Frame pointers pass over the caller of a function that has made no frame.
		link := unwind.LinkRegister(object.MachineOf(runtime.GOARCH))
		if link != 0 && a.Flags&record.FlagExcludeCallchainUser == 0 {
			a.SampleType |= record.SampleRegsUser
			a.SampleRegsUser |= link
		}
		return
	}
	a.SampleType |= dumpFields
	a.SampleRegsUser |= unwind.SampledRegisters(object.MachineOf(runtime.GOARCH))
	a.SampleStackUser = cmp.Or(a.SampleStackUser, s.DumpSize, DefaultDumpSize)
	if spec.CallGraph == Dumps {
		a.Flags |= record.FlagExcludeCallchainUser
	}
}

// asStored returns an event's attr as the sink sees it.
func asStored(spec record.Spec) record.Attr {
	a := spec.Attr
	if spec.CallGraph == Unwound {
		a.SampleType &^= dumpFields
		a.SampleRegsUser = 0 // The dump's size stays, so that a reader knows whether a larger one would help.
	}
	return a
}
