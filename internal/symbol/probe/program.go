package probe

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// A program is a binary of this machine in which functions are looked up by name.
type program struct {
	*elffile.Image
	functions []elffile.Symbol // under each of their names, as the linker has them
}

// openProgram reads the functions of a binary, from its debug file too. The caller closes it.
func openProgram(path string) (*program, error) {
	binary, err := elffile.Open(path, "")
	if err != nil {
		return nil, err
	}
	symbols, err := elffile.Guarded(func() (elffile.Symbols, error) { return readSymbols(binary) })
	if err != nil && len(symbols.Table.Entries) == 0 {
		_ = binary.Close() // it was only read
		return nil, fmt.Errorf("cannot read the symbols of %s: %w", path, err)
	}
	p := &program{Image: binary}
	debugOnly := binary.DebugOnly()
	for symbol := range symbols.Table.All() {
		if _, isCode := p.offset(symbol.Start); isCode || debugOnly {
			p.functions = append(p.functions, symbol)
		}
	}
	return p, nil
}

// readSymbols reads the symbols of a binary, and leaves no debug file open.
func readSymbols(binary *elffile.Image) (elffile.Symbols, error) {
	closeDebug := func() {}
	defer func() { closeDebug() }()
	return elffile.ReadSymbols(binary, func() (debug *elffile.Image) {
		debug, closeDebug = debugFile(binary)
		return debug
	})
}

// at returns the function that holds an address: under the given name if that is one of its own, or else the shortest.
func (p *program) at(addr uint64, name string) (found elffile.Symbol) {
	for _, f := range p.functions {
		switch {
		case addr < f.Start || addr >= f.End:
		case f.Name == name:
			return f
		case found.Name == "", f.Start == found.Start && len(f.Name) < len(found.Name):
			found = f
		}
	}
	if found.Name == "" { // In a stripped program only the user knows where functions start.
		return elffile.Symbol{Name: fmt.Sprintf("%#x", addr), Start: addr, End: addr + 1}
	}
	return found
}

// mayBeCopied reports whether a library exports the variable at an address. The dynamic linker may move those.
func (p *program) mayBeCopied(addr uint64) bool {
	symbols, _ := elffile.Guarded(p.DynamicSymbols) // without them nothing is exported
	for _, s := range symbols {
		if s.Value == addr {
			return p.Section(".interp") == nil || strings.Contains(filepath.Base(p.Path), ".so")
		}
	}
	return false
}

// offset returns where in the file the code at addr is.
func (p *program) offset(addr uint64) (uint64, bool) { return fileOffset(p.Image, addr, elf.PF_X) }

// fileOffset returns where in the file addr is, if that is in a segment with a permission.
func fileOffset(binary *elffile.Image, addr uint64, permission elf.ProgFlag) (uint64, bool) {
	for _, s := range binary.Progs {
		if s.Type == elf.PT_LOAD && s.Flags&permission != 0 && addr-s.Vaddr < s.Filesz {
			return s.Off + addr - s.Vaddr, true
		}
	}
	return 0, false
}

// isGo reports whether the code at addr runs on a goroutine's stack, or may do so.
func (p *program) isGo(addr uint64) bool {
	functions, err := elffile.Guarded(p.GoFunctions)
	if err != nil || functions == nil {
		return err != nil || p.Section(".go.buildinfo") != nil
	}
	_, found := functions.Find(addr)
	return found
}

// defaultVersion returns the address that new programs get for a name that a library has in several versions.
func (p *program) defaultVersion(name string) (addr uint64, versioned bool) {
	symbols, _ := elffile.Guarded(p.DynamicSymbols) // without them there are no versions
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
