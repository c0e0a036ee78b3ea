// Package gotable reads, in place, the table of functions that even a stripped Go
// program has: their frame sizes, lines and inlined calls. It knows the format of
// Go 1.18 and later, on 64-bit little-endian machines.
package gotable

import (
	"encoding/binary"
	"sort"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/sideband-perf/sideband/internal/wire"
)

// Table is a program's .gopclntab. It is safe for concurrent use.
type Table struct {
	text, quantum uint64
	startLines    bool // since Go 1.20
	count         int

	names, units, files, values, functions []byte

	decoded     sync.Map                          // by a table's offset in values: a *decodedTable
	recent      [256]atomic.Pointer[decodedTable] // some of those, which are quicker to find
	decodedRuns atomic.Int64
}

// New returns the table in data, whose addresses count from text, or nil if it is in another format.
func New(data []byte, text uint64) *Table {
	const go118, go120 = 0xfffffff0, 0xfffffff1
	c := wire.New(data, false)
	magic := c.U32()
	c.U16() // padding
	quantum := c.U8()
	pointerSize := c.U8()
	count := c.U64()
	c.U64() // the number of files
	c.U64() // the start of the code, which the caller knows better
	t := &Table{text: text, quantum: uint64(quantum), startLines: magic == go120}
	for _, part := range []*[]byte{&t.names, &t.units, &t.files, &t.values, &t.functions} {
		*part = from(data, c.U64())
	}
	if c.Err() != nil || magic != go118 && magic != go120 || pointerSize != 8 || count >= uint64(len(t.functions)/8) {
		return nil
	}
	t.count = int(count)
	return t
}

func from(data []byte, offset uint64) []byte { return data[min(offset, uint64(len(data))):] }

// missing is what the table has for an absent offset, and what word reads beyond the data.
const missing = 1<<32 - 1

func word(data []byte, index uint64) uint64 {
	if index >= uint64(len(data)/4) {
		return missing
	}
	return uint64(binary.LittleEndian.Uint32(data[4*index:]))
}

// text returns a string that shares its bytes with data, which never changes.
func text(data []byte, offset uint64) string {
	c := wire.New(from(data, offset), false)
	name := c.Terminated()
	return unsafe.String(unsafe.SliceData(name), len(name))
}

// Function is one function of a Table.
type Function struct {
	table *Table
	entry uint64
	data  []byte
}

// The words of a function's record.
const (
	nameWord   = 1
	frameWord  = 4
	fileWord   = 5
	lineWord   = 6
	tablesWord = 7
	unitWord   = 8
	firstWord  = 9 // since Go 1.20
)

// Find returns the function that holds addr. A nil table has none.
func (t *Table) Find(addr uint64) (Function, bool) {
	if t == nil || addr < t.text {
		return Function{}, false
	}
	// A last entry marks the end of the last function.
	i := sort.Search(t.count+1, func(i int) bool { return word(t.functions, 2*uint64(i)) > addr-t.text }) - 1
	if i < 0 || i == t.count {
		return Function{}, false
	}
	entry := t.text + word(t.functions, 2*uint64(i))
	record := from(t.functions, word(t.functions, 2*uint64(i)+1))
	return Function{t, entry, record}, true
}

// Name returns the function's full name.
func (f Function) Name() string { return text(f.table.names, word(f.data, nameWord)) }

// FirstLine returns the line of the function's declaration, or 0 if the table has none.
func (f Function) FirstLine() int32 { return f.table.firstLine(f.data, firstWord) }

func (t *Table) firstLine(data []byte, index uint64) int32 {
	if !t.startLines {
		return 0
	}
	return max(0, int32(word(data, index)))
}

// flagsWord is the last of the record's fixed words: an id, flags, padding and a count.
func (f Function) flagsWord() uint64 {
	if f.table.startLines {
		return 10
	}
	return 9
}

// Outermost reports whether the function is the first of a stack.
func (f Function) Outermost() bool { return word(f.data, f.flagsWord())>>8&1 != 0 }

// SetsStack reports whether the function moves the stack pointer in ways that FrameSize does not follow.
func (f Function) SetsStack() bool { return word(f.data, f.flagsWord())>>8&2 != 0 }

// FrameSize returns how far the function has lowered the stack pointer at addr.
func (f Function) FrameSize(addr uint64) (int64, bool) { return f.value(frameWord, addr) }

// Line returns the source line of the code at addr.
func (f Function) Line(addr uint64) (file string, line int, ok bool) {
	index, hasFile := f.value(fileWord, addr)
	number, hasLine := f.value(lineWord, addr)
	if !hasFile || !hasLine {
		return "", 0, false
	}
	return text(f.table.files, word(f.table.units, word(f.data, unitWord)+uint64(index))), int(number), true
}

// InlinedCall is a call that the compiler replaced with the function's code.
type InlinedCall struct {
	Name      string
	FirstLine int32  // of the function; 0 if unknown
	Address   uint64 // stands for the call, in the caller
}

// Inlined returns the innermost call that was inlined at addr.
// funcData is what the linker calls go:func.*.
func (f Function) Inlined(addr uint64, funcData []byte) (InlinedCall, bool) {
	const indexTable, treeData = 2, 3
	first := f.flagsWord() + 1
	tables := word(f.data, tablesWord)
	if tables <= indexTable || word(f.data, f.flagsWord())>>24 <= treeData {
		return InlinedCall{}, false
	}
	index, ok := f.value(first+indexTable, addr)
	if !ok {
		return InlinedCall{}, false
	}
	nameAt := 5*uint64(index) + 3
	if f.table.startLines {
		nameAt = 4*uint64(index) + 1
	}
	tree := from(funcData, word(f.data, first+tables+treeData))
	at, offset := word(tree, nameAt), word(tree, nameAt+1)
	// A wrong funcData shows here, since other bytes seldom point at the start of a name.
	if names := f.table.names; offset == missing || at >= uint64(len(names)) || at > 0 && names[at-1] != 0 {
		return InlinedCall{}, false
	}
	return InlinedCall{text(f.table.names, at), f.table.firstLine(tree, nameAt+2), f.entry + offset}, true
}
