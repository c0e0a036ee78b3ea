// Package waits knows how a recording holds the time that threads spend off the CPU, and has
// the stages that read it. docs/reference/file-format.md describes the format.
package waits

import (
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// EventName is perf's name for the event whose samples are waits. A sample's period is nanoseconds.
const EventName = "offcpu-time"

// IsEvent reports whether an event's samples are waits.
func IsEvent(name string) bool { return strings.HasPrefix(name, EventName) }

// Fields are those of our samples. Transaction holds [Details]. Weight is how long before the
// sample's time the wait ended. There must be no raw data, which perf would take for its own.
const Fields = record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime | record.SampleCPU |
	record.SamplePeriod | record.SampleCallchain | record.SampleWeight | record.SampleTransaction

// State says why a thread was not running. Recordings store the numbers.
type State uint8

// The states.
const (
	Unknown         State = iota // records were lost
	Sleeping                     // until an event or a signal
	Uninterruptible              // mostly for a disk, or a lock of the kernel
	Preempted                    // it had work to do, and lost the CPU
	Runnable                     // it has been woken, or is new, and has no CPU yet
	Blocked                      // sleeping or uninterruptible, and nothing says which

	States // their number
)

// Running is the value of the state's label for time on a CPU.
const Running = "running"

// String returns the value of the state's label.
func (s State) String() string {
	if s >= States {
		s = Unknown
	}
	return [...]string{"unknown", "sleeping", "uninterruptible", "preempted", "runnable", "blocked"}[s]
}

// Interrupt is the waker of a wait that no thread has ended: a timer or a device has.
const Interrupt = -1

// Details are what a sample says of its wait.
type Details struct {
	State State
	Waker int32 // a thread, Interrupt, or 0 if it is unknown
}

// Pack returns the details as a sample holds them.
func (d Details) Pack() uint64 { return uint64(uint32(d.Waker))<<32 | uint64(d.State) }

func unpack(word uint64) Details { return Details{State: State(word), Waker: int32(word >> 32)} }

// Row stands in for the stack of time that has none. It is an address at which no kernel has
// code, and which a recording names as it does generated code, so that perf shows the name too.
type Row uint64

// The rows.
const (
	NoStack Row = 0x10 // a wait whose stack was not seen
	Short   Row = 0x20 // the sum of waits under the threshold
	Lost    Row = 0x30 // time whose records were lost
	// Unsampled is time on a CPU that no sample stands for. Only [Wall] makes it.
	Unsampled Row = 0x40
)

// Symbols returns the records that name the rows.
func Symbols() []*record.Ksymbol {
	symbol := func(r Row, name string) *record.Ksymbol {
		return &record.Ksymbol{Addr: uint64(r), Len: 0x10, Kind: record.KsymbolOutOfLine, Name: name}
	}
	return []*record.Ksymbol{
		symbol(NoStack, "[no stack]"),
		symbol(Short, "[short waits]"),
		symbol(Lost, "[lost records]"),
		symbol(Unsampled, "[running, not sampled]"),
	}
}

// Chain returns the row as a call chain.
func (r Row) Chain() []uint64 { return []uint64{record.ContextKernel, uint64(r)} }
