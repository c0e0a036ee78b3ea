package record

import (
	"sync"

	"github.com/sideband-perf/sideband/internal/wire"
)

// codec moves a record's fields, in either direction.
type codec struct {
	wire.Codec

	// The record's header, and the event that wrote it.
	kind Type
	misc Misc
	attr *Attr
}

func decoder(data []byte, big bool) *codec { return &codec{Codec: wire.Decoder(data, big)} }

func encoder(dst []byte, big bool) *codec { return &codec{Codec: wire.Encoder(dst, big)} }

// encoders spares a recorder, which encodes each sample that it unwinds, an allocation for each.
var encoders = sync.Pool{New: func() any { return new(codec) }}

func (c *codec) release() {
	*c = codec{}
	encoders.Put(c)
}

// bitfields moves a word of C bit fields with the given widths, and then single
// bits. Big-endian compilers allot them from the other end.
func (c *codec) bitfields(v *uint64, widths ...int) {
	if !c.Big() {
		c.U64(v)
		return
	}
	var stored uint64
	if !c.Encoding {
		stored, *v = c.In.U64(), 0
	}
	for i, low := 0, 0; low < 64; i++ {
		width := 1
		if i < len(widths) {
			width = widths[i]
		}
		mask, high := uint64(1)<<width-1, 64-low-width
		if c.Encoding {
			stored |= *v >> low & mask << high
		} else {
			*v |= stored >> high & mask << low
		}
		low += width
	}
	if c.Encoding {
		c.U64(&stored)
	}
}

// flag moves one bit of the header.
func (c *codec) flag(v *bool, bit Misc) {
	if !c.Encoding {
		*v = c.misc&bit != 0
	} else if *v {
		c.misc |= bit
	}
}

func (c *codec) mode(v *Mode) {
	if c.Encoding {
		c.misc |= Misc(*v & 7)
	} else {
		*v = c.misc.Mode()
	}
}

// variant moves the choice between two types that share a struct.
func (c *codec) variant(v *bool, whenSet Type) {
	if !c.Encoding {
		*v = c.kind == whenSet
	}
}

// optional moves whether the record has size more bytes, which older writers leave off.
func (c *codec) optional(present *bool, size int) bool {
	if !c.Encoding {
		*present = c.In.Len() >= size
	}
	return *present
}

// lastWords moves the integers that end the record.
func (c *codec) lastWords(v *[]uint64) {
	n := c.In.Len() / 8
	if c.Encoding {
		n = len(*v)
	}
	c.Words(v, uint64(n))
}
