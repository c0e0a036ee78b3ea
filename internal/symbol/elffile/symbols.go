package elffile

import (
	"debug/elf"
	"debug/gosym"
	"errors"
	"fmt"
	"sync"
)

// Symbol is a function or variable, which covers the addresses [Start, End).
type Symbol struct {
	Name       string
	Start, End uint64
}

// maxCode is the size of the largest function whose code is read.
const maxCode = 16 << 20

// CodeOf reads a symbol's machine code with read, unless it is too long to be believed.
func CodeOf(symbol Symbol, read func(addr, size uint64) ([]byte, error)) ([]byte, error) {
	size := symbol.End - symbol.Start
	if size > maxCode {
		return nil, fmt.Errorf("it is %d bytes long, and the limit is %d", size, maxCode)
	}
	return read(symbol.Start, size)
}

// Symbols is what a program or library says of its names.
type Symbols struct {
	Table Table
	// Stripped says that no full table was found, so that some functions have no symbol.
	Stripped bool
	// Import returns the symbol of another file whose address the dynamic linker stores at addr.
	Import func(addr uint64) (string, bool)
	// GoTable returns a Go program's own table, or nil. It is read at most once.
	GoTable func() (*gosym.Table, error)
}

// ReadSymbols reads every table of a binary. It calls debug for the debug file only if the
// binary is stripped. With an error, it still returns what the readable tables hold.
func ReadSymbols(binary *Image, debug func() *Image) (Symbols, error) {
	symtab := binary
	if !binary.hasSymtab() {
		symtab = debug()
	}
	var t Table
	err := t.AddELF(symtab, elf.SHT_SYMTAB)
	dynamic, dynamicErr := binary.symtab(elf.SHT_DYNSYM)
	if dynamicErr == nil {
		dynamicErr = t.addSymtab(dynamic)
	}
	err = errors.Join(err, dynamicErr)
	goTable := sync.OnceValues(binary.goTable)
	if !symtab.hasSymtab() {
		err = errors.Join(err, t.addMiniDebug(binary))
		functions, goErr := Guarded(goTable)
		t.addGo(functions)
		err = errors.Join(err, goErr)
	}
	relocations := relocations{binary, dynamic}
	t.addPLT(binary, relocations)
	t.Finish()
	if err != nil && len(t.Entries) > 0 {
		err = fmt.Errorf("one of its tables is unreadable: %w", err)
	}
	slots := sync.OnceValue(relocations.slots)
	imported := func(addr uint64) (string, bool) {
		name, ok := slots()[addr]
		return name, ok
	}
	return Symbols{Table: t, Stripped: !symtab.hasSymtab(), Import: imported, GoTable: goTable}, err
}
