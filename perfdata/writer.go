package perfdata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/record"
)

const (
	maxBodySize = 1<<16 - 1 - record.HeaderSize
	maxLevel    = 22

	// pieceSize is how much goes into one compressed record. perf fails on a record
	// that completes no zstd block, so it has to fit even if it does not shrink.
	pieceSize  = 63 << 10
	windowSize = 256 << 10

	// pipeAttrSize is the least size of an attr in a pipe, where perf takes the ids
	// that follow a short one for its remaining fields.
	pipeAttrSize = 128
	// indexEntries is how many entries of an IDIndex go into one record.
	indexEntries = 1024
)

// Options selects the form of a recording. The zero value is a plain file.
type Options struct {
	// Pipe selects the format that needs no seeking. Without it the destination
	// must be an empty file, open for reading and writing.
	Pipe bool
	// Compression is a zstd level from 1 to 22, or 0 for none.
	Compression int
	// ByteOrder is that of the records; nil means this machine's.
	ByteOrder binary.ByteOrder
}

type writerFile interface {
	io.ReaderAt
	io.WriterAt
}

// Writer writes a recording. It is not safe for concurrent use. Once its
// destination has failed, every call returns that error.
type Writer struct {
	out      *bufio.Writer
	file     writerFile // nil for a pipe
	big      bool
	layout   *record.Layout
	events   []Event
	attrSize int
	header   Header
	table    fileHeader

	sent            map[Feature][]byte // as they were put among the records
	seenIDs         map[buildIDKey]bool
	seenBPF         bpfSet
	programs, types spool
	symbols         int // how many of the header's have been written

	zstd           *zstd.Encoder
	level          int
	pending        []byte // not yet compressed
	piece          bytes.Buffer
	taken, yielded int64 // by the compressor

	written  int64
	roundHas bool // something was written since the last round ended
	body     []byte
	head     codec
	err      error
}

// NewWriter begins a recording of events, and writes all that header holds so far,
// so that the recording can be read even if it is never closed. An event without a
// name gets one from its attr.
func NewWriter(dst io.Writer, events []Event, header Header, options Options) (*Writer, error) {
	if isNil(dst) || len(events) == 0 || len(events) > maxEvents {
		return nil, fmt.Errorf("a recording needs a destination, and 1 to %d events", maxEvents)
	}
	order := options.ByteOrder
	if order == nil {
		order = binary.NativeEndian
	}
	w := &Writer{
		out: bufio.NewWriterSize(dst, 64<<10), big: wire.IsBig(order), layout: record.NewLayout(order),
		header: header, sent: make(map[Feature][]byte), seenBPF: make(bpfSet),
		seenIDs: make(map[buildIDKey]bool),
	}
	w.head = *encoder(w.big)
	if err := errors.Join(w.setEvents(events), w.setCompression(options.Compression)); err != nil {
		return nil, err
	}
	var ok bool
	if options.Pipe {
		w.startPipe()
	} else if w.file, ok = dst.(writerFile); ok {
		w.startFile()
	} else {
		return nil, errors.New("the file format needs a destination with ReadAt and WriteAt: set Options.Pipe")
	}
	w.describe()
	if err := w.Flush(); err != nil {
		return nil, err
	}
	if w.file != nil {
		if _, err := w.file.ReadAt(make([]byte, 1), 0); err != nil {
			return nil, fmt.Errorf("the file format needs a regular file, open for reading and writing: %w", err)
		}
	}
	return w, nil
}

func (w *Writer) setEvents(events []Event) error {
	w.events = slices.Clone(events)
	nameEvents(w.events, w.header.TracingData, nil)
	for _, e := range w.events {
		if err := w.layout.Add(e.Attr, e.IDs); err != nil {
			return fmt.Errorf("event %s: %w", e.Name, err)
		}
		w.attrSize = max(w.attrSize, e.Attr.Size())
	}
	return nil
}

func (w *Writer) setCompression(level int) (err error) {
	if level < 0 || level > maxLevel {
		return fmt.Errorf("compression level %d is outside 0 to %d", level, maxLevel)
	}
	w.level = level
	if level > 0 {
		w.zstd, err = zstd.NewWriter(&w.piece, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowSize), zstd.WithEncoderCRC(false))
	}
	return err
}

func (w *Writer) ready() error {
	if w == nil || w.out == nil {
		return errors.New("the writer is not open")
	}
	return w.err
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// Layout returns the layout of the recording's events.
func (w *Writer) Layout() *record.Layout {
	if w == nil || w.layout == nil {
		return new(record.Layout)
	}
	return w.layout
}

// Header returns the writer's header, to which the caller may add until Close:
// build ids, the times of the samples, the account of BPF capture.
func (w *Writer) Header() *Header {
	if w == nil {
		return new(Header)
	}
	return &w.header
}

// Written returns the size of the recording so far, and what it would be without compression.
func (w *Writer) Written() (stored, original int64) {
	if w == nil {
		return 0, 0
	}
	return w.written, w.written - w.yielded + w.taken + int64(len(w.pending))
}

// Write writes encoded records, such as a ring's bytes, without looking at them. A
// record may be split between calls of Write, if no other call comes between.
func (w *Writer) Write(records []byte) (int, error) {
	if err := w.ready(); err != nil {
		return 0, err
	}
	w.roundHas = w.roundHas || len(records) > 0
	if w.zstd == nil {
		w.put(records)
	} else {
		for rest := records; len(rest) > 0; {
			n := min(len(rest), pieceSize-len(w.pending))
			if w.pending, rest = append(w.pending, rest[:n]...), rest[n:]; len(w.pending) == pieceSize {
				w.compress()
			}
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(records), nil
}

// WriteRecord encodes and writes a record. A long [record.IDIndex] is split.
func (w *Writer) WriteRecord(r record.Record) error {
	if err := w.ready(); err != nil {
		return err
	}
	if index, ok := r.(*record.IDIndex); ok && index != nil && len(index.Entries) > indexEntries {
		for entries := range slices.Chunk(index.Entries, indexEntries) {
			w.fail(w.WriteRecord(&record.IDIndex{Entries: entries, Guests: index.Guests}))
		}
		return w.err
	}
	raw, err := w.layout.Encode(r, w.body)
	if err != nil {
		return err
	}
	w.body = raw.Body
	return w.WriteRaw(raw)
}

// WriteRaw writes a record that is encoded already. It refuses the types that the
// writer makes itself, and those that have a payload.
func (w *Writer) WriteRaw(raw record.Raw) error {
	if err := w.ready(); err != nil {
		return err
	}
	switch t := raw.Type; {
	case len(raw.Body) > maxBodySize:
		return fmt.Errorf("%v record: longer than the limit of 64 KiB", t)
	case t > maxType, t == record.TypeAttr, t == record.TypeFeature, t == record.TypeTracingData,
		t == record.TypeAuxtrace, t == record.TypeCompressed, t == record.TypeCompressed2:
		return fmt.Errorf("a %v record cannot be written on its own", t)
	case t >= record.TypeAttr:
		w.plain(raw)
	default:
		_, _ = w.Write(w.recordHeader(raw)) // w.err keeps a failure
		_, _ = w.Write(raw.Body)
	}
	return w.err
}

// EndRound marks the end of a pass over all rings, if that wrote anything, and flushes.
func (w *Writer) EndRound() error {
	if w.ready() == nil && w.roundHas {
		w.roundHas = false
		w.plain(record.Raw{Type: record.TypeFinishedRound})
	}
	return w.Flush()
}

// Flush hands the destination all that has been written, in a form that can be read.
func (w *Writer) Flush() error {
	if err := w.ready(); err != nil {
		return err
	}
	w.compress()
	w.fail(w.out.Flush())
	return w.err
}

// Close finishes the recording. It does not close the destination.
func (w *Writer) Close() error {
	err := w.Flush()
	if err == nil {
		w.describeLast()
		if w.file != nil {
			w.finishFile()
		}
		err = w.Flush()
	}
	if w != nil {
		w.out = nil
	}
	return err
}

func (w *Writer) put(data []byte) {
	if w.err == nil {
		n, err := w.out.Write(data)
		w.written, w.err = w.written+int64(n), err
	}
}

// putEncoded writes what c has encoded, unless that failed.
func (w *Writer) putEncoded(c *codec) {
	w.fail(c.Err())
	w.put(c.Out)
}

func (w *Writer) recordHeader(raw record.Raw) []byte {
	w.head.Out = w.head.Out[:0]
	w.head.recordHeader(&raw, new(len(raw.Body)))
	return w.head.Out
}

// plain writes a record that stays outside the compressed stream.
func (w *Writer) plain(raw record.Raw) {
	w.compress()
	w.put(w.recordHeader(raw))
	w.put(raw.Body)
}

// compress writes what is pending as one compressed record.
func (w *Writer) compress() {
	if len(w.pending) == 0 {
		return
	}
	w.piece.Reset()
	_, err := w.zstd.Write(w.pending)
	w.fail(errors.Join(err, w.zstd.Flush()))
	w.taken, w.yielded = w.taken+int64(len(w.pending)), w.yielded+int64(record.HeaderSize+w.piece.Len())
	w.pending = w.pending[:0]
	// Not w.head: Write may be in the middle of that.
	c := encoder(w.big)
	c.recordHeader(&record.Raw{Type: record.TypeCompressed}, new(w.piece.Len()))
	w.put(c.Out)
	w.put(w.piece.Bytes())
}
