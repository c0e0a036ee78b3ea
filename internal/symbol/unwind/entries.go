package unwind

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"sort"

	"github.com/sideband-perf/sideband/internal/wire"
)

var errDamaged = errors.New("damaged call frame information")

// Section is a part of a binary, and the address that it was linked for.
type Section struct {
	Addr uint64
	Data []byte
}

// frames is call frame information: .eh_frame or .debug_frame.
type frames struct {
	Section
	narrow bool // addresses have 32 bits
	debug  bool // .debug_frame, which spells a few fields differently

	search     []byte // the sorted table of .eh_frame_hdr, if there is one
	searchBase uint64
	index      []indexed // otherwise, made on first use
	indexed    bool

	commons map[uint64]*common // by offset; nil if damaged
}

type indexed struct{ start, offset uint64 }

// A common entry (CIE) holds what the descriptions of many functions share.
type common struct {
	codeAlign  uint64
	dataAlign  int64
	returnIn   uint64 // the column of the return address
	encoding   uint8  // of addresses
	augmented  bool
	trampoline bool
	program    []byte
	initial    *row // what program comes to, once it has run
}

// A description (FDE) covers the addresses of one function.
type description struct {
	*common
	start, size uint64
	program     wire.Cursor
}

// How pointers are encoded: a format, plus what they count from.
const (
	formatMask     = 0x0f
	formatWord     = 0x00
	format32       = 0x03
	formatSigned32 = 0x0b
	fromItself     = 0x10
	fromHeader     = 0x30
)

// pointer reads an encoded address. The cursor's data starts at the address base.
func pointer(c *wire.Cursor, encoding uint8, base uint64) (value uint64) {
	at := base + uint64(c.Pos())
	switch encoding & formatMask {
	case formatWord, 0x04, 0x08, 0x0c:
		value = c.U64()
	case 0x01:
		value = c.ULEB()
	case 0x02:
		value = uint64(c.U16())
	case format32:
		value = uint64(c.U32())
	case 0x09:
		value = uint64(c.SLEB())
	case 0x0a:
		value = uint64(int16(c.U16()))
	case formatSigned32:
		value = uint64(int32(c.U32()))
	default:
		c.Fail(errDamaged)
	}
	switch encoding &^ formatMask {
	case 0:
	case fromItself:
		value += at
	default:
		c.Fail(errDamaged)
	}
	return value
}

// FramesAddress returns the address of .eh_frame that its header gives, for a binary
// without section headers.
func FramesAddress(header Section) (uint64, bool) {
	addr, _, ok := readHeader(header)
	return addr, ok
}

// readHeader reads .eh_frame_hdr. Its table is of use only in the encoding that all linkers write.
func readHeader(header Section) (addr uint64, table []byte, ok bool) {
	c := wire.New(header.Data, false)
	version := c.U8()
	addrEncoding := c.U8()
	countEncoding := c.U8()
	tableEncoding := c.U8()
	addr = pointer(&c, addrEncoding, header.Addr)
	if version != 1 || c.Err() != nil {
		return 0, nil, false
	}
	if tableEncoding == fromHeader|formatSigned32 {
		table = c.Bytes(8 * uint64(c.Count(pointer(&c, countEncoding, header.Addr), 8)))
	}
	return addr, table, true
}

// entry returns a cursor over the entry at offset, placed after its id. For a
// description, it also returns the offset of its common entry.
func (f *frames) entry(offset uint64) (c wire.Cursor, commonAt uint64, isCommon bool) {
	c = wire.New(f.Data, false)
	c.MoveTo(offset)
	length, size := c.InitialLength()
	start := uint64(c.Pos())
	c.Bytes(length)
	if c.Err() != nil {
		return c, 0, false
	}
	c = wire.New(f.Data[:c.Pos()], false)
	c.MoveTo(start)
	if length == 0 { // a terminator, which a linker may leave between two parts
		return c, 0, true
	}
	if f.debug {
		id := c.Uint(size)
		return c, id, id == ^uint64(0)>>(64-8*size)
	}
	id := uint64(c.U32())
	return c, start - id, id == 0
}

func (f *frames) common(offset uint64) *common {
	entry, ok := f.commons[offset]
	if !ok {
		if f.commons == nil {
			f.commons = map[uint64]*common{}
		}
		entry = f.readCommon(offset)
		f.commons[offset] = entry
	}
	return entry
}

func (f *frames) readCommon(offset uint64) *common {
	const maxAugmentation = 16
	c, _, isCommon := f.entry(offset)
	version := c.U8()
	rest := c
	if !isCommon || !slices.Contains(rest.Bytes(uint64(min(rest.Len(), maxAugmentation))), 0) {
		return nil
	}
	augmentation := c.Terminated()
	if version >= 4 && (c.U8()%4 != 0 || c.U8() != 0) { // the sizes of an address and a segment
		return nil
	}
	entry := &common{codeAlign: c.ULEB(), dataAlign: c.SLEB()}
	if version == 1 {
		entry.returnIn = uint64(c.U8())
	} else {
		entry.returnIn = c.ULEB()
	}
	data := wire.New(nil, false)
	for i, letter := range augmentation {
		switch {
		case letter == 'z' && i == 0:
			entry.augmented = true
			data = wire.New(c.Bytes(c.ULEB()), false)
		case letter == 'R':
			entry.encoding = data.U8()
		case letter == 'L':
			data.U8()
		case letter == 'P':
			pointer(&data, f.sized(data.U8()&formatMask), 0)
		case letter == 'S':
			entry.trampoline = true
		case letter == 'B' || letter == 'G': // arm64's second key; tagged memory
		default:
			return nil
		}
	}
	entry.encoding = f.sized(entry.encoding)
	entry.program = c.Rest()
	if c.Err() != nil || data.Err() != nil || entry.returnIn >= registerCount {
		return nil
	}
	return entry
}

// sized returns an encoding that does not depend on the size of an address.
func (f *frames) sized(encoding uint8) uint8 {
	if f.narrow && encoding&formatMask == formatWord {
		return encoding | format32
	}
	return encoding
}

func (f *frames) description(offset uint64) (d description, ok bool) {
	c, commonAt, isCommon := f.entry(offset)
	if isCommon || c.Err() != nil {
		return d, false
	}
	if d.common = f.common(commonAt); d.common == nil {
		return d, false
	}
	d.start = pointer(&c, d.encoding, f.Addr)
	d.size = pointer(&c, d.encoding&formatMask, 0)
	if d.augmented {
		c.Bytes(c.ULEB())
	}
	d.program = c
	return d, c.Err() == nil
}

// descriptions yields those of the code that the binary has, with their offsets.
func (f *frames) descriptions() iter.Seq2[uint64, description] {
	return func(yield func(uint64, description) bool) {
		for offset := uint64(0); offset < uint64(len(f.Data)); {
			c, _, _ := f.entry(offset)
			if c.Err() != nil {
				return
			}
			// Linkers move the descriptions of code that they discard to 0.
			if d, ok := f.description(offset); ok && d.start != 0 && d.size != 0 && !yield(offset, d) {
				return
			}
			offset = uint64(c.Pos() + c.Len())
		}
	}
}

func (f *frames) buildIndex() {
	f.indexed = true
	for offset, d := range f.descriptions() {
		f.index = append(f.index, indexed{d.start, offset})
	}
	slices.SortFunc(f.index, func(a, b indexed) int { return cmp.Compare(a.start, b.start) })
}

// find returns the description that covers addr.
func (f *frames) find(addr uint64) (description, bool) {
	count := len(f.search) / 8
	at := func(i int) indexed {
		pair := binary.LittleEndian.Uint64(f.search[8*i:])
		return indexed{f.searchBase + uint64(int32(pair)), f.searchBase + uint64(int64(pair)>>32) - f.Addr}
	}
	if count == 0 {
		if !f.indexed {
			f.buildIndex()
		}
		count = len(f.index)
		at = func(i int) indexed { return f.index[i] }
	}
	i := sort.Search(count, func(i int) bool { return at(i).start > addr })
	if i == 0 {
		return description{}, false
	}
	d, ok := f.description(at(i - 1).offset)
	return d, ok && addr-d.start < d.size
}

// Extent is the addresses of a function, from Start up to End.
type Extent struct{ Start, End uint64 }

// Functions returns the extents of the functions that a machine's .eh_frame describes, in order.
// Its header, which may be empty, saves sorting them.
func Functions(machine elf.Machine, ehFrame, header Section) []Extent {
	f := frames{Section: ehFrame, narrow: machine == elf.EM_386}
	addr, table, _ := readHeader(header)
	if addr != ehFrame.Addr {
		table = nil
	}
	all := make([]Extent, 0, len(table)/8)
	for pair := range slices.Chunk(table, 8) {
		offset := header.Addr + uint64(int32(binary.LittleEndian.Uint32(pair[4:]))) - f.Addr
		d, ok := f.description(offset)
		if !ok { // The table is damaged, and may lack others.
			all = all[:0]
			break
		}
		if d.start != 0 && d.size != 0 {
			all = append(all, Extent{d.start, d.start + d.size})
		}
	}
	if len(all) == 0 {
		for _, d := range f.descriptions() {
			all = append(all, Extent{d.start, d.start + d.size})
		}
	}
	slices.SortFunc(all, func(a, b Extent) int { return cmp.Compare(a.Start, b.Start) })
	return all
}
