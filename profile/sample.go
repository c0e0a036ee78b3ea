package profile

import (
	"iter"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// Sample is one sample. It, and all that it refers to other than strings, is valid only until
// the loop over [Profile.Samples] advances, and must not be changed.
type Sample struct {
	Event    string // such as cpu-clock or sched:sched_switch
	Time     uint64 // nanoseconds by the recording's clock; 0 if unknown
	PID, TID int32  // -1 if unknown
	Comm     string // the thread's name at the time
	CPU      int32  // -1 if unknown

	Weight uint64 // how much of the event the sample stands for
	Unit   Unit   // of Weight
	// Labels is what else is known of the sample, such as its "cgroup".
	Labels map[string]string

	// Frames is the stack, innermost first. It is never empty.
	Frames []Frame
	// Cut says that the stack is known to lack frames of user space.
	Cut bool

	format *tracefmt.Format
	raw    []byte
}

// Unit is what a weight counts.
type Unit string

// The units. Later releases may add more.
const (
	Count       Unit = "count"
	Nanoseconds Unit = "nanoseconds"
	Bytes       Unit = "bytes"
)

func unitOf(u unit.Unit) Unit { return Unit(u.String()) }

// Frame is one function of a stack. What is unknown is left empty.
type Frame struct {
	Function string
	File     string
	Line     int    // of the sampled instruction, or of the call
	Object   string // the path of the binary, or a name such as [kernel.kallsyms]
	// Address is in the object's own terms, as addr2line takes it, if the function is known.
	// If it is not, it is the offset in the object, or without one the address in memory.
	// For a caller it is the return address.
	Address uint64
	Kind    Kind
}

// Kind says what sort of code a frame is.
type Kind string

// The kinds. Later releases may add more.
const (
	User    Kind = "user"
	Kernel  Kind = "kernel"
	JIT     Kind = "jit"
	BPF     Kind = "bpf"
	Inlined Kind = "inlined" // its code is part of the next frame's

	Interpreted Kind = "interpreted" // a function of a language such as Python, which an interpreter ran
)

func kindOf(k stack.Kind) Kind {
	switch k {
	case stack.Kernel:
		return Kernel
	case stack.JIT:
		return JIT
	case stack.Interpreted:
		return Interpreted
	case stack.BPF:
		return BPF
	case stack.Inlined:
		return Inlined
	}
	return User
}

// Field is one of a tracepoint's fields, as a sample has it. Each of its readers reports false
// for a field of another type, and for the zero Field.
type Field struct {
	field tracefmt.Field
	raw   []byte
}

// Field returns a tracepoint's field by its name, or the zero Field if the sample has none such.
func (s *Sample) Field(name string) Field {
	if s == nil || s.format == nil {
		return Field{}
	}
	field, _ := s.format.Field(name)
	return Field{field, s.raw}
}

// Fields yields a tracepoint's fields in their order, but for those that all tracepoints have.
func (s *Sample) Fields() iter.Seq[Field] {
	return func(yield func(Field) bool) {
		if s == nil || s.format == nil {
			return
		}
		for field := range s.format.Fields() {
			if !yield(Field{field, s.raw}) {
				return
			}
		}
	}
}

// Name returns the field's name.
func (f Field) Name() string { return f.field.Name() }

// Int returns an integer that an int64 can hold.
func (f Field) Int() (int64, bool) { return f.field.Int(f.raw) }

// Uint returns an address, or an integer that is not negative.
func (f Field) Uint() (uint64, bool) { return f.field.Uint(f.raw) }

// Text returns a string as the traced program wrote it, which may hold control characters.
func (f Field) Text() (string, bool) { return f.field.Text(f.raw) }

// Bytes returns a field of any type in the recorded machine's byte order. They are borrowed, as the sample is.
func (f Field) Bytes() ([]byte, bool) { return f.field.Bytes(f.raw) }
