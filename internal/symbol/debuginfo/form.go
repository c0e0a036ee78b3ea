package debuginfo

import "github.com/sideband-perf/sideband/internal/wire"

// A form is the encoding of an attribute's value.
type form uint16

const (
	formAddr form = 1 + iota
	_
	formBlock2
	formBlock4
	formData2
	formData4
	formData8
	formString
	formBlock
	formBlock1
	formData1
	formFlag
	formSigned
	formStrp
	formUnsigned
	formRefAddr
	formRef1
	formRef2
	formRef4
	formRef8
	formRefUnsigned
	formIndirect
	formSectionOffset
	formExpression
	formFlagPresent
	formStrx
	formAddrx
	formRefSup4
	formStrpSup
	formData16
	formLineStrp
	formRefSignature
	formImplicit
	formLocationList
	formRangeList
	formRefSup8
	formStrx1
	formStrx2
	formStrx3
	formStrx4
	formAddrx1
	formAddrx2
	formAddrx3
	formAddrx4

	formGNUAddrx   form = 0x1f01
	formGNUStrx    form = 0x1f02
	formGNURefAlt  form = 0x1f20
	formGNUStrpAlt form = 0x1f21
)

// An encoding is what the sizes of forms depend on.
type encoding struct {
	version              uint16
	addrSize, offsetSize int
}

// size returns the size of a form's values, or -1 if that varies.
func (e encoding) size(f form) int {
	switch f {
	case formFlagPresent, formImplicit:
		return 0
	case formData1, formFlag, formRef1, formStrx1, formAddrx1:
		return 1
	case formData2, formRef2, formStrx2, formAddrx2:
		return 2
	case formStrx3, formAddrx3:
		return 3
	case formData4, formRef4, formRefSup4, formStrx4, formAddrx4:
		return 4
	case formData8, formRef8, formRefSignature, formRefSup8:
		return 8
	case formData16:
		return 16
	case formAddr:
		return e.addrSize
	case formRefAddr:
		if e.version == 2 {
			return e.addrSize
		}
		return e.offsetSize
	case formStrp, formSectionOffset, formStrpSup, formLineStrp, formGNURefAlt, formGNUStrpAlt:
		return e.offsetSize
	}
	return -1
}

// A value is an attribute as it is stored. Its form is 0 if the attribute is absent.
type value struct {
	form   form
	number uint64
	bytes  []byte // of formString
}

func (e encoding) read(c *wire.Cursor, f form) (v value) {
	if f == formIndirect {
		f = form(c.ULEB())
	}
	v.form = f
	switch f {
	case formString:
		v.bytes = c.Terminated()
	case formSigned:
		v.number = uint64(c.SLEB())
	case formUnsigned, formRefUnsigned, formStrx, formAddrx, formLocationList, formRangeList, formGNUAddrx, formGNUStrx:
		v.number = c.ULEB()
	case formBlock, formExpression:
		c.Bytes(c.ULEB())
	case formBlock1:
		c.Bytes(uint64(c.U8()))
	case formBlock2:
		c.Bytes(uint64(c.U16()))
	case formBlock4:
		c.Bytes(uint64(c.U32()))
	default:
		if size := e.size(f); size >= 0 {
			v.number = c.Uint(size)
		} else {
			c.Fail(errDamaged)
		}
	}
	return v
}

// A field is an attribute that matters here.
type field uint8

const (
	ignored field = iota
	plainName
	linkageName
	origin // the abstract origin, or the specification
	lowPC
	highPC
	rangeList
	callFile
	callLine
	lineTable
	folder
	strOffsetsBase
	addrBase
	rangeListsBase
	splitName
	splitID
	splitRangesBase
	fields
)

func fieldOf(attribute uint64) field {
	switch attribute {
	case 0x03:
		return plainName
	case 0x6e, 0x2007:
		return linkageName
	case 0x31, 0x47:
		return origin
	case 0x11:
		return lowPC
	case 0x12:
		return highPC
	case 0x55:
		return rangeList
	case 0x58:
		return callFile
	case 0x59:
		return callLine
	case 0x10:
		return lineTable
	case 0x1b:
		return folder
	case 0x72:
		return strOffsetsBase
	case 0x73, 0x2133:
		return addrBase
	case 0x74:
		return rangeListsBase
	case 0x76, 0x2130:
		return splitName
	case 0x2131:
		return splitID
	case 0x2132:
		return splitRangesBase
	}
	return ignored
}

// An entry is the fields of one debugging information entry.
type entry [fields]value

// An abbreviation is the shape that entries share.
type abbreviation struct {
	attributes []attribute
	children   bool
	inlined    bool
	scope      bool // a function or an inlined call, with code

	// How to pass over an entry, made on first use for one encoding.
	skips    []skip
	skipsFor encoding
}

type attribute struct {
	form     form
	field    field
	implicit int64
}

// A skip passes some bytes, and then a value of varying size unless its form is 0.
type skip struct {
	bytes uint64
	form  form
}

// maxAttributes bounds the work for an entry, whose attributes may take no room.
const maxAttributes = 256

type abbreviations struct {
	dense  []abbreviation // those numbered from 1 without a gap
	sparse map[uint64]*abbreviation
}

func (t *abbreviations) find(code uint64) *abbreviation {
	if code-1 < uint64(len(t.dense)) {
		return &t.dense[code-1]
	}
	return t.sparse[code]
}

func (t *abbreviations) read(c *wire.Cursor) {
	const subprogram, inlinedSubroutine = 0x2e, 0x1d
	*t = abbreviations{sparse: map[uint64]*abbreviation{}}
	var all []attribute
	for code := c.ULEB(); code != 0; code = c.ULEB() {
		tag := c.ULEB()
		first := len(all)
		a := abbreviation{children: c.U8() != 0, inlined: tag == inlinedSubroutine}
		for name, f := c.ULEB(), form(c.ULEB()); name != 0; name, f = c.ULEB(), form(c.ULEB()) {
			next := attribute{form: f, field: fieldOf(name)}
			if f == formImplicit {
				next.implicit = c.SLEB()
			}
			if all = append(all, next); len(all)-first > maxAttributes || f == 0 && c.Err() == nil {
				c.Fail(errDamaged)
			}
			a.scope = a.scope || (tag == subprogram || a.inlined) && (next.field == lowPC || next.field == rangeList)
		}
		a.attributes = all[first:]
		if code == uint64(len(t.dense)+1) {
			t.dense = append(t.dense, a)
		} else {
			t.sparse[code] = new(a)
		}
	}
}

func (a *abbreviation) read(c *wire.Cursor, enc encoding, e *entry) {
	for i := range a.attributes {
		at := &a.attributes[i]
		e[at.field] = enc.read(c, at.form)
		if at.form == formImplicit {
			e[at.field].number = uint64(at.implicit)
		}
	}
}

func (a *abbreviation) skip(c *wire.Cursor, enc encoding) {
	if a.skipsFor != enc {
		a.skips = []skip{{}}
		a.skipsFor = enc
		for _, at := range a.attributes {
			last := &a.skips[len(a.skips)-1]
			if size := enc.size(at.form); size >= 0 {
				last.bytes += uint64(size)
			} else {
				last.form = at.form
				a.skips = append(a.skips, skip{})
			}
		}
	}
	for _, s := range a.skips {
		c.Bytes(s.bytes)
		if s.form != 0 {
			enc.read(c, s.form)
		}
	}
}
