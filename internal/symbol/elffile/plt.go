package elffile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
)

// relocations are the dynamic relocations of a 64-bit binary. Damaged ones name nothing.
type relocations struct {
	image   *Image
	symbols symtab
}

type relocation struct {
	slot   uint64
	symbol []byte // empty if the addend is an address in this file
	addend uint64
}

func (m *Image) relocations() relocations {
	symbols, _ := m.symtab(elf.SHT_DYNSYM) // ReadSymbols reports the error
	return relocations{m, symbols}
}

func (r relocations) in(section string) iter.Seq[relocation] {
	return func(yield func(relocation) bool) {
		const size = 24
		data, err := r.image.SectionData(r.image.Section(section))
		if err != nil || r.image.Class != elf.ELFCLASS64 {
			return
		}
		for order := r.image.ByteOrder; len(data) >= size; data = data[size:] {
			rel := relocation{slot: order.Uint64(data), addend: order.Uint64(data[16:])}
			if i := int(elf.R_SYM64(order.Uint64(data[8:]))); i > 0 && i < r.symbols.len() {
				rel.symbol = CString(r.symbols.names, r.symbols.at(i).Name)
			}
			if !yield(rel) {
				return
			}
		}
	}
}

func (r relocations) slots() map[uint64]string {
	slots := map[uint64]string{}
	for _, section := range []string{".rela.plt", ".rela.dyn"} {
		for rel := range r.in(section) {
			if len(rel.symbol) > 0 {
				slots[rel.slot] = string(rel.symbol)
			}
		}
	}
	return slots
}

// A stub is an entry of a PLT, which jumps through a slot of the global offset table.
type stub struct{ start, end, slot uint64 }

// addPLT names each stub after the relocation of the slot that its code reads.
// Counting entries instead, as perf 6.1 does, goes wrong when the relocations are in another order.
func (t *Table) addPLT(m *Image, r relocations) {
	var lazy []uint64
	for rel := range r.in(".rela.plt") {
		lazy = append(lazy, rel.slot)
	}
	stubs := map[uint64][]stub{}
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		section := m.Section(name)
		code, err := m.SectionData(section)
		if err != nil || len(code) == 0 {
			continue
		}
		var found []stub
		switch m.Machine {
		case elf.EM_X86_64:
			found = amd64Stubs(code, section, lazy)
		case elf.EM_AARCH64:
			found = arm64Stubs(code, section.Addr)
		}
		for _, s := range found {
			stubs[s.slot] = append(stubs[s.slot], s)
		}
		// The first entry, which calls the dynamic linker, has no name of its own.
		t.Add(name, section.Addr, section.Addr+section.Size)
		t.Entries[len(t.Entries)-1].binding = uint8(elf.STB_WEAK)
	}
	t.nameStubs(stubs, r)
}

func (t *Table) nameStubs(stubs map[uint64][]stub, r relocations) {
	indirect := map[uint64][]stub{} // by the address of the function that chooses the implementation
	for _, section := range []string{".rela.plt", ".rela.dyn"} {
		for rel := range r.in(section) {
			for _, s := range stubs[rel.slot] {
				if len(rel.symbol) == 0 {
					indirect[rel.addend] = append(indirect[rel.addend], s)
				} else {
					t.Add(string(rel.symbol)+"@plt", s.start, s.end)
				}
			}
			delete(stubs, rel.slot)
		}
	}
	if len(indirect) == 0 {
		return
	}
	choosers := map[uint64]Entry{}
	for _, e := range t.Entries {
		if indirect[e.Start] != nil {
			if best, ok := choosers[e.Start]; !ok || t.compareAliases(e, best) < 0 {
				choosers[e.Start] = e
			}
		}
	}
	for addr, stubs := range indirect {
		name := fmt.Appendf(nil, "*ABS*+%#x", addr)
		if e, ok := choosers[addr]; ok {
			name, _, _ = bytes.Cut(t.rawName(e), []byte("@"))
		}
		for _, s := range stubs {
			t.Add(string(name)+"@plt", s.start, s.end)
		}
	}
}

// amd64Stubs decodes a PLT. The slots of .rela.plt are given, in order, as lazy.
func amd64Stubs(code []byte, section *elf.Section, lazy []uint64) []stub {
	const endbr64, bnd, jump, push, nop = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25", "\x68", "\x66\x90"
	size := 16
	if section.Entsize == 8 || len(code) >= 8 && string(code[:2]) == jump && string(code[6:8]) == nop {
		size = 8
	}
	var stubs []stub
	for at := 0; at+size <= len(code); at += size {
		s := stub{start: section.Addr + uint64(at), end: section.Addr + uint64(at+size)}
		body := bytes.TrimPrefix(bytes.TrimPrefix(code[at:at+size], []byte(endbr64)), []byte(bnd))
		if rest, ok := bytes.CutPrefix(body, []byte(jump)); ok && len(rest) >= 4 {
			s.slot = s.end - uint64(len(rest)-4) + uint64(int32(binary.LittleEndian.Uint32(rest)))
		} else if rest, ok := bytes.CutPrefix(body, []byte(push)); ok && len(rest) >= 4 &&
			int(binary.LittleEndian.Uint32(rest)) < len(lazy) {
			s.slot = lazy[binary.LittleEndian.Uint32(rest)]
		} else {
			continue
		}
		stubs = append(stubs, s)
	}
	return stubs
}

// arm64Stubs finds each adrp x16, PAGE; ldr x17, [x16, OFFSET] in a PLT.
func arm64Stubs(code []byte, addr uint64) []stub {
	const bti = 0xd503245f
	word := func(at int) uint32 { return binary.LittleEndian.Uint32(code[at:]) }
	var stubs []stub
	for at := 0; at+8 <= len(code); at += 4 {
		adrp := word(at)
		ldr := word(at + 4)
		pc := addr + uint64(at)
		if adrp&0x9f00001f != 0x90000010 || ldr&0xffc003ff != 0xf9400211 {
			continue
		}
		pages := int64(int32(adrp<<8)>>13)<<2 | int64(adrp>>29&3)
		s := stub{pc, addr + uint64(len(code)), pc&^0xfff + uint64(pages<<12) + uint64(ldr>>10&0xfff)*8}
		if at >= 4 && word(at-4) == bti {
			s.start -= 4
		}
		if len(stubs) > 0 {
			stubs[len(stubs)-1].end = s.start
		}
		stubs = append(stubs, s)
	}
	return stubs
}
