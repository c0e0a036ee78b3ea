package perfdata

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/record"
)

const (
	// programInfoSize is bpf_prog_info as of Linux 5.1. perf refuses one that is
	// larger than its own.
	programInfoSize = 208
	// programArrays has a bit for each array of programInfo.
	programArrays = 0x1f9

	functionInfoSize = 8
	lineInfoSize     = 16
	columnBits       = 10

	maxFunctions = 4096 // of a program; the kernel allows 256
)

// programInfo is the kernel's bpf_prog_info, with offsets in place of pointers.
type programInfo struct {
	code, addresses, lengths, functions, lines, lineAddresses, tags array
}

type array struct {
	offset        uint64
	count, stride uint32
}

func newProgramInfo() *programInfo {
	var info programInfo
	info.code.stride, info.addresses.stride, info.lengths.stride, info.tags.stride = 1, 8, 4, 8
	return &info
}

func (info *programInfo) fields(c *codec, p *record.BPFProgram) {
	c.U32(&p.Type)
	c.U32(&p.ID)
	c.Array(p.Tag[:])
	c.U32(&info.code.count)
	c.Reserved(4)
	c.U64(&info.code.offset)
	c.Reserved(8)
	c.U64(&p.LoadTime)
	c.U32(&p.UID)
	c.Reserved(12)
	c.FixedText(&p.Name, 16)
	c.Reserved(24)
	c.U32(&info.addresses.count)
	c.U32(&info.lengths.count)
	c.U64(&info.addresses.offset)
	c.U64(&info.lengths.offset)
	c.U32(&p.BTFID)
	c.U32(&info.functions.stride)
	c.U64(&info.functions.offset)
	c.U32(&info.functions.count)
	c.U32(&info.lines.count)
	c.U64(&info.lines.offset)
	c.U64(&info.lineAddresses.offset)
	c.U32(&info.lineAddresses.count)
	c.U32(&info.lines.stride)
	c.U32(&info.lineAddresses.stride)
	c.U32(&info.tags.count)
	c.U64(&info.tags.offset)
	c.Reserved(16)
}

// encodeProgram writes one entry of FeatureBPFPrograms.
func encodeProgram(c *codec, p record.BPFProgram) {
	info, data := newProgramInfo(), encoder(c.Big())
	info.functions.stride, info.lines.stride, info.lineAddresses.stride = functionInfoSize, lineInfoSize, 8
	put := func(a *array, n int, each func(i int)) {
		start := len(data.Out)
		for i := range n {
			each(i)
		}
		a.offset, a.count = uint64(start), uint32(len(data.Out)-start)/a.stride
		data.Reserved(data.Padding(0))
	}
	fs, described := p.Functions, 0
	for _, f := range fs {
		if f.TypeID != 0 || f.Instruction != 0 {
			described = len(fs)
		}
	}
	put(&info.code, len(fs), func(i int) { data.Array(fs[i].Code) })
	put(&info.addresses, len(fs), func(i int) { data.U64(&fs[i].Addr) })
	put(&info.lengths, len(fs), func(i int) { data.U32(new(uint32(len(fs[i].Code)))) })
	put(&info.functions, described, func(i int) { data.functionInfo(&fs[i]) })
	put(&info.lines, len(p.Lines), func(i int) { data.lineInfo(&p.Lines[i]) })
	put(&info.lineAddresses, len(p.Lines), func(i int) { data.U64(&p.Lines[i].Addr) })
	put(&info.tags, len(fs), func(i int) { data.Array(fs[i].Tag[:]) })
	encodeBytecode(data, p)

	p.Name = p.Name[:min(len(p.Name), 15)]
	c.U32(new(uint32(programInfoSize)))
	c.U32(new(uint32(len(data.Out))))
	c.U64(new(uint64(programArrays)))
	info.fields(c, &p)
	c.Array(data.Out)
}

func (c *codec) functionInfo(f *record.BPFFunction) {
	c.U32(&f.Instruction)
	c.U32(&f.TypeID)
}

func (c *codec) lineInfo(l *record.BPFLine) {
	c.U32(&l.Instruction)
	c.U32(&l.File)
	c.U32(&l.Source)
	place := l.Line<<columnBits | min(l.Column, 1<<columnBits-1)
	c.U32(&place)
	if !c.Encoding {
		l.Line, l.Column = place>>columnBits, place&(1<<columnBits-1)
	}
}

// decodeProgram reads one entry of FeatureBPFPrograms. The code aliases the data.
func decodeProgram(c *codec) (p record.BPFProgram) {
	infoSize, dataSize, present := c.In.U32(), c.In.U32(), c.In.U64()
	var fixed [programInfoSize]byte
	copy(fixed[:], c.In.Bytes(uint64(infoSize)))
	data := c.In.Bytes(uint64(dataSize))
	info := newProgramInfo()
	info.fields(decoder(fixed[:], c.Big()), &p)

	// elements returns the array that a bit announces, whose elements are at least size bytes.
	elements := func(bit int, a array, size uint32) (wire.Cursor, int) {
		if present>>bit&1 == 0 || a.count == 0 {
			return wire.Cursor{}, 0
		}
		in := wire.New(data, c.Big())
		in.Bytes(a.offset)
		all := in.Bytes(uint64(a.count) * uint64(a.stride))
		if in.Err() != nil || a.stride < size {
			c.In.Fail(errors.New("expected a BPF program's arrays to lie within its data"))
			return wire.Cursor{}, 0
		}
		return wire.New(all, c.Big()), int(a.count)
	}
	// each decodes up to limit elements of an array.
	each := func(bit int, a array, size uint32, limit int, decode func(*codec, int)) {
		in, n := elements(bit, a, size)
		var element codec
		for i := range min(n, limit) {
			element.In = wire.New(in.Bytes(uint64(a.stride)), c.Big())
			decode(&element, i)
		}
	}
	code, codeSize := elements(0, info.code, 1)
	_, n := elements(4, info.lengths, 4)
	c.Require(n <= maxFunctions, "expected a BPF program of at most 4096 functions")
	if c.Err() != nil {
		return p
	}
	fs := make([]record.BPFFunction, n)
	if codeSize > 0 { // without the privilege, the kernel gives lengths and no code
		each(4, info.lengths, 4, n, func(e *codec, i int) { fs[i].Code = code.Bytes(uint64(e.In.U32())) })
		c.Require(code.Err() == nil, "expected a BPF program's functions to lie within its code")
	}
	each(3, info.addresses, 8, n, func(e *codec, i int) { e.U64(&fs[i].Addr) })
	each(5, info.functions, functionInfoSize, n, func(e *codec, i int) { e.functionInfo(&fs[i]) })
	each(8, info.tags, 8, n, func(e *codec, i int) { e.Array(fs[i].Tag[:]) })
	if n > 0 {
		p.Functions = fs
	}
	if _, n = elements(6, info.lines, lineInfoSize); n > 0 {
		p.Lines = make([]record.BPFLine, n)
	}
	each(6, info.lines, lineInfoSize, n, func(e *codec, i int) { e.lineInfo(&p.Lines[i]) })
	each(7, info.lineAddresses, 8, n, func(e *codec, i int) { e.U64(&p.Lines[i].Addr) })
	decodeBytecode(c, data, info.tags, &p)
	return p
}

// btf moves one entry of FeatureBTF.
func (c *codec) btf(b *record.BTF) {
	size := uint32(len(b.Data))
	c.U32(&b.ID)
	c.U32(&size)
	c.Borrowed(&b.Data, uint64(size))
}

func (a *BPFCapture) fields(c *codec) {
	c.text(&a.Method)
	c.text(&a.Unknown)
	c.U64(&a.Loaded)
	c.U64(&a.Captured)
	list(c, &a.Missed, 12, func(m *MissedProgram) {
		c.U32(&m.ID)
		c.text(&m.Name)
		c.text(&m.Reason)
	})
}

// bpfKey identifies a program or a BTF.
type bpfKey struct {
	kind noteKind
	id   uint32
}

// bpfSet takes one bit for each id, since the kernel hands them out in order.
type bpfSet map[bpfKey]uint64

func (s bpfSet) has(k bpfKey) bool { return s[bpfKey{k.kind, k.id / 64}]>>(k.id%64)&1 != 0 }
func (s bpfSet) add(k bpfKey)      { s[bpfKey{k.kind, k.id / 64}] |= 1 << (k.id % 64) }

// first adds key to a set, and reports whether it is new.
func first[K comparable](set map[K]bool, key K) bool {
	had := set[key]
	set[key] = true
	return !had
}

func (r *Reader) readProgram(c *codec) {
	if p := decodeProgram(c); c.Err() == nil && first(r.seenBPF, bpfKey{noteBPFProgram, p.ID}) {
		r.header.BPFPrograms = append(r.header.BPFPrograms, p)
	}
}

func (r *Reader) readBTF(c *codec) {
	var b record.BTF
	c.btf(&b)
	if c.Err() == nil && first(r.seenBPF, bpfKey{noteBTF, b.ID}) {
		r.header.BTF = append(r.header.BTF, b)
	}
}

// AddBPFProgram writes a program at once. One whose id was added before is ignored.
func (w *Writer) AddBPFProgram(p record.BPFProgram) error {
	return w.addBPF(bpfKey{noteBPFProgram, p.ID}, func(c *codec) { encodeProgram(c, p) })
}

// AddBTF writes type information at once. One whose id was added before is ignored.
func (w *Writer) AddBTF(b record.BTF) error {
	return w.addBPF(bpfKey{noteBTF, b.ID}, func(c *codec) { c.btf(&b) })
}

// A spool is where in a file the entries of a BPF feature lie, as notes.
type spool struct {
	count  uint32
	places []byte // a few bytes for each chunk: the gap before it and its size, as varints
	end    uint64 // of the last chunk
}

func (s *spool) add(chunks []Section) {
	s.count++
	for _, c := range chunks {
		s.places, s.end = binary.AppendUvarint(binary.AppendUvarint(s.places, c.Offset-s.end), c.Size), c.Offset+c.Size
	}
}

func (s *spool) chunks() iter.Seq[Section] {
	return func(yield func(Section) bool) {
		var c Section
		for rest := s.places; len(rest) > 0; {
			gap, n := binary.Uvarint(rest)
			size, m := binary.Uvarint(rest[n:])
			if c, rest = (Section{c.Offset + c.Size + gap, size}), rest[n+m:]; !yield(c) {
				return
			}
		}
	}
}

func (w *Writer) addBPF(key bpfKey, encode func(*codec)) error {
	if err := w.ready(); err != nil || w.seenBPF.has(key) {
		return err
	}
	c := encoder(w.big)
	encode(c)
	if c.Err() != nil {
		return c.Err()
	}
	chunks, err := w.note(key.kind, c.Out)
	if err != nil {
		return err
	}
	w.seenBPF.add(key)
	if w.file != nil {
		s := &w.programs
		if key.kind == noteBTF {
			s = &w.types
		}
		s.add(chunks)
	}
	return w.Flush()
}
