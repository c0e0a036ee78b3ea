package elffile

import (
	"debug/elf"

	"github.com/sideband-perf/sideband/internal/wire"
)

// anySection stands for the section of a symbol in a file without section headers.
var anySection elf.Section

// loadedSymbols finds the dynamic symbols and their names as the loader does, in a file
// whose section headers were removed. It returns nothing if they are missing or damaged.
func (m *Image) loadedSymbols(symbolSize int) (symbols, names []byte) {
	tags := m.dynamicTags()
	if tags[elf.DT_SYMTAB] == 0 {
		return nil, nil
	}
	symbols, err := m.Code(tags[elf.DT_SYMTAB], m.symbolCount(tags)*uint64(symbolSize))
	if err != nil {
		return nil, nil
	}
	names, err = m.Code(tags[elf.DT_STRTAB], tags[elf.DT_STRSZ])
	if err != nil {
		return nil, nil
	}
	return symbols, names
}

func (m *Image) wordSize() int {
	if m.Class == elf.ELFCLASS32 {
		return 4
	}
	return 8
}

func (m *Image) dynamicTags() map[elf.DynTag]uint64 {
	tags := map[elf.DynTag]uint64{}
	for _, p := range m.Progs {
		if p.Type != elf.PT_DYNAMIC {
			continue
		}
		data, _ := m.Read(p.Off, p.Filesz) // What cannot be read has no tags.
		c := wire.New(data, wire.IsBig(m.ByteOrder))
		for tag := c.Uint(m.wordSize()); tag != 0; tag = c.Uint(m.wordSize()) {
			tags[elf.DynTag(tag)] = c.Uint(m.wordSize())
		}
	}
	return tags
}

// symbolCount returns the number of dynamic symbols, which only their hash table tells.
func (m *Image) symbolCount(tags map[elf.DynTag]uint64) uint64 {
	const maxTable = 64 << 20
	cursor := func(addr, size uint64) wire.Cursor {
		data, _ := m.Code(addr, size) // What cannot be read counts nothing.
		return wire.New(data, wire.IsBig(m.ByteOrder))
	}
	if addr := tags[elf.DT_HASH]; addr != 0 {
		c := cursor(addr+4, 4)
		return uint64(c.U32())
	}
	// In GNU's table, the chain of the highest bucket ends with the last symbol.
	c := cursor(tags[elf.DT_GNU_HASH], maxTable)
	buckets := c.U32()
	first := c.U32()
	filterWords := c.U32()
	c.U32() // the filter's shift
	c.Bytes(uint64(filterWords) * uint64(m.wordSize()))
	var last uint32
	for range c.Count(uint64(buckets), 4) {
		last = max(last, c.U32())
	}
	if last < first {
		return 0
	}
	c.Bytes(4 * uint64(last-first))
	for c.U32()&1 == 0 {
		if c.Err() != nil {
			return 0
		}
		last++
	}
	return uint64(last) + 1
}
