package gotable

import (
	"encoding/binary"
	"slices"
	"sort"
)

// A function's tables are runs of addresses with equal values, each told as a change from
// the run before. So a lookup decodes them from the start, which in a long function is slow.
// Past its first few runs, a table is decoded once and then searched.
const walkedRuns = 12

type run struct {
	end   uint32 // from the function's entry
	value int32
}

type decodedTable struct {
	offset uint64
	runs   []run
}

// A runReader decodes a table.
type runReader struct {
	data    []byte
	quantum uint64
	run
}

func (r *runReader) next() bool {
	// Most runs are told in two bytes.
	if d := r.data; len(d) >= 2 && d[0] != 0 && (d[0]|d[1]) < 0x80 {
		r.add(uint64(d[0]), uint64(d[1]))
		r.data = d[2:]
		return true
	}
	change, ok := r.number()
	if !ok || change == 0 && r.end != 0 {
		return false
	}
	length, ok := r.number()
	r.add(change, length)
	return ok
}

func (r *runReader) add(change, length uint64) {
	r.value += int32(change>>1) ^ -int32(change&1)
	r.end += uint32(length * r.quantum)
}

func (r *runReader) number() (uint64, bool) {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		return 0, false
	}
	r.data = r.data[size:]
	return n, true
}

// value looks addr up in one of the function's tables.
func (f Function) value(tableWord, addr uint64) (int64, bool) {
	offset := word(f.data, tableWord)
	if offset == 0 || addr-f.entry >= missing {
		return 0, false
	}
	at := uint32(addr - f.entry)
	recent := &f.table.recent[offset%uint64(len(f.table.recent))]
	if d := recent.Load(); d != nil && d.offset == offset {
		return d.value(at)
	}
	r := f.table.runReader(offset)
	for range walkedRuns {
		if !r.next() {
			return 0, false
		}
		if at < r.end {
			return int64(r.value), r.value >= 0
		}
	}
	d, kept := f.table.decode(offset)
	if kept {
		recent.Store(d)
	}
	return d.value(at)
}

func (t *Table) runReader(offset uint64) runReader {
	return runReader{data: from(t.values, offset), quantum: t.quantum, run: run{value: -1}}
}

func (d *decodedTable) value(at uint32) (int64, bool) {
	i := sort.Search(len(d.runs), func(i int) bool { return at < d.runs[i].end })
	if i == len(d.runs) {
		return 0, false
	}
	return int64(d.runs[i].value), d.runs[i].value >= 0
}

func (t *Table) decode(offset uint64) (d *decodedTable, kept bool) {
	if known, ok := t.decoded.Load(offset); ok {
		return known.(*decodedTable), true
	}
	buffer := make([]run, 0, 512)
	for r := t.runReader(offset); r.next(); {
		buffer = append(buffer, r.run)
	}
	d = &decodedTable{offset, slices.Clone(buffer)}
	// The tables of a damaged file may overlap, and must not fill memory.
	kept = t.decodedRuns.Add(int64(len(d.runs))) <= int64(len(t.values))
	if kept {
		t.decoded.Store(offset, d)
	}
	return d, kept
}
