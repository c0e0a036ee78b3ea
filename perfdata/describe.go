package perfdata

import (
	"bytes"
	"fmt"
	"io"

	"github.com/sideband-perf/sideband/record"
)

func (w *Writer) preamble(size uint64) *codec {
	c := encoder(w.big)
	c.U64(new(uint64(magic)))
	c.U64(&size)
	return c
}

func (w *Writer) startPipe() {
	w.putEncoded(w.preamble(pipeHeaderSize))
	for _, e := range w.events {
		w.tool(&record.EventAttr{Attr: e.Attr, Size: max(w.attrSize, pipeAttrSize), IDs: e.IDs})
	}
}

// startFile writes the header, the ids and the attrs. The size of the data stays 0 until Close.
func (w *Writer) startFile() {
	ids, attrs := encoder(w.big), encoder(w.big)
	for _, e := range w.events {
		w.encodeAttr(attrs, e.Attr)
		attrs.section(&Section{uint64(fileHeaderSize + len(ids.Out)), 8 * uint64(len(e.IDs))})
		ids.Words(&e.IDs, uint64(len(e.IDs)))
	}
	t := &w.table
	t.attrSize = uint64(w.attrSize + sectionSize)
	t.attrs = Section{uint64(fileHeaderSize + len(ids.Out)), uint64(len(attrs.Out))}
	t.data.Offset = t.attrs.Offset + t.attrs.Size
	w.putEncoded(w.fileHeader())
	w.putEncoded(ids)
	w.putEncoded(attrs)
}

func (w *Writer) fileHeader() *codec {
	c := w.preamble(fileHeaderSize)
	w.table.fields(c)
	return c
}

func (w *Writer) tool(r record.Record) {
	raw, err := w.layout.Encode(r, nil)
	w.fail(err)
	w.plain(raw)
}

// encodeFeature returns any feature but the BPF ones, if the recording has it.
func (w *Writer) encodeFeature(f Feature) (data []byte, has bool) {
	c := encoder(w.big)
	switch f {
	case FeatureEvents:
		w.encodeEventNames(c)
		has = true
	case FeatureGroups:
		groups := groupsOf(w.events)
		c.groups(&groups)
		has = len(groups) > 0
	case FeatureBuildID:
		for i := range w.header.BuildIDs {
			raw, err := w.layout.Encode(&w.header.BuildIDs[i], nil)
			w.fail(err)
			c.Array(w.recordHeader(raw))
			c.Array(raw.Body)
		}
		has = len(c.Out) > 0
	case FeatureCompression:
		z := Compression{Type: 1, Level: uint32(w.level), PieceLimit: 2 * pieceSize}
		if w.yielded > 0 {
			z.Ratio = uint32((w.taken + w.yielded/2) / w.yielded)
		}
		z.fields(c)
		has = w.level > 0
	case FeatureAuxtrace: // it indexes payloads, which a Writer does not take
	default:
		has = w.header.feature(f, c)
	}
	if c.Err() != nil {
		w.fail(fmt.Errorf("header feature %v: %w", f, c.Err()))
	}
	return c.Out, has
}

// describe puts the header among the first records.
func (w *Writer) describe() {
	for f := range Feature(len(featureNames)) {
		if data, has := w.encodeFeature(f); has && f != FeatureBuildID {
			w.sent[f] = data
			// perf refuses a pipe's feature that is newer than itself.
			if w.file == nil && f != FeatureTracingData && f < featureEnd && len(data) <= noteChunkSize {
				w.tool(&record.Feature{Number: uint64(f), Data: data})
			} else if w.file != nil || f != FeatureTracingData {
				w.featureNote(f, data)
			}
		}
	}
	if w.file == nil {
		w.tool(&record.Feature{Number: uint64(featureEnd)})
		w.pipeTracingData()
	}
	w.describeEvents()
	w.describeAdditions()
}

func (w *Writer) featureNote(f Feature, data []byte) {
	c := encoder(w.big)
	c.U32((*uint32)(&f))
	c.Array(data)
	_, err := w.note(noteFeature, c.Out)
	w.fail(err)
}

func (w *Writer) pipeTracingData() {
	if data := w.header.TracingData; len(data) > 0 {
		padding := -len(data) & 7
		w.tool(&record.TracingData{Size: uint32(len(data) + padding)})
		w.put(data)
		w.put(make([]byte, padding))
	}
}

// describeEvents writes what the features have no room for.
func (w *Writer) describeEvents() {
	for _, e := range w.events {
		update := func(wanted bool, u record.EventUpdate) {
			if wanted && len(e.IDs) > 0 {
				u.ID = e.IDs[0]
				w.tool(&u)
			}
		}
		update(e.Unit != "", record.EventUpdate{Kind: record.UpdateUnit, Text: e.Unit})
		update(e.Scale != 0, record.EventUpdate{Kind: record.UpdateScale, Scale: e.Scale})
		update(len(e.CPUs) > 0, record.EventUpdate{Kind: record.UpdateCPUs, CPUs: e.CPUs})
		update(w.file == nil, record.EventUpdate{Kind: record.UpdateName, Text: e.Name})
	}
}

// describeAdditions writes the header's symbols and BPF information, and a pipe's build ids,
// as far as they have not been written.
func (w *Writer) describeAdditions() {
	for ; w.symbols < len(w.header.Symbols); w.symbols++ {
		w.fail(w.AddSymbols(w.header.Symbols[w.symbols]))
	}
	for _, b := range w.header.BTF {
		w.fail(w.AddBTF(b))
	}
	for _, p := range w.header.BPFPrograms {
		w.fail(w.AddBPFProgram(p))
	}
	for i := 0; w.file == nil && i < len(w.header.BuildIDs); i++ {
		if b := &w.header.BuildIDs[i]; first(w.seenIDs, buildIDKey{b.PID, string(b.ID), b.Path}) {
			w.tool(b)
		}
	}
}

// describeLast ends the records with what has been learned since the start.
func (w *Writer) describeLast() {
	w.describeAdditions()
	w.describeLosses()
	if c := encoder(w.big); pointee(c, &w.header.BPFCapture, (*BPFCapture).fields) {
		w.fail(c.Err())
		_, err := w.note(noteBPFCapture, c.Out)
		w.fail(err)
	}
	for f := Feature(0); w.file == nil && f < Feature(len(featureNames)); f++ {
		data, has := w.encodeFeature(f)
		if old, sent := w.sent[f]; has && f != FeatureBuildID && (!sent || !bytes.Equal(old, data)) {
			w.featureNote(f, data)
		}
	}
}

// finishFile writes the features after the records. The header goes first: were
// the writer killed now, a reader would otherwise take the features for records.
func (w *Writer) finishFile() {
	t := &w.table
	t.data.Size = uint64(w.written) - t.data.Offset
	var writers []func()
	var sizes []uint64
	for f := range Feature(len(featureNames)) {
		if size, write := w.fileFeature(f); write != nil {
			t.features[f/64] |= 1 << (f % 64)
			sizes, writers = append(sizes, size), append(writers, write)
		}
	}
	if w.Flush() == nil {
		_, err := w.file.WriteAt(w.fileHeader().Out, 0)
		w.fail(err)
	}
	table, offset := encoder(w.big), uint64(w.written)+sectionSize*uint64(len(sizes))
	for _, size := range sizes {
		table.section(&Section{offset, size})
		offset += size
	}
	w.putEncoded(table)
	for _, write := range writers {
		write()
	}
}

// fileFeature returns a feature's size and what writes it, or nil if there is none.
func (w *Writer) fileFeature(f Feature) (size uint64, write func()) {
	s := &w.programs
	if f == FeatureBTF {
		s = &w.types
	} else if f != FeatureBPFPrograms {
		if data, has := w.encodeFeature(f); has {
			return uint64(len(data)), func() { w.put(data) }
		}
		return 0, nil
	}
	if s.count == 0 {
		return 0, nil
	}
	for chunk := range s.chunks() {
		size += chunk.Size
	}
	return 4 + size, func() { w.copySpool(s) }
}

// copySpool makes a BPF feature from the notes that are in the file already.
func (w *Writer) copySpool(s *spool) {
	c := encoder(w.big)
	c.U32(&s.count)
	w.putEncoded(c)
	buf := make([]byte, noteChunkSize)
	for chunk := range s.chunks() {
		_, err := io.ReadFull(io.NewSectionReader(w.file, int64(chunk.Offset), int64(chunk.Size)), buf[:chunk.Size])
		w.fail(err)
		w.put(buf[:chunk.Size])
	}
}
