package machine

import (
	"iter"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/symbol/language"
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
	Language  // a function of Python or the like, whose positions are lines
)

// Object is something that holds code. Objects compare by pointer, and any goroutine
// may read one.
type Object struct {
	Kind    Kind
	ID      uint64 // tells it from the machine's other objects; never 0 once it is mapped
	Path    string // for the kernel, its reference symbol; for generated code, its name
	Name    string // as the "Shared Object" column shows it
	BuildID string // raw bytes, if the mapping carried them
	Inode   Inode  // of a file whose mapping carried none
	PID     int32  // a process that mapped it
	Base    uint64 // added to a position to give the address that is shown
	Size    uint64 // of generated code

	Function *language.Function // of the kind Language

	Loaded uint64 // a module's address
	Mapped uint64 // when a file was first mapped; 0 if before the recording
	// Life tells the Anonymous objects of processes with one id apart. It is the time of the
	// process's fork, or 1 if that came before the recording.
	Life uint64

	dump     atomic.Pointer[Object]
	replaced atomic.Bool
	// Generated code lived between these two counts of BPF loads. The machine's loads guard them.
	born, died int
	programs   []uint32 // the first of those loads, once the list has dropped them
	jumps      []jump   // guarded by the lock of loads
}

// Dump returns the jitdump that the process of an Anonymous object has mapped, or nil.
func (o *Object) Dump() *Object { return o.dump.Load() }

// Replaced reports whether another process has taken the id of an Anonymous object's.
func (o *Object) Replaced() bool { return o.replaced.Load() }

// Inode identifies a file that has no build id.
type Inode struct {
	Major, Minor       uint32
	Number, Generation uint64
}

// Mapping places part of an Object at the addresses from Start up to End.
type Mapping struct {
	Start, End uint64
	Position   uint64 // of Start in the object
	Object     *Object

	origin *origin // nil unless the machine can describe itself
}

// Space is an address space.
type Space struct {
	root    *node
	version uint64
}

// A node belongs to a treap of disjoint mappings. It never changes, so forked spaces
// share all that they have in common, and no order of mappings or forks is slow.
type node struct {
	Mapping
	rank         uint64
	below, above *node
}

// Version identifies the contents: spaces with equal versions have equal mappings.
func (s *Space) Version() uint64 { return s.version }

// Mapping returns the mapping that holds addr, which must not be changed, or nil.
func (s *Space) Mapping(addr uint64) *Mapping {
	for n := s.root; n != nil; {
		switch {
		case addr < n.Start:
			n = n.below
		case addr >= n.End:
			n = n.above
		default:
			return &n.Mapping
		}
	}
	return nil
}

// Find returns the object at addr and the position in it, or nil and addr.
func (s *Space) Find(addr uint64) (*Object, uint64) {
	if m := s.Mapping(addr); m != nil {
		return m.Object, addr - m.Start + m.Position
	}
	return nil, addr
}

// Bounds returns the start of the first mapping and the end of the last.
func (s *Space) Bounds() (start, end uint64) {
	for n := s.root; n != nil; n = n.below {
		start = n.Start
	}
	for n := s.root; n != nil; n = n.above {
		end = n.End
	}
	return start, end
}

// All yields the mappings, which must not be changed, in the order of their addresses.
func (s *Space) All() iter.Seq[*Mapping] {
	return func(yield func(*Mapping) bool) { s.root.each(yield) }
}

func (n *node) each(yield func(*Mapping) bool) bool {
	return n == nil || n.below.each(yield) && yield(&n.Mapping) && n.above.each(yield)
}

// before returns the mappings that end at or before addr.
func (n *node) before(addr uint64) *node {
	switch {
	case n == nil:
		return nil
	case n.End > addr:
		return n.below.before(addr)
	}
	return n.with(n.below, n.above.before(addr))
}

// from returns the mappings that start at or after addr.
func (n *node) from(addr uint64) *node {
	switch {
	case n == nil:
		return nil
	case n.Start < addr:
		return n.above.from(addr)
	}
	return n.with(n.below.from(addr), n.above)
}

func (n *node) with(below, above *node) *node {
	if below == n.below && above == n.above {
		return n
	}
	return &node{n.Mapping, n.rank, below, above}
}

func join(low, high *node) *node {
	switch {
	case low == nil:
		return high
	case high == nil:
		return low
	case low.rank > high.rank:
		return low.with(low.below, join(low.above, high))
	}
	return high.with(join(low, high.below), high.above)
}

func leaf(m Mapping) *node { return &node{Mapping: m, rank: rand.Uint64()} }

// place puts m over whatever was there. With no Object, it only clears the range.
func (s *Space) place(m Mapping, version uint64) {
	if m.End <= m.Start {
		return
	}
	var pieces *node
	if m.Object != nil {
		pieces = leaf(m)
	}
	if old := s.Mapping(m.Start); old != nil && old.Start < m.Start {
		head := *old
		head.End = m.Start
		pieces = join(leaf(head), pieces)
	}
	if old := s.Mapping(m.End); old != nil && old.Start < m.End {
		tail := *old
		tail.Position += m.End - tail.Start
		tail.Start = m.End
		pieces = join(pieces, leaf(tail))
	}
	s.root, s.version = join(join(s.root.before(m.Start), pieces), s.root.from(m.End)), version
}

func (s *Space) fork() *Space { return new(*s) }
