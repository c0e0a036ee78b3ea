// Package inflate expands a DEFLATE stream (RFC 1951) whose size is known.
//
// Naming waits while the C library's debug information is expanded. A general reader takes its input
// by the byte, and passes its output through a window. This one takes eight bytes at a time, and copies
// matches within the result, which is over twice as fast. The tests compare it with compress/flate.
package inflate

import (
	"encoding/binary"
	"errors"
	"io"
)

var errDamaged = errors.New("its compressed data is damaged")

// Expander fills a buffer from a stream, as far as it is asked to.
type Expander struct {
	input
	out    []byte
	filled int
	err    error // why no more can be filled

	literals, distances code
}

// New returns an expander into out.
func New(out []byte, compressed io.Reader) *Expander {
	return &Expander{out: out, input: input{source: compressed}}
}

// Fill expands whole blocks, until the buffer is filled up to end. The bytes that
// earlier calls asked for stay as they are.
func (x *Expander) Fill(end int) error {
	for x.filled < end {
		if x.err != nil {
			return x.err
		}
		before := x.filled
		last, err := x.block()
		switch {
		case x.overrun():
			x.filled, x.err = before, x.ended
		case err != nil:
			x.err = err
		case last:
			x.err = io.ErrUnexpectedEOF
		}
	}
	return nil
}

func (x *Expander) block() (last bool, err error) {
	const stored, fixed, dynamic = 0, 1, 2
	last = x.take(1) == 1
	switch x.take(2) {
	case stored:
		return last, x.stored()
	case fixed:
		x.fixedCodes()
	case dynamic:
		if !x.readCodes() {
			return last, errDamaged
		}
	default:
		return last, errDamaged
	}
	return last, x.symbols()
}

func (x *Expander) stored() error {
	x.take(x.count % 8)
	size := x.take(16)
	if x.take(16) != size^0xffff {
		return errDamaged
	}
	for end := min(len(x.out), x.filled+size); x.filled < end; x.filled++ {
		x.out[x.filled] = byte(x.take(8))
	}
	return nil
}

// symbols expands the body of a block. It keeps the state in variables, so that it stays in registers.
func (x *Expander) symbols() error {
	out, filled := x.out, x.filled
	bits, count, at := x.bits, x.count, x.at
	var err error
	for filled < len(out) {
		if at+8 > len(x.data) {
			x.at, x.count = at, count
			if x.overrun() {
				break
			}
			x.read()
			at = x.at
		}
		// The 56 bits are enough for a length and a distance.
		bits |= binary.LittleEndian.Uint64(x.data[at:]) << (count & 63)
		at += int(63-count) >> 3
		count |= 56

		e := x.literals.table[bits&tableMask]
		if e == 0 {
			e = x.literals.long(bits)
		}
		if e&isLiteral != 0 {
			out[filled] = byte(e.value())
			filled++
			bits >>= e.size()
			count -= e.size()
			if e = x.literals.table[bits&tableMask]; e&isLiteral != 0 && filled < len(out) {
				out[filled] = byte(e.value())
				filled++
				bits >>= e.size()
				count -= e.size()
			}
			continue
		}
		length := e.number(bits)
		bits >>= e.size()
		count -= e.size()
		if e&isMatch == 0 {
			if e&isEnd == 0 {
				err = errDamaged
			}
			break
		}
		e = x.distances.table[bits&tableMask]
		if e == 0 {
			e = x.distances.long(bits)
		}
		distance := e.number(bits)
		bits >>= e.size()
		count -= e.size()
		if e&isMatch == 0 || distance > filled {
			err = errDamaged
			break
		}
		filled = repeat(out, filled, distance, length)
	}
	x.filled = filled
	x.bits, x.count, x.at = bits, count, at
	return err
}

// repeat copies a match, and returns where it ends. It may write some bytes past that.
func repeat(out []byte, at, distance, length int) int {
	end := at + length
	if distance >= 8 && end+8 <= len(out) {
		for ; at < end; at += 8 {
			*(*[8]byte)(out[at:]) = [8]byte(out[at-distance:])
		}
		return end
	}
	for ; at < min(end, len(out)); at++ {
		out[at] = out[at-distance]
	}
	return at
}

// input is the stream, as bits. Past its end it has zeros.
type input struct {
	source  io.Reader
	data    []byte
	at      int
	padding int   // the zeros that were added to data
	ended   error // why the source has no more

	bits  uint64 // the next, from the lowest up
	count uint   // of those that are taken from data
}

// read leaves at least eight bytes in data.
func (in *input) read() {
	const bufferSize, zeros = 32 << 10, 16
	if in.data == nil {
		in.data = make([]byte, 0, bufferSize+zeros)
	}
	size := copy(in.data, in.data[in.at:])
	if in.ended == nil {
		var n int
		n, in.ended = io.ReadFull(in.source, in.data[size:bufferSize])
		size += n
	}
	in.data, in.at = in.data[:size], 0
	if in.ended != nil {
		in.data = append(in.data, make([]byte, zeros)...)
		in.padding += zeros
	}
	if errors.Is(in.ended, io.EOF) {
		in.ended = io.ErrUnexpectedEOF
	}
}

// overrun reports whether bits from past the end have been used.
func (in *input) overrun() bool { return 8*(len(in.data)-in.at)+int(in.count) < 8*in.padding }

// peek returns at least 16 bits.
func (in *input) peek() uint64 {
	for ; in.count < 16; in.count += 8 {
		if in.at == len(in.data) {
			in.read()
		}
		in.bits |= uint64(in.data[in.at]) << in.count
		in.at++
	}
	return in.bits
}

// take reads a number of up to 16 bits.
func (in *input) take(size uint) int {
	n := in.peek() & (1<<size - 1)
	in.bits >>= size
	in.count -= size
	return int(n)
}
