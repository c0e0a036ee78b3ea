package wire

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// Codec moves fields between a value and its bytes, in either direction, so that
// each layout is written down once. Encoding leaves the value as it was.
type Codec struct {
	In       Cursor // also keeps an encoder's error
	Out      []byte
	Encoding bool
}

// Decoder returns a codec that reads data.
func Decoder(data []byte, bigEndian bool) Codec { return Codec{In: New(data, bigEndian)} }

// Encoder returns a codec that appends to dst.
func Encoder(dst []byte, bigEndian bool) Codec {
	return Codec{In: New(nil, bigEndian), Out: dst, Encoding: true}
}

// Big reports whether the bytes are big-endian.
func (c *Codec) Big() bool { return c.In.big }

// Err returns the first error.
func (c *Codec) Err() error { return c.In.err }

// Require fails unless ok.
func (c *Codec) Require(ok bool, otherwise string) {
	if !ok {
		c.In.Fail(errors.New(otherwise))
	}
}

// Optional reports whether to move fields that older writers leave off the end.
func (c *Codec) Optional(set bool, size int) bool {
	if c.Encoding {
		return set
	}
	return c.In.Len() >= size
}

func (c *Codec) order() binary.AppendByteOrder {
	if c.In.big {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// U8 moves one byte.
func (c *Codec) U8(v *uint8) {
	if c.Encoding {
		c.Out = append(c.Out, *v)
	} else {
		*v = c.In.U8()
	}
}

// Bool moves one byte that is 0 or 1.
func (c *Codec) Bool(v *bool) {
	switch {
	case !c.Encoding:
		*v = c.In.U8() != 0
	case *v:
		c.Out = append(c.Out, 1)
	default:
		c.Out = append(c.Out, 0)
	}
}

// U16 moves a 16-bit integer.
func (c *Codec) U16(v *uint16) {
	if c.Encoding {
		c.Out = c.order().AppendUint16(c.Out, *v)
	} else {
		*v = c.In.U16()
	}
}

// U32 moves a 32-bit integer.
func (c *Codec) U32(v *uint32) {
	if c.Encoding {
		c.Out = c.order().AppendUint32(c.Out, *v)
	} else {
		*v = c.In.U32()
	}
}

// I32 moves a signed 32-bit integer.
func (c *Codec) I32(v *int32) {
	if c.Encoding {
		c.Out = c.order().AppendUint32(c.Out, uint32(*v))
	} else {
		*v = int32(c.In.U32())
	}
}

// U64 moves a 64-bit integer.
func (c *Codec) U64(v *uint64) {
	if c.Encoding {
		c.Out = c.order().AppendUint64(c.Out, *v)
	} else {
		*v = c.In.U64()
	}
}

// WideI32 moves a signed 32-bit integer that is stored in 64 bits.
func (c *Codec) WideI32(v *int32) {
	if c.Encoding {
		c.Out = c.order().AppendUint64(c.Out, uint64(*v))
	} else {
		*v = int32(c.In.U64())
	}
}

// Words moves n 64-bit integers, reusing the slice's storage.
func (c *Codec) Words(v *[]uint64, n uint64) {
	if !c.Encoding {
		*v = c.In.U64s(*v, n)
		return
	}
	c.Require(uint64(len(*v)) == n, "an array has the wrong length")
	for i := range *v {
		c.U64(&(*v)[i])
	}
}

// CountedWords moves a 64-bit count and that many 64-bit integers.
func (c *Codec) CountedWords(v *[]uint64) {
	n := uint64(len(*v))
	c.U64(&n)
	c.Words(v, n)
}

// Resize gives a slice that is being decoded n elements of at least size bytes each.
func Resize[T any](c *Codec, s *[]T, n uint64, size int) {
	if !c.Encoding {
		count := c.In.Count(n, size)
		*s = slices.Grow((*s)[:0], count)[:count]
		clear(*s)
	}
}

// List32 moves a 32-bit count and that many elements of at least size bytes each.
func List32[T any](c *Codec, s *[]T, size int, each func(*T)) {
	n := uint32(len(*s))
	c.U32(&n)
	List(c, s, uint64(n), size, each)
}

// List64 is [List32] with a 64-bit count.
func List64[T any](c *Codec, s *[]T, size int, each func(*T)) {
	n := uint64(len(*s))
	c.U64(&n)
	List(c, s, n, size, each)
}

// List moves n elements of at least size bytes each.
func List[T any](c *Codec, s *[]T, n uint64, size int, each func(*T)) {
	Resize(c, s, n, size)
	for i := range *s {
		each(&(*s)[i])
	}
}

// Borrowed moves n bytes. Decoded, they alias the data.
func (c *Codec) Borrowed(v *[]byte, n uint64) {
	if c.Encoding {
		c.Out = append(c.Out, *v...)
	} else {
		*v = c.In.Bytes(n)
	}
}

// Owned moves n bytes. Decoded, they are a copy.
func (c *Codec) Owned(v *[]byte, n uint64) {
	c.Borrowed(v, n)
	if !c.Encoding {
		*v = append([]byte(nil), *v...)
	}
}

// Rest moves the bytes that end the data. Decoded, they are a copy.
func (c *Codec) Rest(v *[]byte) { c.Owned(v, uint64(c.In.Len())) }

// Array moves exactly len(v) bytes.
func (c *Codec) Array(v []byte) {
	if c.Encoding {
		c.Out = append(c.Out, v...)
	} else {
		copy(v, c.In.Bytes(uint64(len(v))))
	}
}

// Reserved writes n zeros, or skips n bytes.
func (c *Codec) Reserved(n int) {
	if c.Encoding {
		c.Out = append(c.Out, make([]byte, n)...)
	} else {
		c.In.Bytes(uint64(n))
	}
}

// Padding returns the bytes that would bring the output, and extra more, to a multiple of 8.
func (c *Codec) Padding(extra int) int { return -(len(c.Out) + extra) & 7 }

// FixedText moves a string in a field of size bytes, filled up with NULs.
func (c *Codec) FixedText(v *string, size int) {
	if !c.Encoding {
		*v = c.In.Text(uint64(size))
		return
	}
	c.Require(!strings.Contains(*v, "\x00"), "a name holds a NUL byte")
	c.Require(len(*v) <= size, "a name is longer than its field")
	c.Out = append(c.Out, *v...)
	c.Reserved(max(0, size-len(*v)))
}

// Text moves a NUL-terminated string that ends the data.
func (c *Codec) Text(v *string) {
	if c.Encoding {
		c.FixedText(v, len(*v)+1)
	} else {
		c.FixedText(v, c.In.Len())
	}
}
