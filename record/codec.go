package record

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/wire"
)

// codec moves fields between a value and its bytes, in either direction, so that
// each layout is written down once. Encoding leaves the value as it was.
type codec struct {
	in       wire.Cursor // also keeps an encoder's error
	out      []byte
	start    int // where the body begins in out
	encoding bool
	big      bool

	// The record's header, and the event that wrote it.
	kind Type
	misc Misc
	attr *Attr
}

func decoder(data []byte, big bool) *codec {
	return &codec{in: wire.New(data, big), big: big}
}

func encoder(dst []byte, big bool) *codec {
	return &codec{out: dst, start: len(dst), encoding: true, big: big}
}

func (c *codec) order() binary.AppendByteOrder {
	if c.big {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

func (c *codec) u8(v *uint8) {
	if c.encoding {
		c.out = append(c.out, *v)
	} else {
		*v = c.in.U8()
	}
}

func (c *codec) u16(v *uint16) {
	if c.encoding {
		c.out = c.order().AppendUint16(c.out, *v)
	} else {
		*v = c.in.U16()
	}
}

func (c *codec) u32(v *uint32) {
	if c.encoding {
		c.out = c.order().AppendUint32(c.out, *v)
	} else {
		*v = c.in.U32()
	}
}

func (c *codec) i32(v *int32) {
	if c.encoding {
		c.out = c.order().AppendUint32(c.out, uint32(*v))
	} else {
		*v = int32(c.in.U32())
	}
}

func (c *codec) u64(v *uint64) {
	if c.encoding {
		c.out = c.order().AppendUint64(c.out, *v)
	} else {
		*v = c.in.U64()
	}
}

// bitfields moves a word of C bit fields with the given widths, and then single
// bits. Big-endian compilers allot them from the other end.
func (c *codec) bitfields(v *uint64, widths ...int) {
	if !c.big {
		c.u64(v)
		return
	}
	var stored uint64
	if !c.encoding {
		stored, *v = c.in.U64(), 0
	}
	for i, low := 0, 0; low < 64; i++ {
		width := 1
		if i < len(widths) {
			width = widths[i]
		}
		mask, high := uint64(1)<<width-1, 64-low-width
		if c.encoding {
			stored |= *v >> low & mask << high
		} else {
			*v |= stored >> high & mask << low
		}
		low += width
	}
	if c.encoding {
		c.u64(&stored)
	}
}

// words moves n integers, reusing the slice's storage.
func (c *codec) words(v *[]uint64, n uint64) {
	if !c.encoding {
		*v = c.in.U64s(*v, n)
		return
	}
	c.require(uint64(len(*v)) == n, "an array's length disagrees with the attr")
	for i := range *v {
		c.u64(&(*v)[i])
	}
}

// countedWords moves a count and that many integers.
func (c *codec) countedWords(v *[]uint64) {
	n := uint64(len(*v))
	c.u64(&n)
	c.words(v, n)
}

// resize gives a slice that is being decoded n elements of at least size bytes each.
func resize[T any](c *codec, s *[]T, n uint64, size int) {
	if !c.encoding {
		count := c.in.Count(n, size)
		*s = slices.Grow((*s)[:0], count)[:count]
		clear(*s)
	}
}

// borrowed moves n bytes. Decoded, they alias the record.
func (c *codec) borrowed(v *[]byte, n uint64) {
	if c.encoding {
		c.out = append(c.out, *v...)
	} else {
		*v = c.in.Bytes(n)
	}
}

// owned moves n bytes. Decoded, they are a copy.
func (c *codec) owned(v *[]byte, n uint64) {
	c.borrowed(v, n)
	if !c.encoding {
		*v = append([]byte(nil), *v...)
	}
}

// array moves exactly len(v) bytes.
func (c *codec) array(v []byte) {
	if c.encoding {
		c.out = append(c.out, v...)
	} else {
		copy(v, c.in.Bytes(uint64(len(v))))
	}
}

func (c *codec) reserved(n int) {
	if c.encoding {
		c.out = append(c.out, make([]byte, n)...)
	} else {
		c.in.Bytes(uint64(n))
	}
}

// padding returns the bytes that would bring an encoded body, and extra more, to a multiple of 8.
func (c *codec) padding(extra int) int {
	return -(len(c.out) - c.start + extra) & 7
}

// text moves a NUL-terminated string that ends the record.
func (c *codec) text(v *string) {
	if !c.encoding {
		*v = c.in.Text(uint64(c.in.Len()))
		return
	}
	c.require(!strings.Contains(*v, "\x00"), "a name holds a NUL byte")
	c.out = append(append(c.out, *v...), 0)
}

// flag moves one bit of the header.
func (c *codec) flag(v *bool, bit Misc) {
	if !c.encoding {
		*v = c.misc&bit != 0
	} else if *v {
		c.misc |= bit
	}
}

func (c *codec) mode(v *Mode) {
	if c.encoding {
		c.misc |= Misc(*v & 7)
	} else {
		*v = c.misc.Mode()
	}
}

// variant moves the choice between two types that share a struct.
func (c *codec) variant(v *bool, whenSet Type) {
	if !c.encoding {
		*v = c.kind == whenSet
	}
}

func (c *codec) require(ok bool, otherwise string) {
	if !ok {
		c.in.Fail(errors.New(otherwise))
	}
}
