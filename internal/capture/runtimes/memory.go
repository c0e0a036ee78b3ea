package runtimes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// OpenMemory opens a process's memory for reading. The file stays with that address space, so
// it never shows a later program or another process with the same id. The caller closes it.
func OpenMemory(pid int32) (*os.File, error) { return os.Open(fmt.Sprintf("/proc/%d/mem", pid)) }

// ErrBudget is the failure of a [Memory] that was asked for more than it allows.
var ErrBudget = errors.New("the runtime's structures are larger than any real ones")

// readCost is the least that a read takes of the budget, so that a cycle of pointers ends too.
const readCost = 64

// Memory reads a target's memory as bad input, for one task such as naming a frame. After the
// first failure every read gives zeros, so a walk needs to check Err only at its end.
type Memory struct {
	from   io.ReaderAt
	budget int
	err    error
	word   [8]byte
}

// NewMemory returns a reader that reads at most budget bytes in all.
func NewMemory(from io.ReaderAt, budget int) *Memory { return &Memory{from: from, budget: budget} }

// Err returns the first failure.
func (m *Memory) Err() error { return m.err }

// spend reports whether a read of a size may go ahead.
func (m *Memory) spend(size int) bool {
	if m.err == nil && (size < 0 || max(size, readCost) > m.budget) {
		m.err = ErrBudget
	}
	if m.err != nil {
		return false
	}
	m.budget -= max(size, readCost)
	return true
}

func (m *Memory) fill(into []byte, addr uint64) {
	if _, err := m.from.ReadAt(into, int64(min(addr, math.MaxInt64))); err != nil {
		m.err = fmt.Errorf("cannot read %d bytes at %#x: %w", len(into), addr, err)
		clear(into)
	}
}

// Bytes returns size bytes, or nil.
func (m *Memory) Bytes(addr uint64, size int) []byte {
	if !m.spend(size) {
		return nil
	}
	data := make([]byte, size)
	m.fill(data, addr)
	if m.err != nil {
		return nil
	}
	return data
}

func (m *Memory) integer(addr uint64, size int) uint64 {
	clear(m.word[:])
	if m.spend(size) {
		m.fill(m.word[:size], addr)
	}
	return binary.LittleEndian.Uint64(m.word[:])
}

// U8 returns a byte.
func (m *Memory) U8(addr uint64) uint8 { return uint8(m.integer(addr, 1)) }

// U16 returns an integer of 16 bits.
func (m *Memory) U16(addr uint64) uint16 { return uint16(m.integer(addr, 2)) }

// U32 returns an integer of 32 bits.
func (m *Memory) U32(addr uint64) uint32 { return uint32(m.integer(addr, 4)) }

// U64 returns an integer of 64 bits, or a pointer.
func (m *Memory) U64(addr uint64) uint64 { return m.integer(addr, 8) }

// String returns the text before a NUL, cut to limit bytes.
func (m *Memory) String(addr uint64, limit int) string {
	const piece = 128 // It divides a page, so no read passes the end of the text's mapping.
	var text []byte
	for len(text) < limit && m.err == nil {
		at := addr + uint64(len(text))
		part, _, ended := bytes.Cut(m.Bytes(at, int(piece-at%piece)), []byte{0})
		text = append(text, part...)
		if ended {
			break
		}
	}
	return string(text[:min(len(text), limit)])
}
