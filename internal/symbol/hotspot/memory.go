package hotspot

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// Memory is the address space of a JVM.
type Memory interface {
	// Read fills all of p from addr. Its error is [ErrGone] once the process has ended.
	Read(addr uint64, p []byte) error
}

// ErrGone is the error of a [Memory] whose process has ended.
var ErrGone = errors.New("the process has ended")

var errDamaged = errors.New("the JVM's structures make no sense")

// A reader keeps its first error and returns zeros from then on, so a chain of pointers needs one check.
type reader struct {
	memory Memory
	err    error
}

// require fails the reader unless ok is true.
func (r *reader) require(ok bool) {
	if !ok && r.err == nil {
		r.err = errDamaged
	}
}

func (r *reader) isGone() bool { return errors.Is(r.err, ErrGone) }

// bytes reads the memory from start to end, which may be at most limit bytes.
func (r *reader) bytes(start, end, limit uint64) block {
	r.require(start <= end && end-start <= limit)
	if r.err != nil || start == end {
		return nil
	}
	b := make(block, end-start)
	if r.err = r.memory.Read(start, b); r.err != nil {
		return nil
	}
	return b
}

// maxStructure is larger than any structure of a fixed size that is read.
const maxStructure = 4096

func (r *reader) block(addr, size uint64) block { return r.bytes(addr, addr+size, maxStructure) }
func (r *reader) u64(addr uint64) uint64        { return r.block(addr, 8).u64(0) }
func (r *reader) u32(addr uint64) uint64        { return r.block(addr, 4).u32(0) }

const pageSize = 4096

// text reads a C string, of which it keeps at most 256 bytes.
func (r *reader) text(addr uint64) string {
	const limit = 256
	b := r.block(addr, min(limit, pageSize-addr%pageSize)) // The next page may not be there.
	if len(b) < limit && bytes.IndexByte(b, 0) < 0 {
		b = append(b, r.block(addr+uint64(len(b)), uint64(limit-len(b)))...)
	}
	return b.text(0)
}

// A block is a copy of some memory. What lies outside it reads as 0.
type block []byte

func (b block) has(at, size uint64) bool { return at <= uint64(len(b)) && size <= uint64(len(b))-at }

func (b block) u8(at uint64) uint64 {
	if !b.has(at, 1) {
		return 0
	}
	return uint64(b[at])
}

func (b block) u16(at uint64) uint64 {
	if !b.has(at, 2) {
		return 0
	}
	return uint64(binary.LittleEndian.Uint16(b[at:]))
}

func (b block) u32(at uint64) uint64 {
	if !b.has(at, 4) {
		return 0
	}
	return uint64(binary.LittleEndian.Uint32(b[at:]))
}

func (b block) u64(at uint64) uint64 {
	if !b.has(at, 8) {
		return 0
	}
	return binary.LittleEndian.Uint64(b[at:])
}

// i32 extends the sign, so that a negative offset can be added to an address.
func (b block) i32(at uint64) uint64 { return uint64(int32(b.u32(at))) }

func (b block) from(at uint64) block { return b[min(at, uint64(len(b))):] }

func (b block) text(at uint64) string {
	text, _, _ := bytes.Cut(b.from(at), []byte{0})
	return string(text)
}

// pages remembers each page that it has read. It is for the many small strings of tables that never change.
type pages struct {
	memory Memory
	read   map[uint64]*[pageSize]byte
}

func (c *pages) Read(addr uint64, p []byte) error {
	for len(p) > 0 {
		start := addr &^ (pageSize - 1)
		page := c.read[start]
		if page == nil {
			page = new([pageSize]byte)
			if err := c.memory.Read(start, page[:]); err != nil {
				return err
			}
			c.read[start] = page
		}
		n := copy(p, page[addr-start:])
		p = p[n:]
		addr += uint64(n)
	}
	return nil
}

// A stream holds the compressed numbers of a JVM's debug information.
type stream struct {
	data block
	// Since JDK 20 no byte of a number is 0, and so each is stored one higher.
	bias   uint32
	failed bool
}

func (s *stream) byte() uint32 {
	if len(s.data) == 0 {
		s.failed = true
		return 0
	}
	b := s.data[0]
	s.data = s.data[1:]
	return uint32(b)
}

// unsigned reads Pack200's UNSIGNED5: up to five digits in base 64, of which one below 192 is the last.
func (s *stream) unsigned() (n uint32) {
	for digit := range 5 {
		b := s.byte()
		n += (b - s.bias) << (6 * digit)
		if b < 192 {
			break
		}
	}
	return n
}

func (s *stream) signed() int32 {
	n := s.unsigned()
	return int32(n>>1) ^ -int32(n&1)
}
