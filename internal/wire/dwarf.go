package wire

// ULEB reads DWARF's unsigned number of variable length. Bits beyond 64 are dropped.
func (c *Cursor) ULEB() uint64 {
	if c.pos < len(c.data) && c.data[c.pos] < 0x80 {
		c.pos++
		return uint64(c.data[c.pos-1])
	}
	value, _ := c.leb()
	return value
}

// SLEB reads DWARF's signed number of variable length.
func (c *Cursor) SLEB() int64 {
	value, bits := c.leb()
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

func (c *Cursor) leb() (value uint64, bits uint) {
	for i, b := range c.data[c.pos:] {
		value |= uint64(b&0x7f) << bits
		bits += 7
		if b < 0x80 {
			c.pos += i + 1
			return value, bits
		}
	}
	c.short(uint64(c.Len()) + 1)
	return 0, 64
}

// Uint reads an integer of up to 8 bytes.
func (c *Cursor) Uint(size int) (value uint64) {
	switch size {
	case 4:
		return uint64(c.U32())
	case 8:
		return c.U64()
	}
	for i, b := range c.Bytes(uint64(size)) {
		if c.big {
			value = value<<8 | uint64(b)
		} else {
			value |= uint64(b) << (8 * i)
		}
	}
	return value
}

// Terminated returns the bytes before the next NUL, and passes that too.
func (c *Cursor) Terminated() []byte {
	for i, b := range c.data[c.pos:] {
		if b == 0 {
			return c.Bytes(uint64(i) + 1)[:i]
		}
	}
	c.short(uint64(c.Len()) + 1)
	return nil
}

// InitialLength reads the length that starts a DWARF table, and returns it with the
// size of that table's offsets: 4 or 8.
func (c *Cursor) InitialLength() (length uint64, offsetSize int) {
	if length = uint64(c.U32()); length == 0xffffffff {
		return c.U64(), 8
	}
	return length, 4
}

// MoveTo continues at an offset, unless there has been an error.
func (c *Cursor) MoveTo(offset uint64) {
	if c.err == nil {
		c.pos = 0
		c.Bytes(offset)
	}
}
