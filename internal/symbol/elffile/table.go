package elffile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"iter"
	"math"
	"slices"
	"sort"
	"strings"
)

// An Entry is a symbol in a [Table]. It holds no pointers, so that the collector need not scan a table.
type Entry struct {
	Start, End uint64
	name       uint32 // where it starts in Table.first and Table.text, taken as one
	Outer      int32  // the last entry before it that reaches beyond its start, or -1
	binding    uint8  // an elf.SymBind, which is a whole word
	unsized    bool   // end is only a limit: the symbol ends where the next one starts
}

// A Table finds symbols by address, once it is finished.
type Table struct {
	Entries []Entry // in the order of their addresses, once the table is finished
	aliases []Entry // other names for the same ranges, chosen among only when a name is wanted
	// Each name ends with a NUL. Those of the first ELF table stay apart, so that adding others does not copy them.
	first, text []byte
}

// NewTable returns an empty table with room for some symbols, and for bytes of their names.
func NewTable(symbols, bytes int) Table {
	return Table{Entries: make([]Entry, 0, symbols), text: make([]byte, 0, bytes)}
}

// Size returns roughly how many bytes of memory the table holds.
func (t *Table) Size() int {
	const entrySize = 32
	return t.textSize() + entrySize*(cap(t.Entries)+len(t.aliases))
}

// All yields each symbol under each of its names, as the linker has them.
func (t *Table) All() iter.Seq[Symbol] {
	return func(yield func(Symbol) bool) {
		for _, e := range slices.Concat(t.Entries, t.aliases) {
			if !yield(Symbol{t.name(e), e.Start, e.End}) {
				return
			}
		}
	}
}

// CString returns the text from offset up to the next NUL, or nil if offset is beyond it.
func CString(text []byte, offset uint32) []byte {
	if uint64(offset) >= uint64(len(text)) {
		return nil
	}
	s, _, _ := bytes.Cut(text[offset:], []byte{0})
	return s
}

func (t *Table) textSize() int { return len(t.first) + len(t.text) }

func (t *Table) rawName(e Entry) []byte {
	if int(e.name) < len(t.first) {
		return CString(t.first, e.name)
	}
	return CString(t.text, e.name-uint32(len(t.first)))
}

func (t *Table) name(e Entry) string { return string(t.rawName(e)) }

// BestName returns the best of the names of an entry's range.
func (t *Table) BestName(e Entry) string {
	i := sort.Search(len(t.aliases), func(i int) bool { return t.aliases[i].Start >= e.Start })
	for ; i < len(t.aliases) && t.aliases[i].Start == e.Start; i++ {
		if alias := t.aliases[i]; alias.End == e.End && t.compareAliases(alias, e) < 0 {
			e = alias
		}
	}
	return t.name(e)
}

// AddUnsized adds a symbol that ends where the next one starts.
func (t *Table) AddUnsized(name []byte, start uint64) {
	t.Entries = append(t.Entries, Entry{Start: start, End: math.MaxUint64, name: uint32(t.textSize()), unsized: true})
	t.text = append(append(t.text, name...), 0)
}

// Add adds a global symbol.
func (t *Table) Add(name string, start, end uint64) {
	e := Entry{Start: start, End: end, name: uint32(t.textSize()), binding: uint8(elf.STB_GLOBAL)}
	t.Entries = append(t.Entries, e)
	t.text = append(append(t.text, name...), 0)
}

// Finish sorts the entries, gives sizes to those that have none, and keeps one for each address.
func (t *Table) Finish() {
	t.sort()
	kept := t.Entries[:0]
	for i, e := range t.Entries {
		if e.unsized && i+1 < len(t.Entries) {
			e.End = min(e.End, t.Entries[i+1].Start)
		}
		e.unsized = false
		last := len(kept) - 1
		switch {
		case e.End <= e.Start:
		case last < 0 || kept[last].Start != e.Start:
			e.Outer = int32(last)
			for e.Outer >= 0 && kept[e.Outer].End <= e.Start {
				e.Outer = kept[e.Outer].Outer
			}
			kept = append(kept, e)
		case e.End == kept[last].End:
			t.aliases = append(t.aliases, e)
		case t.compareAliases(e, kept[last]) < 0:
			e.Outer = kept[last].Outer
			kept[last] = e
		}
	}
	t.Entries = kept
}

// sort orders the entries by address, and aliases as they were added.
func (t *Table) sort() {
	if slices.IsSortedFunc(t.Entries, func(a, b Entry) int { return cmp.Compare(a.Start, b.Start) }) {
		return
	}
	// A radix sort is stable, and several times faster than comparing on a large program.
	const digit = 11
	var differing uint64
	for _, e := range t.Entries {
		differing |= e.Start ^ t.Entries[0].Start
	}
	spare := make([]Entry, len(t.Entries))
	for shift := 0; differing>>shift != 0; shift += digit {
		var next [1<<digit + 1]int32
		for _, e := range t.Entries {
			next[e.Start>>shift%(1<<digit)+1]++
		}
		for i := 1; i < len(next); i++ {
			next[i] += next[i-1]
		}
		for _, e := range t.Entries {
			bucket := &next[e.Start>>shift%(1<<digit)]
			spare[*bucket] = e
			*bucket++
		}
		t.Entries, spare = spare, t.Entries
	}
}

// compareAliases is negative if a is the better name for an address. The order is
// the one perf's users know: global, local, weak; then few leading underscores; then long.
func (t *Table) compareAliases(a, b Entry) int {
	c := bindingRank(a.binding) - bindingRank(b.binding)
	if c != 0 || bytes.Equal(t.rawName(a), t.rawName(b)) {
		return c
	}
	x, y := Demangled(t.name(a)), Demangled(t.name(b))
	return cmp.Or(underscores(x)-underscores(y), len(y)-len(x))
}

func bindingRank(binding uint8) int {
	switch elf.SymBind(binding) {
	case elf.STB_GLOBAL:
		return 0
	case elf.STB_WEAK:
		return 2
	default:
		return 1
	}
}

func underscores(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }

// Find returns the index of the innermost entry that covers addr.
func (t *Table) Find(addr uint64) (int, bool) {
	i := sort.Search(len(t.Entries), func(i int) bool { return t.Entries[i].Start > addr }) - 1
	for i >= 0 && t.Entries[i].End <= addr {
		i = int(t.Entries[i].Outer)
	}
	return i, i >= 0
}

// StartingAt returns the name of the symbol that starts at addr.
func (t *Table) StartingAt(addr uint64) (string, bool) {
	if i, ok := t.Find(addr); ok && t.Entries[i].Start == addr {
		return t.BestName(t.Entries[i]), true
	}
	return "", false
}

// Address returns the address of a name. It must be called before Finish, which drops aliases.
func (t *Table) Address(name string) (uint64, bool) {
	for _, e := range t.Entries {
		if string(t.rawName(e)) == name {
			return e.Start, true
		}
	}
	return 0, false
}
