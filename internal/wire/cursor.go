// Package wire reads untrusted binary data. A Cursor checks every bound and keeps
// its first error, so a parser reads all of its fields and checks once.
package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// ShortError reports a field that runs past the end of the data.
type ShortError struct {
	Offset int    // where the field starts
	Want   uint64 // bytes it needs
	Have   int    // bytes that remain
}

func (e *ShortError) Error() string {
	return fmt.Sprintf("expected %d bytes at +%d, found %d", e.Want, e.Offset, e.Have)
}

// Cursor reads fields in sequence. After an error every read returns zero.
type Cursor struct {
	data []byte
	pos  int
	big  bool
	err  error
}

// New returns a cursor at the start of data.
func New(data []byte, bigEndian bool) Cursor {
	return Cursor{data: data, big: bigEndian}
}

// IsBig reports whether order is big-endian. A nil order is little-endian.
func IsBig(order binary.ByteOrder) bool {
	return order != nil && order.Uint16([]byte{0, 1}) == 1
}

// Err returns the first error.
func (c *Cursor) Err() error { return c.err }

// Fail records err, unless an error is already recorded, and ends the data.
func (c *Cursor) Fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.pos = len(c.data)
}

// Pos returns the offset of the next read.
func (c *Cursor) Pos() int { return c.pos }

// Len returns the number of bytes that remain.
func (c *Cursor) Len() int { return len(c.data) - c.pos }

func (c *Cursor) short(want uint64) {
	if c.err == nil {
		c.Fail(&ShortError{Offset: c.pos, Want: want, Have: c.Len()})
	}
}

// Bytes returns the next n bytes without copying them.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(c.Len()) {
		c.short(n)
		return nil
	}
	end := c.pos + int(n)
	b := c.data[c.pos:end:end]
	c.pos = end
	return b
}

// Rest returns all that remains without copying it.
func (c *Cursor) Rest() []byte { return c.Bytes(uint64(c.Len())) }

// Count returns n if n elements of at least size bytes remain, and otherwise fails
// and returns 0. Pass every count through it before allocating or looping.
func (c *Cursor) Count(n uint64, size int) int {
	over, want := bits.Mul64(n, uint64(max(size, 1)))
	if over != 0 {
		want = ^uint64(0)
	}
	if want > uint64(c.Len()) {
		c.short(want)
		return 0
	}
	return int(n)
}

// U8 reads one byte.
func (c *Cursor) U8() uint8 {
	if b := c.Bytes(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// U16 reads a 16-bit integer.
func (c *Cursor) U16() uint16 {
	b := c.Bytes(2)
	switch {
	case len(b) < 2:
		return 0
	case c.big:
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

// U32 reads a 32-bit integer.
func (c *Cursor) U32() uint32 {
	b := c.data[c.pos:]
	if len(b) < 4 {
		c.short(4)
		return 0
	}
	c.pos += 4
	if c.big {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

// U64 reads a 64-bit integer.
func (c *Cursor) U64() uint64 {
	b := c.data[c.pos:]
	if len(b) < 8 {
		c.short(8)
		return 0
	}
	c.pos += 8
	if c.big {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}

// U64s reads n 64-bit integers into dst's storage, growing it if needed.
func (c *Cursor) U64s(dst []uint64, n uint64) []uint64 {
	dst = LittleWords(dst, c.Bytes(8*uint64(c.Count(n, 8))))
	if c.big {
		for i, v := range dst {
			dst[i] = bits.ReverseBytes64(v)
		}
	}
	return dst
}

// LittleWords decodes little-endian 64-bit integers into dst's storage, growing it if needed.
func LittleWords(dst []uint64, data []byte) []uint64 {
	n := len(data) / 8
	if cap(dst) < n {
		dst = make([]uint64, n, 2*n)
	}
	dst = dst[:n]
	rest := dst
	for ; len(rest) >= 4 && len(data) >= 32; rest, data = rest[4:], data[32:] {
		rest[0], rest[1] = binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])
		rest[2], rest[3] = binary.LittleEndian.Uint64(data[16:]), binary.LittleEndian.Uint64(data[24:])
	}
	for i := range rest {
		rest[i] = binary.LittleEndian.Uint64(data[8*i:])
	}
	return dst
}

// Text reads a field of n bytes and returns what stands before its first NUL.
func (c *Cursor) Text(n uint64) string {
	text, _, _ := bytes.Cut(c.Bytes(n), []byte{0})
	return string(text)
}
