package perfdata

import (
	"bytes"
	"fmt"

	"github.com/sideband-perf/sideband/record"
)

// A note is this package's extension of the format. It travels in EVENT_TYPE
// records, which perf skips wherever it finds them. See docs/reference/file-format.md.
const (
	noteMagic     = "SIDEBAND"
	noteVersion   = 1
	noteChunkSize = 63 << 10
	maxNoteSize   = 1 << 30
)

type noteKind uint16

const (
	noteFeature noteKind = 1 + iota
	noteBPFProgram
	noteBTF
	noteBPFCapture
	noteSymbols
	noteLosses
)

// A chunk is the part of a note that one record holds.
type chunk struct {
	version       uint16
	kind          noteKind
	total, offset uint32 // the note's size, and where in it data belongs
	data          []byte
}

func (k *chunk) fields(c *codec) {
	c.Array([]byte(noteMagic))
	c.U16(&k.version)
	if k.version > noteVersion {
		return
	}
	size := uint32(len(k.data))
	c.U16((*uint16)(&k.kind))
	c.U32(&k.total)
	c.U32(&k.offset)
	c.U32(&size)
	c.Borrowed(&k.data, uint64(size))
}

func isNote(raw record.Raw) bool {
	return raw.Type == record.TypeEventType && bytes.HasPrefix(raw.Body, []byte(noteMagic))
}

// note writes a note, uncompressed, and returns where its bytes went.
func (w *Writer) note(kind noteKind, data []byte) ([]Section, error) {
	if len(data) > maxNoteSize {
		return nil, fmt.Errorf("%d bytes of header data are more than the limit of 1 GiB", len(data))
	}
	var places []Section
	for offset := 0; offset < len(data); offset += noteChunkSize {
		part := data[offset:min(offset+noteChunkSize, len(data))]
		c := encoder(w.big)
		(&chunk{noteVersion, kind, uint32(len(data)), uint32(offset), part}).fields(c)
		padding := c.Padding(0)
		c.Reserved(padding)
		w.plain(record.Raw{Type: record.TypeEventType, Body: c.Out})
		places = append(places, Section{uint64(w.written) - uint64(len(part)+padding), uint64(len(part))})
	}
	return places, w.err
}

// readChunk takes in one record of a note, and the note if that completes it.
func (r *Reader) readChunk(raw record.Raw) error {
	var k chunk
	c := decoder(raw.Body, r.big)
	k.fields(c)
	switch {
	case c.Err() != nil:
		return c.Err()
	case k.version > noteVersion:
		r.newestNote = max(r.newestNote, k.version)
		r.info.UnknownNotes++
		return nil
	case k.kind < noteFeature || k.kind > noteLosses:
		if k.offset == 0 {
			r.info.UnknownNotes++
		}
		return nil
	case k.offset == 0:
		r.note = chunk{kind: k.kind, total: k.total}
	}
	n := &r.note
	if k.kind != n.kind || k.total != n.total || int64(k.offset) != int64(len(n.data)) || len(n.data)+len(k.data) > int(min(k.total, maxNoteSize)) {
		return fmt.Errorf("expected the bytes from %d on of a note of %d, found %d from %d of %d", len(n.data), n.total, len(k.data), k.offset, k.total)
	}
	if n.data = append(n.data, k.data...); len(n.data) < int(n.total) {
		return nil
	}
	c = decoder(n.data, r.big)
	*n = chunk{}
	r.readNote(k.kind, c, raw.Offset)
	return c.Err()
}

func (r *Reader) readNote(kind noteKind, c *codec, offset int64) {
	switch kind {
	case noteFeature:
		// What a file's own header says is final; these notes are from the start.
		if f := Feature(c.In.U32()); !r.final[f] {
			r.readFeature(f, c.In.Rest(), offset)
		}
	case noteBPFProgram:
		r.readProgram(c)
	case noteBTF:
		r.readBTF(c)
	case noteLosses:
		r.readLosses(c)
	case noteSymbols:
		var symbols Symbols
		symbols.fields(c)
		if c.Err() == nil {
			r.header.Symbols = append(r.header.Symbols, symbols)
		}
	case noteBPFCapture:
		var account BPFCapture
		account.fields(c)
		if c.Err() == nil {
			r.header.BPFCapture = &account
		}
	}
}
