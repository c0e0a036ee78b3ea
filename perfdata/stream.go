package perfdata

import (
	"bytes"
	"errors"
	"io"
	"math"

	"github.com/klauspost/compress/zstd"

	"github.com/sideband-perf/sideband/record"
)

const (
	maxWindow     = 128 << 20 // what zstd's highest level uses
	maxPieceYield = 256 << 20
	zstdBlockSize = 128 << 10

	// A stream may expand to freeYield, plus maxRatio times its size. Sorting may have to hold all of it.
	freeYield = 64 << 20
	maxRatio  = 4096
)

// errStopped unwinds the decompressor when the loop over the records ends early.
var errStopped = errors.New("stopped")

// A stream is one pass over the records of a file or pipe.
//
// Compressed records are pieces of one zstd stream, with other records between
// them. The decompressor pulls pieces through Read only once all that it has
// produced is used up, so Read can yield those other records in their right place.
type stream struct {
	reader *Reader
	in     *scanner
	yield  func(record.Raw, error) bool
	survey bool // only look: leave the reader as it is

	piece       []byte
	pieceOffset int64
	yielded     int64 // bytes that the piece has expanded to
	excess      int64 // what the whole stream has expanded to, beyond maxRatio
	undecoded   int   // bytes given to the decompressor since it last produced any
	err         error // why there are no more pieces
}

// run yields every record. It returns io.EOF at a clean end.
func (s *stream) run() error {
	if err := s.pump(s.in); err != nil {
		return err
	}
	z, err := zstd.NewReader(s, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(false))
	if err != nil {
		return err
	}
	defer z.Close()
	inner := newScanner(expander{s, z}, 0, s.in.big, nil)
	inner.place = &s.pieceOffset
	return s.pump(inner)
}

// pump yields records up to the next compressed one, which it makes the piece.
func (s *stream) pump(in *scanner) error {
	var raw record.Raw
	for {
		if err := in.next(&raw); err != nil {
			return err
		}
		switch raw.Type {
		case record.TypeSample:
			if !s.yield(raw, nil) {
				return errStopped
			}
		case record.TypeCompressed, record.TypeCompressed2:
			if in != s.in {
				return formatErrorf(raw.Offset, "expected plain records within a compressed one")
			}
			return s.setPiece(raw)
		default:
			if err := s.other(in, raw); err != nil {
				return err
			}
		}
	}
}

func (s *stream) other(in *scanner, raw record.Raw) error {
	r := s.reader
	if raw.Type == record.TypeAuxtrace || raw.Type == record.TypeTracingData {
		return s.withPayload(in, raw.Clone())
	}
	if !s.survey {
		if keep, err := r.absorb(raw); err != nil || !keep {
			return err
		}
	}
	if !s.yield(raw, nil) {
		return errStopped
	}
	return nil
}

// withPayload yields a record that is followed by bytes which its size leaves out.
func (s *stream) withPayload(in *scanner, raw record.Raw) error {
	r := s.reader
	c := decoder(raw.Body, in.big)
	var size uint64
	if raw.Type == record.TypeAuxtrace {
		size = c.In.U64()
	} else {
		size = uint64(c.In.U32())
	}
	if c.Err() != nil {
		return formatErrorf(raw.Offset, "%v record: %w", raw.Type, c.Err())
	}
	payload := &io.LimitedReader{R: in, N: int64(min(size, math.MaxInt64))}
	if raw.Type == record.TypeTracingData && !s.survey {
		data, err := io.ReadAll(io.LimitReader(payload, maxNoteSize))
		if err != nil {
			return err
		}
		r.readFeature(FeatureTracingData, data, raw.Offset)
		r.payload = bytes.NewReader(data)
	} else {
		r.payload = payload
	}
	more := s.yield(raw, nil)
	r.payload = nil
	if !more {
		return errStopped
	}
	if _, err := io.Copy(io.Discard, payload); err != nil || payload.N == 0 {
		return err
	}
	return tailErrorf(raw.Offset, "expected %d bytes after a %v record, found only %d",
		size, raw.Type, size-uint64(payload.N))
}

func (s *stream) setPiece(raw record.Raw) error {
	s.piece, s.pieceOffset = raw.Body, raw.Offset
	s.yielded = 0
	if !s.survey {
		s.reader.info.Compressed++
	}
	if raw.Type == record.TypeCompressed2 {
		c := decoder(raw.Body, s.in.big)
		s.piece = c.In.Bytes(c.In.U64())
		if c.Err() != nil {
			return formatErrorf(raw.Offset, "%v record: %w", raw.Type, c.Err())
		}
	}
	return nil
}

// Read gives the decompressor its input.
func (s *stream) Read(p []byte) (int, error) {
	for len(s.piece) == 0 {
		if s.err == nil {
			s.err = s.pump(s.in)
		}
		if s.err != nil {
			return 0, s.err
		}
	}
	n := copy(p, s.piece)
	s.piece, s.undecoded = s.piece[n:], s.undecoded+n
	s.excess -= maxRatio * int64(n)
	return n, nil
}

// An expander reads the decompressor's output, within limits.
type expander struct {
	s *stream
	z *zstd.Decoder
}

func (e expander) Read(p []byte) (int, error) {
	s := e.s
	n, err := e.z.Read(p)
	if n > 0 {
		s.undecoded, s.yielded = 0, s.yielded+int64(n)
		if limit := s.reader.pieceLimit(); s.yielded > limit {
			return 0, formatErrorf(s.pieceOffset, "expected a compressed record to expand to at most %d bytes", limit)
		}
		if s.excess += int64(n); s.excess > freeYield {
			return 0, formatErrorf(s.pieceOffset, "expected compressed records to expand at most %d times", maxRatio)
		}
		return n, nil // an error is given again by the next call
	}
	const frameEnd = 7 // an empty last block and a checksum
	switch {
	case err == nil:
		return 0, nil
	case s.err == nil:
		return 0, formatErrorf(s.pieceOffset, "expected zstd data: %v", err.Error())
	case errors.Is(s.err, io.EOF) && s.undecoded > frameEnd:
		return 0, tailErrorf(s.pieceOffset, "expected the rest of a compressed block, found only %d bytes of it", s.undecoded)
	}
	return 0, s.err // perf never ends its frame
}

func (r *Reader) pieceLimit() int64 {
	if z := r.header.Compression; z != nil && z.PieceLimit != 0 {
		// A block counts for the piece that completes it.
		return min(int64(z.PieceLimit)+zstdBlockSize, maxPieceYield)
	}
	return maxPieceYield
}
