package object

import (
	"debug/elf"
	"fmt"
	"slices"

	"github.com/ianlancetaylor/demangle"
)

// Program is a binary of this machine in which functions are looked up by name.
type Program struct {
	Path      string
	Functions []Symbol // under each of their names, as the linker has them

	*File
	binary *image
}

// OpenProgram reads the functions of a binary, from its debug file too. The caller closes it.
func OpenProgram(path string) (*Program, error) {
	store := NewStore(Options{})
	binary, err := store.open(path, "")
	if err != nil {
		_ = store.Close()
		return nil, err
	}
	p := &Program{Path: path, File: store.File(Key{Path: path}), binary: binary}
	if p.Load(); p.err != nil && len(p.symbols.entries) == 0 {
		_ = p.Close()
		return nil, fmt.Errorf("cannot read the symbols of %s: %w", path, p.err)
	}
	for _, e := range slices.Concat(p.symbols.entries, p.symbols.aliases) {
		if _, isCode := p.Offset(e.start); isCode || binary.debugOnly() {
			p.Functions = append(p.Functions, Symbol{p.symbols.name(e), e.start, e.end})
		}
	}
	return p, nil
}

// Close closes the files.
func (p *Program) Close() error { return p.store.Close() }

// Offset returns where in the file the code at addr is.
func (p *Program) Offset(addr uint64) (uint64, bool) {
	for _, s := range p.binary.Progs {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && addr-s.Vaddr < s.Filesz {
			return s.Off + addr - s.Vaddr, true
		}
	}
	return 0, false
}

// Entry returns the address at which the program starts.
func (p *Program) Entry() uint64 { return p.binary.Entry }

// IsGo reports whether the code at addr runs on a goroutine's stack, or may do so.
func (p *Program) IsGo(addr uint64) bool {
	functions, err := guarded(p.binary.goFunctions)
	if err != nil || functions == nil {
		return err != nil || p.binary.Section(".go.buildinfo") != nil
	}
	_, found := functions.Find(addr)
	return found
}

// IsIndirect reports whether addr is that of an IFUNC's resolver.
func (p *Program) IsIndirect(addr uint64) bool {
	for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
		symbols, _ := p.binary.symtab(kind) // an unreadable table is empty
		for i := range symbols.len() {
			if sym := symbols.at(i); sym.Value == addr && elf.ST_TYPE(sym.Info) == elf.STT_GNU_IFUNC {
				return true
			}
		}
	}
	return false
}

// DefaultVersion returns the address that new programs get for a name that a library has in several versions.
func (p *Program) DefaultVersion(name string) (addr uint64, versioned bool) {
	symbols, _ := guarded(p.binary.DynamicSymbols) // without them there are no versions
	for _, s := range symbols {
		switch {
		case s.Name != name || !s.HasVersion:
		case s.VersionIndex.IsHidden():
			versioned = true
		default:
			addr = s.Value
		}
	}
	return addr, versioned
}

// SourceNames returns a C++ or Rust name without and with its parameters, and any other unchanged.
func SourceNames(name string) (plain, full string) {
	if plain = demangled(name); plain == name {
		return name, name
	}
	full, err := guarded(func() (string, error) { return demangle.ToString(name, demangle.MaxLength(maxDemangledBits)) })
	if err != nil {
		return plain, plain
	}
	return plain, full
}
