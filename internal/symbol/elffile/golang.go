package elffile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"fmt"

	"github.com/sideband-perf/sideband/internal/symbol/gotable"
)

// goTable returns the table of functions and lines that even a stripped Go program
// has, or nil for any other binary.
func (m *Image) goTable() (*gosym.Table, error) {
	section := m.goSection()
	data, err := m.goData()
	if err != nil || len(data) == 0 || m.Class != elf.ELFCLASS64 {
		return nil, err
	}
	const headerSize, bytesPerFunction = 72, 8
	// gosym allocates by the counts of functions and files without checking them.
	if len(data) < headerSize || data[7] != 8 || m.ByteOrder.Uint64(data[8:]) > uint64(len(data))/bytesPerFunction ||
		!hasAbsoluteAddresses(m, data) && m.ByteOrder.Uint64(data[16:]) > uint64(len(data)) {
		return nil, fmt.Errorf("the Go table of %s is damaged", m.Path)
	}
	if magic := m.ByteOrder.Uint32(data); !hasAbsoluteAddresses(m, data) && magic != 0xfffffff0 && magic != 0xfffffff1 {
		return nil, fmt.Errorf("the Go table of %s is in an unknown format, perhaps of a newer Go", m.Path)
	}
	var text uint64
	if !hasAbsoluteAddresses(m, data) {
		if text = m.goText(section); text == 0 {
			return nil, fmt.Errorf("the Go table of %s does not say where its code starts", m.Path)
		}
	}
	return gosym.NewTable(nil, gosym.NewLineTable(data, text))
}

// hasAbsoluteAddresses reports whether a table is from before Go 1.18.
func hasAbsoluteAddresses(m *Image, table []byte) bool {
	magic := m.ByteOrder.Uint32(table)
	return magic == 0xfffffffa || magic == 0xfffffffb
}

// goText returns the address that the table counts from, or 0. With cgo it is not the start of .text.
func (m *Image) goText(table *elf.Section) uint64 {
	const inHeader = 3 * 8
	module := m.Section(".go.module") // since Go 1.26
	if module == nil {
		return m.pointer(table.Addr + inHeader)
	}
	// The words around it show whether the runtime's layout is still the known one.
	word := func(index uint64) uint64 { return m.pointer(module.Addr + 8*index) }
	first, last := word(20), word(21)
	text, end := word(22), word(23)
	if word(0) != table.Addr || text > first || first >= last || last > end {
		return 0
	}
	return text
}

// pointer returns the address that is stored at addr, or 0.
func (m *Image) pointer(addr uint64) uint64 {
	if data, err := m.Code(addr, 8); err == nil && len(data) == 8 && m.ByteOrder.Uint64(data) != 0 {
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

func (t *Table) addGo(functions *gosym.Table) {
	if functions != nil {
		for _, f := range functions.Funcs {
			t.Add(f.Name, f.Entry, f.End)
		}
	}
}

func (m *Image) goSection() *elf.Section {
	return cmp.Or(m.Section(".gopclntab"), m.Section(".data.rel.ro.gopclntab"))
}

// goData returns the Go table's bytes. Symbols, lines and unwinding all read them, and share one copy.
func (m *Image) goData() ([]byte, error) {
	m.goRead.Do(func() { m.goBytes, m.goErr = m.SectionData(m.goSection()) })
	return m.goBytes, m.goErr
}

// GoFunctions returns the table of a program from Go 1.18 or later, or else nil.
func (m *Image) GoFunctions() (*gotable.Table, error) {
	data, err := m.goData()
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
func (m *Image) goModule() uint64 {
	if module := m.Section(".go.module"); module != nil {
		return module.Addr
	}
	table := m.goSection().Addr
	section := m.Section(".noptrdata")
	data, _ := m.SectionData(section) // the relocations may still tell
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

// GoFuncData returns the data that holds the trees of inlined calls, or nil if the runtime's layout is unknown.
func (m *Image) GoFuncData(table *gotable.Table) []byte {
	// It is word 38 of the module in Go 1.18, word 40 from Go 1.20, and word 43 from Go 1.27.
	const firstWord, lastWord = 38, 64
	module := m.goModule()
	for word := uint64(firstWord); module != 0 && word <= lastWord; word++ {
		addr := m.pointer(module + 8*word)
		read := func(offset, size uint64) []byte {
			data, _ := m.Code(addr+offset, size) // What cannot be read fails the check.
			return data
		}
		if addr != 0 && table.IsFuncData(read) {
			return m.restOfSection(addr)
		}
	}
	return nil
}

// restOfSection returns the bytes from addr to the end of its section, or nil.
func (m *Image) restOfSection(addr uint64) []byte {
	for _, s := range m.Sections {
		if at := addr - s.Addr; s.Flags&elf.SHF_ALLOC != 0 && at < s.Size {
			if s == m.goSection() {
				data, _ := m.goData()
				return data[min(at, uint64(len(data))):]
			}
			data, _ := m.Code(addr, s.Size-at) // without it, inlined calls are unknown
			return data
		}
	}
	return nil
}
