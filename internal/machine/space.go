package machine

import (
	"slices"
	"sort"
)

// Kind says what sort of code an Object holds.
type Kind uint8

// The kinds of Object.
const (
	File      Kind = iota // a user-space file, or a special mapping such as [vdso]
	Anonymous             // user memory with no file behind it: a JIT's output
	Kernel
	Module
	Generated // kernel code made at run time: a BPF function or a trampoline
)

// Object is something that holds code. Objects compare by pointer.
type Object struct {
	Kind    Kind
	Path    string // for the kernel, its reference symbol; for generated code, its name
	Name    string // as the "Shared Object" column shows it
	BuildID string // raw bytes, if the mapping carried them
	PID     int32  // a process that mapped it
	Base    uint64 // added to a position to give the address that is shown
	Size    uint64 // of generated code

	// Generated code lived between these two counts of BPF loads.
	born, died int
}

// Mapping places part of an Object at the addresses from Start up to End.
type Mapping struct {
	Start, End uint64
	Position   uint64 // of Start in the object
	Object     *Object
}

// Space is an address space.
type Space struct {
	mappings []Mapping // sorted and disjoint
	shared   bool      // another space has the same slice, so copy before changing it
	version  uint64
}

// Version identifies the contents: spaces with equal versions have equal mappings.
func (s *Space) Version() uint64 { return s.version }

// after returns the index of the first mapping that ends after addr.
func (s *Space) after(addr uint64) int {
	return sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].End > addr })
}

// Find returns the object at addr and the position in it, or nil and addr.
func (s *Space) Find(addr uint64) (*Object, uint64) {
	if i := s.after(addr); i < len(s.mappings) && s.mappings[i].Start <= addr {
		m := &s.mappings[i]
		return m.Object, addr - m.Start + m.Position
	}
	return nil, addr
}

// place puts m over whatever was there. With no Object, it only clears the range.
func (s *Space) place(m Mapping, version uint64) {
	if m.End <= m.Start {
		return
	}
	if s.shared {
		s.mappings, s.shared = slices.Clone(s.mappings), false
	}
	first := s.after(m.Start)
	last := first
	for last < len(s.mappings) && s.mappings[last].Start < m.End {
		last++
	}
	pieces := make([]Mapping, 0, 3)
	if first < last && s.mappings[first].Start < m.Start {
		head := s.mappings[first]
		head.End = m.Start
		pieces = append(pieces, head)
	}
	if m.Object != nil {
		pieces = append(pieces, m)
	}
	if first < last && s.mappings[last-1].End > m.End {
		tail := s.mappings[last-1]
		tail.Position += m.End - tail.Start
		tail.Start = m.End
		pieces = append(pieces, tail)
	}
	s.mappings, s.version = slices.Replace(s.mappings, first, last, pieces...), version
}

func (s *Space) fork() *Space {
	s.shared = true
	child := *s
	return &child
}
