// Package tracefmt reads the tracepoint formats that a recording carries, and
// prints a tracepoint's data as its format says. It does no I/O.
package tracefmt

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/wire"
)

const (
	magic = "\x17\x08\x44tracing"

	maxFormat = 256 << 10 // bytes of one format file
	maxFields = 512
	maxDepth  = 256      // of nested expressions
	maxWidth  = 1024     // of a conversion
	maxText   = 64 << 10 // printed for one sample
)

// Set is the formats of one recording.
type Set struct {
	target
	texts map[uint64]string // by id
}

// target is what formats need to know of the recorded kernel.
type target struct {
	big       bool
	long      uint8             // its size in bytes
	constants map[uint64]string // the kernel's strings, by address
}

// Parse indexes a recording's tracing data.
func Parse(data []byte) (*Set, error) {
	rest, ok := strings.CutPrefix(string(data[:min(len(data), 32)]), magic)
	version, rest, _ := strings.Cut(rest, "\x00")
	if !ok || len(rest) < 2 || rest[0] > 1 || rest[1] != 4 && rest[1] != 8 {
		return nil, errors.New("the tracing data does not start as it should")
	}
	s := &Set{target: target{big: rest[0] == 1, long: rest[1]}, texts: map[uint64]string{}}
	c := wire.New(data, s.big)
	c.Bytes(uint64(len(magic) + len(version) + 1 + 2 + 4)) // the page size ends the preamble
	for range 2 {                                          // header_page and header_event
		skipName(&c)
		c.Bytes(c.U64())
	}
	s.readFormats(&c) // ftrace's own
	for range c.Count(uint64(c.U32()), 5) {
		skipName(&c)
		s.readFormats(&c)
	}
	c.Bytes(uint64(c.U32())) // kallsyms
	s.constants = parseConstants(string(c.Bytes(uint64(c.U32()))))
	if err := c.Err(); err != nil {
		return nil, fmt.Errorf("the tracing data is damaged: %w", err)
	}
	return s, nil
}

func skipName(c *wire.Cursor) {
	for c.U8() != 0 {
		continue
	}
}

func (s *Set) readFormats(c *wire.Cursor) {
	for range c.Count(uint64(c.U32()), 8) {
		text := string(c.Bytes(c.U64()))
		_, rest, _ := strings.Cut(text, "\nID:")
		rest, _, _ = strings.Cut(rest, "\n")
		if id, err := strconv.ParseUint(strings.TrimSpace(rest), 10, 64); err == nil {
			s.texts[id] = text
		}
	}
}

// parseConstants reads lines such as: 0xffffffff830f0800 : "rcu_preempt".
func parseConstants(text string) map[uint64]string {
	constants := map[uint64]string{}
	for line := range strings.Lines(text) {
		address, quoted, _ := strings.Cut(strings.TrimSpace(line), " : ")
		if addr, err := strconv.ParseUint(address, 0, 64); err == nil && len(quoted) >= 2 {
			constants[addr] = strings.TrimSuffix(unescape(quoted[1:len(quoted)-1]), "\n")
		}
	}
	return constants
}

// Format compiles the format of the tracepoint whose attr has the config id.
func (s *Set) Format(id uint64) (*Format, error) {
	text, ok := s.texts[id]
	if !ok {
		return nil, fmt.Errorf("the recording has no format for tracepoint %d", id)
	}
	return parseFormat(text, &s.target)
}
