package perfdata

import (
	"io"
	"slices"

	"github.com/sideband-perf/sideband/record"
)

// SymbolSource says what a set of [Symbols] was taken from.
type SymbolSource uint32

// The sources of symbols.
const (
	FromFile SymbolSource = 1 + iota // a program, a library or the vDSO
	FromKernel
	FromModule
	FromPerfMap // a JIT's /tmp/perf-PID.map
	FromJITDump
)

// Symbols holds some of the symbols of one binary or one JIT. A recording has any
// number for each, which add up.
type Symbols struct {
	Source  SymbolSource
	Path    string // as the mapping gives it; for a perf map, as its process knows it
	BuildID []byte
	Inode   Inode // of a file that was mapped without a build id; for a JIT, Generation is the time of its fork
	PID     int32 // of a JIT

	Size     uint64 // of the file; for a perf map, 0 unless it is older than the recording
	Modified uint64 // in nanoseconds since 1970; for a perf map, when its process started
	HasLines bool   // the file had source lines, which are not carried

	Segments []Segment
	List     []Symbol
	Parts    []FilePart // what it takes to unwind stack dumps
}

// Inode identifies a file as a [record.Mmap] does. Generation is 0 if it is unknown.
type Inode struct {
	Major, Minor       uint32
	Number, Generation uint64
}

// Segment gives the address of a range of positions. A position is an offset in a
// file, from the kernel's reference symbol, or from a module's start.
type Segment struct {
	Position, Addr, Size uint64
}

// Symbol covers the addresses from Start up to End. Without a name, it says that the
// recorder found no symbol there.
type Symbol struct {
	Name       string // as the linker has it
	Start, End uint64
	// Time is when a jitdump's code was loaded, by CLOCK_MONOTONIC. In a perf map it
	// is the entry's rank: a higher one replaces a lower. A rank from 1<<32 up is also a time
	// by that clock, shortly before the entry was written.
	Time  uint64
	Lines []SymbolLine // of a jitdump's code, by offset

	// Code is the machine code that a jitdump gives, and Unwinding its .eh_frame. Either may be empty.
	Code, Unwinding []byte
}

// SymbolLine gives the source of the code from Offset in its symbol to the next line.
type SymbolLine struct {
	Offset, Line uint32
	File         string
}

// FilePart is a copy of a range of a file.
type FilePart struct {
	Offset uint64
	Data   []byte
}

func (c *codec) counted(v *[]byte) {
	n := uint32(len(*v))
	c.U32(&n)
	c.Owned(v, uint64(n))
}

// name moves a length and a string with no padding.
func (c *codec) name(v *string) {
	n := uint32(len(*v))
	c.U32(&n)
	if c.Encoding {
		c.Out = append(c.Out, *v...)
	} else {
		*v = string(c.In.Bytes(uint64(n)))
	}
}

func (s *Symbols) fields(c *codec) {
	c.U32((*uint32)(&s.Source))
	c.name(&s.Path)
	c.counted(&s.BuildID)
	c.U32(&s.Inode.Major)
	c.U32(&s.Inode.Minor)
	c.U64(&s.Inode.Number)
	c.U64(&s.Inode.Generation)
	c.I32(&s.PID)
	c.U64(&s.Size)
	c.U64(&s.Modified)
	c.Bool(&s.HasLines)
	list(c, &s.Segments, 24, func(g *Segment) {
		c.U64(&g.Position)
		c.U64(&g.Addr)
		c.U64(&g.Size)
	})
	list(c, &s.List, 32, c.symbol)
	list(c, &s.Parts, 12, func(p *FilePart) {
		c.U64(&p.Offset)
		c.counted(&p.Data)
	})
	// An older note ends here, and so does one with nothing more to say.
	hasCode := func(s Symbol) bool { return len(s.Code)+len(s.Unwinding) > 0 }
	if c.Encoding && !slices.ContainsFunc(s.List, hasCode) || !c.Encoding && c.In.Len() == 0 {
		return
	}
	for i := range s.List {
		c.counted(&s.List[i].Code)
		c.counted(&s.List[i].Unwinding)
	}
}

func (c *codec) symbol(s *Symbol) {
	c.U64(&s.Start)
	c.U64(&s.End)
	c.U64(&s.Time)
	c.name(&s.Name)
	var previous string
	list(c, &s.Lines, 9, func(l *SymbolLine) {
		c.U32(&l.Offset)
		c.U32(&l.Line)
		same := l.File == previous
		c.Bool(&same)
		if !same {
			c.name(&l.File)
			previous = l.File
		} else if !c.Encoding {
			l.File = previous
		}
	})
}

// AddSymbols writes symbols at once, so that they outlive a writer that is killed.
func (w *Writer) AddSymbols(s Symbols) error {
	if err := w.ready(); err != nil {
		return err
	}
	c := encoder(w.big)
	s.fields(c)
	if c.Err() != nil {
		return c.Err()
	}
	_, err := w.note(noteSymbols, c.Out)
	return err
}

// AllSymbols returns what [Header.Symbols] will hold once the records are read, at the
// cost of another pass over them. It reports false for a stream, which has no way ahead.
func (r *Reader) AllSymbols() ([]Symbols, bool) {
	if r == nil || r.whole == nil {
		return nil, false
	}
	ahead, err := NewReader(io.NewSectionReader(r.whole, 0, r.whole.Size()))
	if err != nil {
		return nil, false
	}
	ahead.Records()(func(record.Raw, error) bool { return true }) // r reports any damage
	return ahead.header.Symbols, true
}
