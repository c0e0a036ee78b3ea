package object

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"sort"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// An entry holds no pointers, so that the collector need not scan a table.
type entry struct {
	start, end uint64
	name       uint32 // where it starts in table.text
	outer      int32  // the last entry before it that reaches beyond its start, or -1
	binding    uint8  // an elf.SymBind, which is a whole word
	unsized    bool   // end is only a limit: the symbol ends where the next one starts
}

// A table finds symbols by address, once it is finished.
type table struct {
	entries []entry
	aliases []entry // other names for the same ranges, chosen among only when a name is wanted
	text    []byte  // each name ends with a NUL
}

func cString(text []byte, offset uint32) []byte {
	if uint64(offset) >= uint64(len(text)) {
		return nil
	}
	s, _, _ := bytes.Cut(text[offset:], []byte{0})
	return s
}

func (t *table) name(e entry) string { return string(cString(t.text, e.name)) }

// bestName returns the best of the names of an entry's range.
func (t *table) bestName(e entry) string {
	i := sort.Search(len(t.aliases), func(i int) bool { return t.aliases[i].start >= e.start })
	for ; i < len(t.aliases) && t.aliases[i].start == e.start; i++ {
		if alias := t.aliases[i]; alias.end == e.end && t.compareAliases(alias, e) < 0 {
			e = alias
		}
	}
	return t.name(e)
}

func (t *table) add(name string, start, end uint64) {
	t.entries = append(t.entries, entry{start: start, end: end, name: uint32(len(t.text)), binding: uint8(elf.STB_GLOBAL)})
	t.text = append(append(t.text, name...), 0)
}

// finish sorts the entries, gives sizes to those that have none, and keeps one for each address.
func (t *table) finish() {
	t.sort()
	kept := t.entries[:0]
	for i, e := range t.entries {
		if e.unsized && i+1 < len(t.entries) {
			e.end = min(e.end, t.entries[i+1].start)
		}
		e.unsized = false
		last := len(kept) - 1
		switch {
		case e.end <= e.start:
		case last < 0 || kept[last].start != e.start:
			e.outer = int32(last)
			for e.outer >= 0 && kept[e.outer].end <= e.start {
				e.outer = kept[e.outer].outer
			}
			kept = append(kept, e)
		case e.end == kept[last].end:
			t.aliases = append(t.aliases, e)
		case t.compareAliases(e, kept[last]) < 0:
			e.outer = kept[last].outer
			kept[last] = e
		}
	}
	t.entries = kept
}

// sort orders the entries by address, and aliases as they were added.
func (t *table) sort() {
	if slices.IsSortedFunc(t.entries, func(a, b entry) int { return cmp.Compare(a.start, b.start) }) {
		return
	}
	// A radix sort is stable, and several times faster than comparing on a large program.
	const digit = 11
	var differing uint64
	for _, e := range t.entries {
		differing |= e.start ^ t.entries[0].start
	}
	spare := make([]entry, len(t.entries))
	for shift := 0; differing>>shift != 0; shift += digit {
		var next [1<<digit + 1]int32
		for _, e := range t.entries {
			next[e.start>>shift%(1<<digit)+1]++
		}
		for i := 1; i < len(next); i++ {
			next[i] += next[i-1]
		}
		for _, e := range t.entries {
			bucket := &next[e.start>>shift%(1<<digit)]
			spare[*bucket] = e
			*bucket++
		}
		t.entries, spare = spare, t.entries
	}
}

// compareAliases is negative if a is the better name for an address. The order is
// the one perf's users know: global, local, weak; then few leading underscores; then long.
func (t *table) compareAliases(a, b entry) int {
	if c := bindingRank(a.binding) - bindingRank(b.binding); c != 0 || bytes.Equal(cString(t.text, a.name), cString(t.text, b.name)) {
		return c
	}
	x, y := demangled(t.name(a)), demangled(t.name(b))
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

// find returns the index of the innermost entry that covers addr.
func (t *table) find(addr uint64) (int, bool) {
	i := sort.Search(len(t.entries), func(i int) bool { return t.entries[i].start > addr }) - 1
	for i >= 0 && t.entries[i].end <= addr {
		i = int(t.entries[i].outer)
	}
	return i, i >= 0
}

func (t *table) startingAt(addr uint64) (string, bool) {
	if i, ok := t.find(addr); ok && t.entries[i].start == addr {
		return t.bestName(t.entries[i]), true
	}
	return "", false
}

// address returns the address of a name. It must be called before finish, which drops aliases.
func (t *table) address(name string) (uint64, bool) {
	for _, e := range t.entries {
		if string(cString(t.text, e.name)) == name {
			return e.start, true
		}
	}
	return 0, false
}

// Substitutions let a short mangled name stand for an enormous one.
const (
	maxMangled       = 1 << 14
	maxDemangledBits = 16
)

// demangled returns a C++ or Rust name without its parameters, and any other unchanged.
func demangled(name string) string {
	if len(name) > maxMangled || !strings.HasPrefix(name, "_Z") && !strings.HasPrefix(name, "_R") {
		return name
	}
	bare, _, _ := strings.Cut(name, "@") // a version, or @plt
	plain, err := guarded(func() (string, error) {
		return demangle.ToString(bare, demangle.NoParams, demangle.MaxLength(maxDemangledBits))
	})
	if err != nil {
		return name
	}
	return plain + name[len(bare):]
}
