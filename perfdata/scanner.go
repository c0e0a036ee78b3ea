package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync/atomic"

	"github.com/sideband-perf/sideband/record"
)

const (
	// scanBuffer holds the largest record and still fits a CPU's second-level cache.
	scanBuffer = 128 << 10
	// No tool uses a type above maxType, and any four bytes of text are above it.
	maxType = 1<<16 - 1
)

// FormatError reports bytes that are not what the format has at that place.
type FormatError struct {
	Offset int64 // in the file or pipe; within compressed data, that of the record that holds it
	Err    error
}

func (e *FormatError) Error() string {
	if e == nil {
		return "<nil>"
	}
	return fmt.Sprintf("at offset %#x: %v", e.Offset, e.Err)
}

// Unwrap returns e.Err.
func (e *FormatError) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

func formatErrorf(offset int64, format string, args ...any) error {
	return &FormatError{offset, fmt.Errorf(format, args...)}
}

// A tailError is damage with nothing after it: what a writer leaves that was
// killed, or that shared its output with another program.
type tailError struct{ error }

func tailErrorf(offset int64, format string, args ...any) error {
	return &FormatError{offset, tailError{fmt.Errorf(format, args...)}}
}

// A scanner cuts a stream of bytes into records.
type scanner struct {
	source   io.Reader
	big      bool
	buf      []byte
	pos, end int
	base     int64  // the offset of buf[0]
	place    *int64 // if set, the offset to give in place of any other
	err      error  // the source's
	progress *atomic.Int64
}

func newScanner(source io.Reader, offset int64, big bool, progress *atomic.Int64) *scanner {
	return &scanner{source: source, big: big, buf: make([]byte, scanBuffer), base: offset, progress: progress}
}

func (s *scanner) offset() int64 {
	if s.place != nil {
		return *s.place
	}
	return s.base + int64(s.pos)
}

// fill reads until n bytes are buffered, and reports whether they are.
func (s *scanner) fill(n int) bool {
	if s.end-s.pos < n && s.err == nil {
		s.base += int64(s.pos)
		s.end = copy(s.buf, s.buf[s.pos:s.end])
		s.pos = 0
		read, err := io.ReadAtLeast(s.source, s.buf[s.end:], n-s.end)
		s.end += read
		s.err = err
		if errors.Is(err, io.ErrUnexpectedEOF) {
			s.err = io.EOF
		}
		if s.progress != nil {
			s.progress.Add(int64(read))
		}
	}
	return s.end-s.pos >= n
}

// next fills raw with a record that is valid until the next call. It returns
// io.EOF at a clean end.
func (s *scanner) next(raw *record.Raw) error {
	if s.end-s.pos < record.HeaderSize && !s.fill(record.HeaderSize) {
		if s.pos == s.end {
			return s.err
		}
		return s.short("a record's header", record.HeaderSize)
	}
	word := binary.LittleEndian.Uint64(s.buf[s.pos:])
	kind, misc, size := uint32(word), uint16(word>>32), int(word>>48)
	if s.big {
		word = bits.ReverseBytes64(word)
		kind, misc, size = uint32(word>>32), uint16(word>>16), int(uint16(word))
	}
	if size < record.HeaderSize || kind > maxType {
		return s.notRecord(kind, size)
	}
	if s.end-s.pos < size && !s.fill(size) {
		return s.short("a "+record.Type(kind).String()+" record", size)
	}
	end := s.pos + size
	raw.Type, raw.Misc, raw.Offset = record.Type(kind), record.Misc(misc), s.offset()
	raw.Body, s.pos = s.buf[s.pos+record.HeaderSize:end:end], end
	return nil
}

// unread puts back the record that next just gave.
func (s *scanner) unread(raw record.Raw) { s.pos -= record.HeaderSize + len(raw.Body) }

func (s *scanner) short(what string, size int) error {
	if !errors.Is(s.err, io.EOF) {
		return s.err
	}
	return tailErrorf(s.offset(), "expected %s of %d bytes, found only %d", what, size, s.end-s.pos)
}

func (s *scanner) notRecord(kind uint32, size int) error {
	if s.place == nil && !s.fill(len(s.buf)) && errors.Is(s.err, io.EOF) {
		rest := s.buf[s.pos:s.end]
		return tailErrorf(s.offset(), "expected a record, found %d other bytes that begin %q", len(rest), rest[:min(len(rest), 24)])
	}
	return formatErrorf(s.offset(), "expected a record, found type %d and size %d", kind, size)
}

// Read reads bytes that lie between records.
func (s *scanner) Read(p []byte) (int, error) {
	if !s.fill(1) {
		return 0, s.err
	}
	n := copy(p, s.buf[s.pos:s.end])
	s.pos += n
	return n, nil
}
