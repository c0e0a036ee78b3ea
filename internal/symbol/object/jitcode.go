package object

import (
	"cmp"
	"debug/elf"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/perfdata"
)

// The limits on the machine code that is taken from one jitdump.
const (
	maxFunctionCode = 1 << 20
	maxCarriedCode  = 64 << 20
)

// A compilation identifies one piece of a JIT's code.
type compilation struct {
	name             string
	start, end, time uint64
}

func compilationOf(s *perfdata.Symbol) compilation {
	return compilation{s.Name, s.Start, s.End, s.Time}
}

// readCode returns the machine code of a symbol that was parsed from file, or nil.
func (d *jitDump) readCode(file io.ReaderAt, s *perfdata.Symbol) []byte {
	offset, known := d.codeAt[compilationOf(s)]
	if !known || s.End-s.Start > maxFunctionCode {
		return nil
	}
	code := make([]byte, s.End-s.Start)
	if _, err := file.ReadAt(code, offset); err != nil {
		return nil
	}
	return code
}

// ranAt returns the one compilation that can have been at an address at a time, or nil.
func (h history) ranAt(list []perfdata.Symbol, time uint64) *perfdata.Symbol {
	if len(h.symbols) == 1 {
		return &list[h.symbols[0]]
	}
	h.oneName = false // Code of the same name may differ.
	return h.at(list, time)
}

// Code returns a file that holds the one function at addr, or nil if its machine code is
// unknown. Its addresses are those at which the code ran. The arguments are those of Symbol.
func (j *JIT) Code(dump Key, addr, time uint64) *File {
	if dump.Path == "" {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	h, list := j.inDump(dump, addr, time)
	s := h.ranAt(list, time)
	if s == nil {
		return nil
	}
	file, known := j.files[compilationOf(s)]
	if !known {
		if j.files == nil {
			j.files = map[compilation]*File{}
		}
		file = j.newCodeFile(dump, *s)
		j.files[compilationOf(s)] = file
	}
	return file
}

func (j *JIT) newCodeFile(dump Key, s perfdata.Symbol) *File {
	if len(s.Code) == 0 && j.dumpParser != nil {
		if file, err := j.openDump(dump); err == nil {
			s.Code = j.dumpParser.readCode(file, &s)
			_ = file.Close() // It was only read.
		}
	}
	if uint64(len(s.Code)) != s.End-s.Start {
		return nil
	}
	var c contents
	c.symbols.Add(j.shown(s.Name), s.Start, s.End)
	c.symbols.Finish()
	c.code = func(addr, size uint64) ([]byte, error) {
		if addr < s.Start || addr >= s.End {
			return nil, errors.New("the jitdump does not hold its code")
		}
		code := s.Code[addr-s.Start:]
		return code[:min(size, uint64(len(code)))], nil
	}
	lines := func(addr uint64, _ bool) ([]Line, error) { return []Line{lineAt(&s, addr)}, nil }
	c.lines = func() (lineSource, error) { return lines, nil }
	c.imports = func(addr uint64) (string, bool) { return j.startingAt(dump, addr) }
	return j.store.newFile(dump.Path, func() (contents, error) { return c, nil })
}

// startingAt names the target of a call, if the recording knows of only one function there.
func (j *JIT) startingAt(dump Key, addr uint64) (string, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, list := j.inDump(dump, addr, 0)
	if s := h.ranAt(list, 0); s != nil && s.Start == addr {
		return j.shown(s.Name), true
	}
	return "", false
}

// Unwinding returns the table that the jitdump gives for the code at addr, or nil. The arguments are those of Symbol.
func (j *JIT) Unwinding(dump Key, addr, time uint64) *unwind.Table {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, list := j.inDump(dump, addr, time)
	return j.tables.of(machineOf(cmp.Or(j.store.options.Arch, runtime.GOARCH)), h.ranAt(list, time))
}

// jitTables keeps the unwind tables of a JIT's functions.
type jitTables map[compilation]*unwind.Table

func (t *jitTables) of(machine elf.Machine, s *perfdata.Symbol) *unwind.Table {
	switch {
	case s == nil:
		return nil
	case len(s.Unwinding) == 0 && isResumed(s.Name):
		return unwind.Resumed()
	case len(s.Unwinding) == 0:
		return nil
	}
	table, known := (*t)[compilationOf(s)]
	if !known {
		if *t == nil {
			*t = jitTables{}
		}
		table = unwind.NewGeneratedTable(machine, unwind.Extent{Start: s.Start, End: s.End}, s.Unwinding)
		(*t)[compilationOf(s)] = table
	}
	return table
}

// GrowingDump gives the unwind tables of a jitdump that is still being written. It is safe for concurrent use.
type GrowingDump struct {
	mu      sync.Mutex
	file    JITFile // nil once it is of no more use
	parser  jitDump
	symbols ranges
	tables  jitTables
	resumes bool   // it has code that [isResumed]
	readAt  uint64 // the time of the latest sample for which the file was read
}

// NewGrowingDump returns a reader of a file, which stays the caller's.
func NewGrowingDump(file JITFile) *GrowingDump { return &GrowingDump{file: file} }

func (g *GrowingDump) add(s perfdata.Symbol) {
	g.resumes = g.resumes || isResumed(s.Name)
	g.symbols.add(s)
}

// Unwinding returns the table of the code that was at addr at a time, or nil. The time is
// CLOCK_MONOTONIC's, or 0 if that is unknown.
func (g *GrowingDump) Unwinding(addr, time uint64) *unwind.Table {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A JIT describes code before it runs it, so one reading serves all frames of all earlier samples.
	if g.file != nil && (time == 0 || time > g.readAt) {
		g.readAt = time
		// Whoever carries the symbols reports an error.
		if err := readJIT(&g.parser, g.file, false, g.add); err != nil || g.parser.isV8 {
			g.file, g.parser, g.symbols = nil, jitDump{}, ranges{}
		}
	}
	if !g.parser.hasUnwinding && !g.resumes {
		return nil
	}
	h := history{symbols: g.symbols.covering(addr)}
	return g.tables.of(machineOf(runtime.GOARCH), h.ranAt(g.symbols.list, time))
}
