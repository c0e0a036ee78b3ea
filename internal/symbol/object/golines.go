package object

import (
	"cmp"
	"debug/gosym"
	"fmt"
	"sync"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/gotable"
)

// withGoLines answers for Go code from the program's own table, which is always there
// and needs no expanding. It opens the other source only for other code.
func withGoLines(m *elffile.Image, open func() (lineSource, error), hasDWARF func() bool) (lineSource, error) {
	table, err := m.GoFunctions()
	if table == nil {
		source, otherErr := open()
		return source, cmp.Or(otherErr, err)
	}
	funcData := m.GoFuncData(table)
	if funcData == nil {
		return withoutGoInlining(m, open, hasDWARF())
	}
	open = sync.OnceValues(open)
	return func(addr uint64, places bool) ([]Line, error) {
		if f, ok := table.Find(addr); ok {
			if lines := goFrames(f, addr, funcData, places); lines != nil {
				return lines, nil
			}
		}
		other, err := open()
		if other == nil {
			return nil, err
		}
		return other(addr, places)
	}, nil
}

// withoutGoInlining is for a Go program whose trees of inlined calls were not found. DWARF has them too.
func withoutGoInlining(m *elffile.Image, open func() (lineSource, error), hasDWARF bool) (lineSource, error) {
	source, err := open()
	if err == nil && !hasDWARF {
		err = fmt.Errorf("the inlined functions of %s are unknown: it has no DWARF, and the layout of its Go "+
			"runtime is new to sideband.\nBuild it without -ldflags=-w or -s", m.Path)
	}
	return source, err
}

func goFrames(f gotable.Function, addr uint64, funcData []byte, places bool) (lines []Line) {
	const maxInlined = 256 // ends a damaged tree's circle
	for len(lines) < maxInlined {
		var line Line
		if places {
			var ok bool
			if line.File, line.Line, ok = f.Line(addr); !ok {
				return nil
			}
		}
		call, inlined := f.Inlined(addr, funcData)
		if !inlined {
			line.Function = f.Name()
			line.FirstLine = f.FirstLine()
			return append(lines, line)
		}
		line.Function = call.Name
		line.FirstLine = call.FirstLine
		lines = append(lines, line)
		addr = call.Address
	}
	return nil
}

// inGoTable returns a test for the addresses that the table of a Go program describes.
func inGoTable(m *elffile.Image) func(addr uint64) bool {
	open := sync.OnceValues(m.GoFunctions)
	return func(addr uint64) bool {
		table, _ := open() // The source of lines reports the error.
		_, found := table.Find(addr)
		return found
	}
}

func goLines(functions *gosym.Table) lineSource {
	if functions == nil {
		return nil
	}
	return func(addr uint64, _ bool) ([]Line, error) {
		file, line, function := functions.PCToLine(addr)
		if function == nil || line <= 0 {
			return nil, nil
		}
		return []Line{{Function: function.Name, File: file, Line: line}}, nil
	}
}
