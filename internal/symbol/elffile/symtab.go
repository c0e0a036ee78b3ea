package elffile

import (
	"debug/elf"
	"fmt"
	"math"
	"strings"
)

// A symtab is an ELF symbol table, decoded in place: debug/elf would make a string of every name.
type symtab struct {
	image       *Image
	data, names []byte
	size        int // of one symbol
}

func (m *Image) symtab(kind elf.SectionType) (symtab, error) {
	t := symtab{image: m, size: elf.Sym64Size}
	if m.Class == elf.ELFCLASS32 {
		t.size = elf.Sym32Size
	}
	s := m.SectionByType(kind)
	if s == nil && kind == elf.SHT_DYNSYM && len(m.Sections) == 0 {
		t.data, t.names = m.loadedSymbols(t.size)
	}
	if s == nil {
		return t, nil
	}
	if int(s.Link) >= len(m.Sections) {
		return t, fmt.Errorf("section %s of %s has no names", s.Name, m.Path)
	}
	var err error
	if t.names, err = m.SectionData(m.Sections[s.Link]); err == nil {
		t.data, err = m.SectionData(s)
	}
	return t, err
}

func (t *symtab) len() int { return len(t.data) / t.size }

func (t *symtab) at(i int) elf.Sym64 {
	b := t.data[i*t.size:]
	order := t.image.ByteOrder
	if t.size == elf.Sym32Size {
		return elf.Sym64{
			Name: order.Uint32(b), Value: uint64(order.Uint32(b[4:])), Size: uint64(order.Uint32(b[8:])),
			Info: b[12], Other: b[13], Shndx: order.Uint16(b[14:]),
		}
	}
	return elf.Sym64{
		Name: order.Uint32(b), Info: b[4], Other: b[5], Shndx: order.Uint16(b[6:]),
		Value: order.Uint64(b[8:]), Size: order.Uint64(b[16:]),
	}
}

// section returns the section of a symbol that can name a sample, or nil.
func (t *symtab) section(sym elf.Sym64) *elf.Section {
	sections := t.image.Sections
	if len(sections) == 0 && sym.Shndx != 0 && sym.Size > 0 && sym.Name != 0 && elf.ST_TYPE(sym.Info) != elf.STT_TLS {
		return &anySection
	}
	if int(sym.Shndx) >= min(len(sections), int(elf.SHN_LORESERVE)) ||
		sym.Name == 0 || uint64(sym.Name) >= uint64(len(t.names)) {
		return nil
	}
	s := sections[sym.Shndx]
	if s.Flags&elf.SHF_ALLOC == 0 {
		return nil
	}
	switch elf.ST_TYPE(sym.Info) {
	case elf.STT_FUNC, elf.STT_GNU_IFUNC, elf.STT_OBJECT:
		return s
	case elf.STT_NOTYPE:
		// A label in assembly, unless it is one of Arm's $x and $d, which tell code from data.
		visibility := elf.ST_VISIBILITY(sym.Other)
		if visibility != elf.STV_HIDDEN && visibility != elf.STV_INTERNAL && t.names[sym.Name] != '$' &&
			(strings.Contains(s.Name, "text") || strings.Contains(s.Name, "data")) {
			return s
		}
	default:
	}
	return nil
}

// AddELF adds the functions, variables and labels of one of m's symbol tables.
func (t *Table) AddELF(m *Image, kind elf.SectionType) error {
	symbols, err := m.symtab(kind)
	if err != nil {
		return err
	}
	return t.addSymtab(symbols)
}

func (t *Table) addSymtab(symbols symtab) error {
	const stubs = 512 // room for those of a PLT
	m, base := symbols.image, t.textSize()
	if base+len(symbols.names) > math.MaxInt32 {
		return fmt.Errorf("the names in %s take over 2 GiB", m.Path)
	}
	if base == 0 {
		t.first = symbols.names
	} else {
		t.text = append(t.text, symbols.names...)
	}
	if len(t.text) > 0 && t.text[len(t.text)-1] != 0 {
		t.text = append(t.text, 0)
	}
	if n := symbols.len(); n > cap(t.Entries)-len(t.Entries) {
		t.Entries = append(make([]Entry, 0, len(t.Entries)+n+min(n, stubs)), t.Entries...)
	}
	for i := range symbols.len() {
		sym := symbols.at(i)
		section := symbols.section(sym)
		if section == nil {
			continue
		}
		if m.Machine == elf.EM_ARM && elf.ST_TYPE(sym.Info) == elf.STT_FUNC {
			sym.Value &^= 1 // marks Thumb code
		}
		e := Entry{
			Start:   sym.Value,
			End:     sym.Value + sym.Size,
			name:    uint32(base) + sym.Name,
			binding: uint8(elf.ST_BIND(sym.Info)),
		}
		if sym.Size == 0 {
			// Stopping at the section's end keeps _init from swallowing the PLT.
			e.unsized = true
			e.End = section.Addr + section.Size
		}
		t.Entries = append(t.Entries, e)
	}
	return nil
}

// AddSection adds the symbols of .symtab that lie in one section and have a size.
func (t *Table) AddSection(m *Image, section *elf.Section) error {
	symbols, err := m.symtab(elf.SHT_SYMTAB)
	for i := range symbols.len() {
		if sym := symbols.at(i); symbols.section(sym) == section && sym.Size > 0 {
			t.Add(string(CString(symbols.names, sym.Name)), sym.Value, sym.Value+sym.Size)
		}
	}
	return err
}

// IsIndirect reports whether addr is that of an IFUNC's resolver.
func (m *Image) IsIndirect(addr uint64) bool {
	for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
		symbols, _ := m.symtab(kind) // an unreadable table is empty
		for i := range symbols.len() {
			if sym := symbols.at(i); sym.Value == addr && elf.ST_TYPE(sym.Info) == elf.STT_GNU_IFUNC {
				return true
			}
		}
	}
	return false
}
