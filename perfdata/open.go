package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"reflect"

	"github.com/sideband-perf/sideband/record"
)

const (
	magic           = 0x32454c4946524550 // "PERFILE2", if little-endian
	pipeHeaderSize  = 16
	firstHeaderSize = 72 // before there were features
	fileHeaderSize  = 104
	sectionSize     = 16
	eventTypeSize   = 72
)

// fileHeader is what follows the magic number and the header's size in a file.
type fileHeader struct {
	attrSize                uint64 // with the section of its ids
	attrs, data, eventTypes Section
	features                [4]uint64
}

func (h *fileHeader) fields(c *codec) {
	c.U64(&h.attrSize)
	c.section(&h.attrs)
	c.section(&h.data)
	c.section(&h.eventTypes)
	for i := range h.features {
		c.U64(&h.features[i])
	}
}

// Open opens a recording: a file or a named pipe in either format, or a directory.
func Open(path string) (*Reader, error) {
	stat, err := os.Stat(path)
	directory := err == nil && stat.IsDir()
	if directory {
		path = filepath.Join(path, "data")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := newReader()
	r.closers = append(r.closers, f)
	// An unfinished directory lacks the feature that marks one.
	if err = r.start(f); err == nil && (r.features[FeatureDirectory] || directory && r.cutOff) {
		err = r.openParts(path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), r.Close())
	}
	return r, nil
}

// NewReader reads a recording from source, and leaves closing that to the caller.
// The file format needs a source that can seek and is an [io.ReaderAt].
func NewReader(source io.Reader) (*Reader, error) {
	if isNil(source) {
		return nil, errors.New("no recording to read")
	}
	r := newReader()
	if err := r.start(source); err != nil {
		return nil, err
	}
	if r.features[FeatureDirectory] {
		return nil, errors.New("this is only the header of a recording that is a directory: open that by its name")
	}
	return r, nil
}

// isNil reports whether an interface is nil or holds a nil pointer.
func isNil[T any](value T) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

func newReader() *Reader {
	return &Reader{
		eventTypes: make(map[uint64]string),
		features:   make(map[Feature]bool),
		final:      make(map[Feature]bool),
		seenBPF:    make(map[bpfKey]bool),
		seenIDs:    make(map[buildIDKey]bool),
	}
}

// randomAccess returns what remains of source, or nil if it is only a stream.
func randomAccess(source io.Reader) (*io.SectionReader, error) {
	f, ok := source.(interface {
		io.ReaderAt
		io.Seeker
	})
	if !ok {
		return nil, nil
	}
	start, startErr := f.Seek(0, io.SeekCurrent)
	end, endErr := f.Seek(0, io.SeekEnd)
	if startErr != nil || endErr != nil {
		return nil, nil //nolint:nilerr // a pipe has Seek, and refuses it
	}
	_, err := f.Seek(start, io.SeekStart)
	return io.NewSectionReader(f, start, max(0, end-start)), err
}

func (r *Reader) start(source io.Reader) error {
	if f, ok := source.(fs.File); ok {
		if stat, err := f.Stat(); err == nil {
			r.info.Modified = stat.ModTime()
		}
	}
	file, err := randomAccess(source)
	if err != nil {
		return err
	}
	r.whole = file
	size, err := r.readMagic(source)
	switch {
	case err != nil:
		return err
	case size == pipeHeaderSize:
		r.info.Pipe, r.in = true, newScanner(source, pipeHeaderSize, r.big, &r.done)
		if file != nil {
			r.total = file.Size() - pipeHeaderSize
		}
	case size < firstHeaderSize:
		return formatErrorf(8, "expected a header of %d or %d bytes, found size %d", pipeHeaderSize, fileHeaderSize, size)
	case file == nil:
		return errors.New("this recording is in the file format, which cannot be read from a pipe: give the file's name")
	default:
		if err := r.readFile(file, min(size, fileHeaderSize)); err != nil {
			return err
		}
	}
	r.readPrologue()
	return nil
}

// readMagic learns the byte order, and returns the size of the header.
func (r *Reader) readMagic(source io.Reader) (uint64, error) {
	var head [pipeHeaderSize]byte
	n, err := io.ReadFull(source, head[:])
	var order binary.ByteOrder = binary.LittleEndian
	if r.big = binary.BigEndian.Uint64(head[:]) == magic; r.big {
		order = binary.BigEndian
	}
	switch {
	case errors.Is(err, io.EOF):
		return 0, formatErrorf(0, "expected a perf.data recording, found nothing: it is empty")
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return 0, err
	case order.Uint64(head[:]) != magic:
		return 0, formatErrorf(0, `expected a perf.data recording, which begins "PERFILE2", found %q`, head[:min(n, 8)])
	case err != nil:
		return 0, formatErrorf(0, "expected a header of at least %d bytes, found only %d", len(head), n)
	}
	r.layout = record.NewLayout(order)
	return order.Uint64(head[8:]), nil
}

func within(file *io.SectionReader, s Section) bool {
	size := uint64(file.Size())
	return s.Offset <= size && s.Size <= size-s.Offset
}

// readSection reads s, to which the field at offset from refers.
func readSection(file *io.SectionReader, s Section, what string, from uint64) ([]byte, error) {
	if s.Size == 0 {
		return nil, nil
	}
	if !within(file, s) || s.Size > maxNoteSize {
		return nil, formatErrorf(int64(from), "expected %s within the file's %d bytes and under 1 GiB, found %d bytes at offset %#x", what, file.Size(), s.Size, s.Offset)
	}
	data := make([]byte, s.Size)
	_, err := io.ReadFull(io.NewSectionReader(file, int64(s.Offset), int64(s.Size)), data)
	return data, err
}

func (r *Reader) readFile(file *io.SectionReader, headerSize uint64) error {
	data, err := readSection(file, Section{0, headerSize}, "the header", 0)
	if err != nil {
		return err
	}
	var h fileHeader
	h.fields(decoder(append(data, make([]byte, fileHeaderSize)...)[pipeHeaderSize:], r.big))
	if err := r.readAttrs(file, &h); err != nil {
		return err
	}
	r.readEventTypes(file, h.eventTypes)
	if !within(file, Section{h.data.Offset, 0}) {
		return formatErrorf(40, "expected the records within the file's %d bytes, found them at offset %#x", file.Size(), h.data.Offset)
	}
	r.info.Data, r.total = h.data, file.Size()-int64(h.data.Offset)
	switch {
	case h.data.Size == 0:
		r.cutOff = true
		r.warnf("the recording was not finished: its recorder was killed or is still running. Reading its complete records; build ids may be missing")
	case !within(file, h.data):
		r.cutOff = true
		r.warnf("the recording is cut off: it has %d of its %d bytes of records. Reading the complete ones; build ids may be missing", r.total, h.data.Size)
	default:
		r.total = int64(h.data.Size)
		r.readFeatures(file, &h)
	}
	r.in = newScanner(io.NewSectionReader(file, int64(h.data.Offset), r.total), int64(h.data.Offset), r.big, &r.done)
	return nil
}

func (r *Reader) readAttrs(file *io.SectionReader, h *fileHeader) error {
	table, err := readSection(file, h.attrs, "the events", 24)
	if err != nil {
		return err
	}
	if h.attrSize <= sectionSize || h.attrSize > h.attrs.Size {
		return formatErrorf(16, "expected at least one event, found %d bytes of entries of size %d", h.attrs.Size, h.attrSize)
	}
	room := uint64(file.Size()) // for ids, lest every event claim the whole file
	for at := uint64(0); at+h.attrSize <= h.attrs.Size; at += h.attrSize {
		offset, split := h.attrs.Offset+at, at+h.attrSize-sectionSize
		attr, size, err := record.ParseAttr(table[at:split], r.layout.ByteOrder())
		if err != nil {
			return &FormatError{int64(offset), err}
		}
		var s Section
		decoder(table[split:], r.big).section(&s)
		ids, err := readSection(file, s, "an event's ids", h.attrs.Offset+split)
		if err != nil {
			return err
		}
		if s.Size > room {
			return formatErrorf(int64(offset), "expected each event to have ids of its own")
		}
		room -= s.Size
		if err := r.addEvent(attr, size, decoder(ids, r.big).In.U64s(nil, s.Size/8)); err != nil {
			return &FormatError{int64(offset), err}
		}
	}
	return nil
}

func (r *Reader) readEventTypes(file *io.SectionReader, s Section) {
	table, err := readSection(file, s, "the event types", 56)
	if err != nil {
		r.warnf("skipped a damaged table: %v", err)
	}
	for in := decoder(table, r.big).In; in.Len() >= eventTypeSize; {
		config := in.U64()
		r.eventTypes[config] = in.Text(eventTypeSize - 8)
	}
}

func (h *fileHeader) featureList(big bool) (list []Feature) {
	// A 32-bit big-endian writer stores the bitmap in halves. It always names its host.
	halves := big && h.features[0]&(1<<FeatureHostname) == 0 && h.features[0]>>32&(1<<FeatureHostname) != 0
	for i, word := range h.features {
		if halves {
			word = bits.RotateLeft64(word, 32)
		}
		for ; word != 0; word &= word - 1 {
			list = append(list, Feature(64*i+bits.TrailingZeros64(word)))
		}
	}
	return list
}

// readFeatures reads the table of sections that follows the records.
func (r *Reader) readFeatures(file *io.SectionReader, h *fileHeader) {
	at := h.data.Offset + h.data.Size
	var lost []Feature
	var cause error
	for _, f := range h.featureList(r.big) {
		var s Section
		data, err := readSection(file, Section{at, sectionSize}, "the table of features", at)
		decoder(data, r.big).section(&s)
		if err == nil && f.known() {
			data, err = readSection(file, s, "a feature", at)
		}
		if err == nil {
			r.readFeature(f, data, int64(s.Offset))
			r.final[f] = r.features[f]
		} else {
			lost = append(lost, f)
			if cause == nil {
				cause = err
			}
		}
		at += sectionSize
	}
	if cause != nil {
		r.warnf("the recording has all its records, but is cut off or damaged after them, "+
			"and lacks the header features %v: %v", lost, cause)
	}
}
