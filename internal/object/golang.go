package object

import (
	"debug/elf"
	"debug/gosym"
	"fmt"
)

// goTable returns the table of functions and lines that even a stripped Go program
// has, or nil for any other binary.
func (m *image) goTable() (*gosym.Table, error) {
	section := m.goSection()
	data, err := m.data(section)
	if err != nil || len(data) == 0 || m.Class != elf.ELFCLASS64 {
		return nil, err
	}
	const headerSize, bytesPerFunction = 72, 8
	// gosym allocates by the counts of functions and files without checking them.
	if len(data) < headerSize || data[7] != 8 || m.ByteOrder.Uint64(data[8:]) > uint64(len(data))/bytesPerFunction ||
		!hasAbsoluteAddresses(m, data) && m.ByteOrder.Uint64(data[16:]) > uint64(len(data)) {
		return nil, fmt.Errorf("the Go table of %s is damaged", m.path)
	}
	var text uint64
	if !hasAbsoluteAddresses(m, data) {
		if text = m.goText(section); text == 0 {
			return nil, fmt.Errorf("the Go table of %s does not say where its code starts", m.path)
		}
	}
	return gosym.NewTable(nil, gosym.NewLineTable(data, text))
}

// hasAbsoluteAddresses reports whether a table is from before Go 1.18.
func hasAbsoluteAddresses(m *image, table []byte) bool {
	magic := m.ByteOrder.Uint32(table)
	return magic == 0xfffffffa || magic == 0xfffffffb
}

// goText returns the address that the table counts from. With cgo it is not the start of .text.
func (m *image) goText(table *elf.Section) uint64 {
	const inModule, inHeader = 22 * 8, 3 * 8
	if module := m.Section(".go.module"); module != nil { // since Go 1.26
		return m.pointer(module.Addr + inModule)
	}
	return m.pointer(table.Addr + inHeader)
}

// pointer returns the address that is stored at addr, or 0.
func (m *image) pointer(addr uint64) uint64 {
	if data, err := m.code(addr, 8); err == nil && len(data) == 8 && m.ByteOrder.Uint64(data) != 0 {
		return m.ByteOrder.Uint64(data)
	}
	for _, section := range []string{".rela.dyn", ".rela"} {
		for rel := range m.relocations().in(section) {
			if rel.slot == addr {
				return rel.addend
			}
		}
	}
	return 0
}

func (t *table) addGo(functions *gosym.Table) {
	if functions != nil {
		for _, f := range functions.Funcs {
			t.add(f.Name, f.Entry, f.End)
		}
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
