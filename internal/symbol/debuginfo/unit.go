package debuginfo

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/wire"
)

// A unit is a compilation unit. Its scopes and its lines are read on first use.
type unit struct {
	*Info
	encoding
	offset        uint64
	entries       int // where they start, from offset
	abbreviations *abbreviations
	root          entry
	id            uint64 // that a skeleton shares with its split unit

	split *unit // of a skeleton, the unit that has its scopes

	hasScopes bool
	scopes    []scope
	covered   spans // by the scopes, in their order
	functions spans // into scopes

	hasLines bool
	lineInfo
}

// A scope is a function, or a call that was inlined into the scope around it.
type scope struct {
	offset      uint64
	first, last uint32 // its part of covered
	end         uint32 // the index after the last scope inside it
	file, line  uint32 // of the call
	inlined     bool
}

// unit returns the unit at offset. For a damaged one it returns nil, and the first time an error.
func (d *Info) unit(offset uint64) (*unit, error) {
	if u, ok := d.units[offset]; ok {
		return u, nil
	}
	u := &unit{Info: d, offset: offset}
	err := d.unbounded(d.info, offset, 256, u.readHeader)
	if err != nil {
		u = nil
	}
	d.units[offset] = u
	return u, err
}

func (u *unit) readHeader(c *wire.Cursor) {
	const typeUnit, skeleton, splitUnit, splitType = 2, 4, 5, 6
	_, u.offsetSize = c.InitialLength()
	var table uint64
	if u.version = c.U16(); u.version < 5 {
		table = c.Uint(u.offsetSize)
		u.addrSize = int(c.U8())
	} else {
		kind := c.U8()
		u.addrSize = int(c.U8())
		table = c.Uint(u.offsetSize)
		switch kind {
		case skeleton, splitUnit:
			u.id = c.U64()
		case typeUnit, splitType:
			c.Bytes(8 + uint64(u.offsetSize))
		}
	}
	if u.abbreviations = u.tables[table]; u.abbreviations == nil {
		u.abbreviations = new(abbreviations)
		u.tables[table] = u.abbreviations
		if u.unbounded(u.abbrev, table, 8<<10, u.abbreviations.read) != nil {
			*u.abbreviations = abbreviations{}
		}
	}
	if u.version < 2 || u.version > 5 || u.addrSize != 4 && u.addrSize != 8 {
		c.Fail(errDamaged)
	}
	u.entries = c.Pos()
	u.readEntry(c, &u.root)
	if u.version < 5 {
		u.id = u.root[splitID].number
	}
}

func (u *unit) readEntry(c *wire.Cursor, e *entry) {
	if a := u.abbreviations.find(c.ULEB()); a != nil {
		a.read(c, u.encoding, e)
	} else {
		c.Fail(errDamaged)
	}
}

// indexed returns one of the numbers in the table that starts at a field of the root.
func (u *unit) indexed(s Section, base field, index uint64, size int) uint64 {
	c := u.cursor(s, u.root[base].number+index*uint64(size), uint64(size))
	return c.Uint(size)
}

func (u *unit) text(v value) string {
	switch v.form {
	case formString:
		return string(v.bytes)
	case formStrp:
		return u.Info.text(u.str, v.number)
	case formLineStrp:
		return u.Info.text(u.lineStr, v.number)
	case formStrx, formStrx1, formStrx2, formStrx3, formStrx4, formGNUStrx:
		return u.Info.text(u.str, u.indexed(u.strOffsets, strOffsetsBase, v.number, u.offsetSize))
	case formStrpSup, formGNUStrpAlt:
		if shared := u.shared(); shared != nil {
			return shared.text(shared.str, v.number)
		}
	}
	return ""
}

// reference returns where the entry is that a value refers to, or nil.
func (u *unit) reference(v value) (*Info, uint64) {
	switch v.form {
	case formRef1, formRef2, formRef4, formRef8, formRefUnsigned:
		return u.Info, u.offset + v.number
	case formRefAddr:
		return u.Info, v.number
	case formRefSup4, formRefSup8, formGNURefAlt:
		return u.shared(), v.number
	}
	return nil, 0
}

func (u *unit) address(v value) (uint64, bool) {
	switch v.form {
	case formAddr:
		return v.number, true
	case formAddrx, formAddrx1, formAddrx2, formAddrx3, formAddrx4, formGNUAddrx:
		return u.addressAt(v.number), true
	}
	return 0, false
}

func (u *unit) addressAt(index uint64) uint64 { return u.indexed(u.addr, addrBase, index, u.addrSize) }

// appendRanges adds the addresses of an entry's code. A damaged list adds none.
func (u *unit) appendRanges(s spans, e *entry, index uint64) spans {
	list := e[rangeList]
	if list.form == 0 {
		low, _ := u.address(e[lowPC])
		high, absolute := u.address(e[highPC])
		if !absolute {
			high = low + e[highPC].number
		}
		return s.add(low, high, index)
	}
	section := u.ranges
	read := (*unit).readRanges
	if u.version >= 5 {
		section = u.rangeLists
		read = (*unit).readRangeList
	}
	if list.form == formRangeList {
		list.number = u.root[rangeListsBase].number + u.indexed(section, rangeListsBase, list.number, u.offsetSize)
	}
	added := s
	if u.unbounded(section, list.number, 512, func(c *wire.Cursor) { added = read(u, c, s, index) }) != nil {
		return s
	}
	return added
}

func (u *unit) readRanges(c *wire.Cursor, s spans, index uint64) spans {
	base, _ := u.address(u.root[lowPC])
	for {
		switch start, end := c.Uint(u.addrSize), c.Uint(u.addrSize); {
		case start == ^uint64(0)>>(64-8*u.addrSize):
			base = end
		case start == 0 && end == 0:
			return s
		default:
			s = s.add(base+start, base+end, index)
		}
	}
}

func (u *unit) readRangeList(c *wire.Cursor, s spans, index uint64) spans {
	const (
		endOfList = iota
		baseIndex
		twoIndexes
		indexAndLength
		twoOffsets
		baseAddress
		twoAddresses
		addressAndLength
	)
	base, _ := u.address(u.root[lowPC])
	for discarded := false; ; {
		switch c.U8() {
		case endOfList:
			return s
		case baseIndex:
			base = u.addressAt(c.ULEB())
			discarded = isDiscarded(base)
		case baseAddress:
			base = c.Uint(u.addrSize)
			discarded = isDiscarded(base)
		case twoIndexes:
			s = s.add(u.addressAt(c.ULEB()), u.addressAt(c.ULEB()), index)
		case twoAddresses:
			s = s.add(c.Uint(u.addrSize), c.Uint(u.addrSize), index)
		case twoOffsets:
			start, end := c.ULEB(), c.ULEB()
			if !discarded {
				s = s.add(base+start, base+end, index)
			}
		case indexAndLength:
			start := u.addressAt(c.ULEB())
			s = s.add(start, start+c.ULEB(), index)
		case addressAndLength:
			start := c.Uint(u.addrSize)
			s = s.add(start, start+c.ULEB(), index)
		default:
			c.Fail(errDamaged)
		}
	}
}

// rangesPerByte bounds the ranges of a unit, whose entries could all name one long list.
const rangesPerByte = 4

func (u *unit) readScopes() error {
	defer func() { u.functions.sort() }()
	c, _ := u.table(u.info, u.offset)
	limit := rangesPerByte * (c.Len() + 1024)
	c.MoveTo(uint64(u.entries))
	var open []int // for each entry whose children are being read, its scope or -1
	var e entry
	for c.Len() > 0 && len(u.covered) < limit {
		offset := u.offset + uint64(c.Pos())
		code := c.ULEB()
		last := len(open) - 1
		if code == 0 {
			if last >= 0 && open[last] >= 0 {
				u.scopes[open[last]].end = uint32(len(u.scopes))
			}
			open = open[:max(last, 0)]
			continue
		}
		a := u.abbreviations.find(code)
		index := -1
		switch {
		case a == nil:
			return errDamaged
		case a.scope:
			clear(e[lowPC : callLine+1])
			a.read(&c, u.encoding, &e)
			index = u.addScope(&e, offset, a.inlined)
		default:
			a.skip(&c, u.encoding)
		}
		if a.children {
			open = append(open, index)
		}
	}
	if c.Err() != nil || c.Len() > 0 {
		return errDamaged
	}
	return nil
}

// addScope returns the index of the new scope, or -1 for an entry without code.
func (u *unit) addScope(e *entry, offset uint64, inlined bool) int {
	index, first := len(u.scopes), len(u.covered)
	if u.covered = u.appendRanges(u.covered, e, uint64(index)); len(u.covered) == first {
		return -1
	}
	u.scopes = append(u.scopes, scope{
		offset: offset, first: uint32(first), last: uint32(len(u.covered)), end: uint32(index + 1),
		file: uint32(e[callFile].number), line: uint32(e[callLine].number), inlined: inlined,
	})
	if !inlined {
		u.functions = append(u.functions, u.covered[first:]...)
	}
	return index
}

// scopesAt returns the function at addr, then the calls inlined there, outermost first.
func (u *unit) scopesAt(addr uint64) []*scope {
	index, ok := u.functions.find(addr)
	if !ok {
		return nil
	}
	chain := append(make([]*scope, 0, 8), &u.scopes[index])
	holdsAddr := func(r span) bool { return r.start <= addr && addr < r.end }
	for i := uint32(index) + 1; i < chain[len(chain)-1].end; {
		s := &u.scopes[i]
		if s.inlined && slices.ContainsFunc(u.covered[s.first:s.last], holdsAddr) {
			chain = append(chain, s)
			i++
		} else {
			i = s.end
		}
	}
	return chain
}
