package perfdata

import (
	"bytes"
	"io"
	"math"

	"github.com/sideband-perf/sideband/record"
)

// readPrologue takes in the records that open a stream and describe it, and keeps
// them for Records, which is also where a failure among them is reported.
func (r *Reader) readPrologue() {
	s := stream{reader: r, in: r.in, yield: func(raw record.Raw, _ error) bool {
		r.prologue = append(r.prologue, raw.Clone())
		return true
	}}
	var raw record.Raw
	for size := 0; r.failure == nil && size < maxPrologue; size += 64 + len(raw.Body) {
		if r.in.next(&raw) != nil {
			return // nothing was consumed, so Records meets it again
		}
		if !describes(raw.Type) {
			r.in.unread(raw)
			return
		}
		r.failure = s.other(r.in, raw)
	}
}

func describes(t record.Type) bool {
	switch t {
	case record.TypeAttr, record.TypeEventType, record.TypeTracingData, record.TypeBuildID, record.TypeIDIndex,
		record.TypeAuxtraceInfo, record.TypeThreadMap, record.TypeCPUMap, record.TypeStatConfig,
		record.TypeEventUpdate, record.TypeTimeConv, record.TypeFeature:
		return true
	}
	return false
}

func (r *Reader) prologuePayload(raw record.Raw) io.Reader {
	if raw.Type != record.TypeTracingData {
		return nil
	}
	return bytes.NewReader(r.header.TracingData)
}

// absorb takes in what a record says about the recording, and reports whether the
// caller of Records is to see it.
func (r *Reader) absorb(raw record.Raw) (keep bool, err error) {
	switch raw.Type {
	case record.TypeAttr, record.TypeEventType, record.TypeBuildID, record.TypeEventUpdate, record.TypeFeature:
	default:
		if !raw.Type.Known() {
			r.info.UnknownRecords++
		}
		return raw.Type.Known(), nil
	}
	if isNote(raw) {
		if err := r.readChunk(raw); err != nil {
			r.warnf("skipped a damaged note at offset %#x: %v", raw.Offset, err)
		}
		return false, nil
	}
	offset := raw.Offset
	raw.Offset = 0 // FormatError gives it
	decoded, err := r.layout.Decode(raw)
	if err == nil {
		err = r.absorbDecoded(decoded, offset)
	}
	if err != nil {
		return false, &FormatError{offset, err}
	}
	return true, nil
}

func (r *Reader) absorbDecoded(decoded record.Record, offset int64) error {
	r.named = nil
	switch d := decoded.(type) {
	case *record.EventAttr:
		return r.addEvent(d.Attr, d.Size, d.IDs)
	case *record.EventType:
		r.eventTypes[d.Config] = d.Name
	case *record.BuildID:
		r.addBuildID(d)
	case *record.EventUpdate:
		return r.updateEvent(d)
	case *record.Feature:
		// Each perf ends its features with an empty one, numbered after its last.
		if f := Feature(min(d.Number, math.MaxUint32)); len(d.Data) > 0 || f == FeatureBranchStack || f == FeatureStat {
			r.readFeature(f, d.Data, offset)
		}
	}
	return nil
}

func (r *Reader) addBuildID(b *record.BuildID) {
	if first(r.seenIDs, buildIDKey{b.PID, string(b.ID), b.Path}) {
		r.header.BuildIDs = append(r.header.BuildIDs, *b)
	}
}

// readFeature takes in a feature, and keeps data. The records are of use without
// it, so damage is only a warning.
func (r *Reader) readFeature(f Feature, data []byte, offset int64) {
	if !f.known() {
		r.info.UnknownFeatures++
		return
	}
	r.named = nil
	c := decoder(data, r.big)
	switch {
	case len(data) == 0 && f != FeatureBranchStack && f != FeatureStat: // perf had nothing to say
	case f == FeatureEvents:
		r.readEventNames(c)
	case f == FeatureGroups:
		r.readGroups(c)
	case f == FeatureBuildID:
		r.readBuildIDs(c)
	case f == FeatureDirectory:
		c.Require(c.In.U64() == 1, "expected version 1")
	case f == FeatureBPFPrograms:
		for n := c.In.U32(); n > 0 && c.Err() == nil; n-- {
			r.readProgram(c)
		}
	case f == FeatureBTF:
		for n := c.In.U32(); n > 0 && c.Err() == nil; n-- {
			r.readBTF(c)
		}
	default:
		// Try it on a blank header first, so that damage changes nothing.
		(&Header{CPUsAvailable: r.header.CPUsAvailable}).feature(f, c)
		if c.Err() == nil {
			r.header.feature(f, decoder(data, r.big))
		}
	}
	if c.Err() != nil {
		r.warnf("skipped the damaged header feature %v at offset %#x: %v", f, offset, c.Err())
		return
	}
	r.features[f] = true
}

// recordHeader moves the header of a record whose body is size bytes.
func (c *codec) recordHeader(raw *record.Raw, size *int) {
	whole := uint16(record.HeaderSize + *size)
	c.U32((*uint32)(&raw.Type))
	c.U16((*uint16)(&raw.Misc))
	c.U16(&whole)
	c.Require(whole >= record.HeaderSize, "expected a record of at least 8 bytes")
	*size = max(0, int(whole)-record.HeaderSize)
}

// readBuildIDs reads FeatureBuildID, which is a run of records with any type.
func (r *Reader) readBuildIDs(c *codec) {
	for c.In.Len() > 0 {
		var raw record.Raw
		var size int
		c.recordHeader(&raw, &size)
		raw.Type, raw.Body = record.TypeBuildID, c.In.Bytes(uint64(size))
		decoded, err := r.layout.Decode(raw)
		if b, ok := decoded.(*record.BuildID); ok {
			r.addBuildID(b)
		} else {
			c.In.Fail(err)
		}
	}
}
