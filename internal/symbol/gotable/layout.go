package gotable

// checkedTrees is how many trees of inlined calls must agree with the table.
const checkedTrees = 32

// IsFuncData reports whether some data is what the linker calls go:func.*. The runtime's record
// of its address moves between releases, so a candidate has to prove itself: the first call of each
// tree must name a function, and lie within its holder. The function read returns bytes of the data.
func (t *Table) IsFuncData(read func(offset, size uint64) []byte) bool {
	const indexTable, treeData, callSize = 2, 3, 20
	nameAt := uint64(3)
	if t.startLines {
		nameAt = 1
	}
	proven := 0
	for i := uint64(0); i < uint64(t.count) && proven < checkedTrees; i++ {
		f := Function{table: t, data: from(t.functions, word(t.functions, 2*i+1))}
		tables := word(f.data, tablesWord)
		tree := word(f.data, f.flagsWord()+1+tables+treeData)
		if tables <= indexTable || word(f.data, f.flagsWord())>>24 <= treeData || tree == missing {
			continue
		}
		call := read(tree, callSize)
		name, offset := word(call, nameAt), word(call, nameAt+1)
		size := word(t.functions, 2*i+2) - word(t.functions, 2*i)
		if name >= uint64(len(t.names)) || offset >= size || name > 0 && t.names[name-1] != 0 {
			return false
		}
		if name > 0 { // Zeros prove nothing.
			proven++
		} else if i > checkedTrees && proven == 0 {
			return false
		}
	}
	return proven > 0
}
