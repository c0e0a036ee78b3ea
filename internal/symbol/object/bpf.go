package object

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/bpfname"
	"github.com/sideband-perf/sideband/record"
)

// BPF returns a file for a BPF program. Its positions and addresses are those at
// which the program ran. Without its BTF, which may be nil, it has no source lines.
func (s *Store) BPF(program record.BPFProgram, btf []byte) *File {
	file := s.newFile(fmt.Sprintf("BPF program %d", program.ID), func() (contents, error) {
		types, btfErr := parseBTF(btf)
		p := bpfProgram{program, types}
		c := contents{code: p.code, lines: func() (lineSource, error) { return p.lines(), btfErr }}
		for i, f := range p.Functions {
			c.symbols.Add(p.name(i), f.Addr, f.Addr+uint64(len(f.Code)))
		}
		c.symbols.Finish()
		return c, nil
	})
	file.program = &program
	return file
}

// Program returns the BPF program that the file stands for, or nil.
func (f *File) Program() *record.BPFProgram { return f.program }

type bpfProgram struct {
	record.BPFProgram
	btf btf
}

// name returns the name that the kernel gives to a function.
func (p bpfProgram) name(i int) string {
	f := p.Functions[i]
	tag, name := f.Tag, "F"
	if i == 0 {
		tag, name = p.Tag, p.Name
	}
	if at, ok := p.btf.functions[f.TypeID]; ok {
		name = cmp.Or(p.btf.text(at), name)
	}
	return bpfname.New(tag, name).String()
}

func (p bpfProgram) function(addr uint64) (record.BPFFunction, bool) {
	for _, f := range p.Functions {
		if addr-f.Addr < uint64(len(f.Code)) {
			return f, true
		}
	}
	return record.BPFFunction{}, false
}

func (p bpfProgram) code(addr, size uint64) ([]byte, error) {
	f, ok := p.function(addr)
	if !ok {
		return nil, errors.New("the recording does not hold its code")
	}
	code := f.Code[addr-f.Addr:]
	return code[:min(size, uint64(len(code)))], nil
}

func (p bpfProgram) lines() lineSource {
	// The JIT places each function on its own, so instruction order is not address order.
	lines := slices.Clone(p.Lines)
	sorting.Stable(lines, func(a, b record.BPFLine) int { return cmp.Compare(a.Addr, b.Addr) })
	return func(addr uint64, _ bool) ([]Line, error) {
		f, ok := p.function(addr)
		i := sort.Search(len(lines), func(i int) bool { return lines[i].Addr > addr }) - 1
		if !ok || i < 0 || lines[i].Addr < f.Addr || lines[i].Line == 0 || p.btf.strings == nil {
			return nil, nil
		}
		line := lines[i]
		return []Line{{File: p.btf.text(line.File), Line: int(line.Line), Text: p.btf.text(line.Source)}}, nil
	}
}
