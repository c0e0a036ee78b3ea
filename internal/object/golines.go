package object

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"sync"

	"github.com/sideband-perf/sideband/internal/gotable"
)

func (m *image) goSection() *elf.Section {
	return cmp.Or(m.Section(".gopclntab"), m.Section(".data.rel.ro.gopclntab"))
}

// goFunctions returns the table of a program from Go 1.18 or later, or else nil.
func (m *image) goFunctions() (*gotable.Table, error) {
	data, err := m.data(m.goSection())
	if err != nil || len(data) == 0 {
		return nil, err
	}
	if text := m.goText(m.goSection()); text != 0 {
		return gotable.New(data, text), nil
	}
	return nil, nil
}

// goModule returns the address of the runtime's record of the program, which starts
// with the address of the table, or 0.
func (m *image) goModule() uint64 {
	if module := m.Section(".go.module"); module != nil {
		return module.Addr
	}
	table, section := m.goSection().Addr, m.Section(".noptrdata")
	data, _ := m.data(section) // the relocations may still tell
	if at := bytes.Index(data, binary.LittleEndian.AppendUint64(nil, table)); at >= 0 {
		return section.Addr + uint64(at)
	}
	for _, name := range []string{".rela.dyn", ".rela"} {
		for rel := range m.relocations().in(name) {
			if rel.addend == table {
				return rel.slot
			}
		}
	}
	return 0
}

// goFuncData returns the data that holds the trees of inlined calls, or nil.
func (m *image) goFuncData(table *gotable.Table) []byte {
	module := m.goModule()
	if module == 0 {
		return nil
	}
	addr := m.pointer(module + table.FuncDataField())
	for _, s := range m.Sections {
		if at := addr - s.Addr; s.Flags&elf.SHF_ALLOC != 0 && at < s.Size {
			data, _ := m.code(addr, s.Size-at) // without it, inlined calls are unknown
			return data
		}
	}
	return nil
}

// withGoLines answers for Go code from the program's own table, which is always there
// and needs no expanding. It opens the other source only for other code.
func (m *image) withGoLines(open func() (lineSource, error)) (lineSource, error) {
	table, err := m.goFunctions()
	if table == nil {
		source, otherErr := open()
		return source, cmp.Or(otherErr, err)
	}
	open, funcData := sync.OnceValues(open), m.goFuncData(table)
	return func(addr uint64, places bool) ([]Line, error) {
		if f, ok := table.Find(addr); ok {
			if lines := goFrames(f, addr, funcData); lines != nil {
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

func goFrames(f gotable.Function, addr uint64, funcData []byte) (lines []Line) {
	const maxInlined = 256 // ends a damaged tree's circle
	for len(lines) < maxInlined {
		file, line, ok := f.Line(addr)
		if !ok {
			return nil
		}
		name, call, inlined := f.Inlined(addr, funcData)
		if !inlined {
			return append(lines, Line{Function: f.Name(), File: file, Line: line})
		}
		lines, addr = append(lines, Line{Function: name, File: file, Line: line}), call
	}
	return nil
}
