package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"reflect"

	"github.com/sideband-perf/sideband/internal/wire"
)

const maxRecordSize = 1<<16 - 8

var (
	// ErrUnknownType reports a record that [Layout.Decode] has no struct for.
	ErrUnknownType = errors.New("unknown record type")
	// ErrUnknownEvent reports a record whose id belongs to none of a layout's events.
	ErrUnknownEvent = errors.New("unknown event")
)

// Layout decodes and encodes the records of a set of events. The zero value is
// little-endian and has no events. Only Add changes it; the other methods may be
// called concurrently.
type Layout struct {
	big   bool
	attrs []Attr
	ids   []uint64 // the first of each event, for encoding
	byID  map[uint64]int

	// The kernel hands out ids in sequence, so most lie just above the first. For
	// those, near holds the event's index plus 1, which spares each sample a hash.
	base uint64
	near []int32

	stampSizes uint64 // bit n is set if an event's stamp takes n bytes
}

const nearIDs = 1 << 16

// orEmpty lets a nil layout read as the zero one.
func (l *Layout) orEmpty() *Layout {
	if l == nil {
		return new(Layout)
	}
	return l
}

// NewLayout returns a layout with no events.
func NewLayout(order binary.ByteOrder) *Layout {
	return &Layout{big: wire.IsBig(order)}
}

// ByteOrder returns the byte order of the records.
func (l *Layout) ByteOrder() binary.ByteOrder {
	if l != nil && l.big {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// Add adds an event, given the ids of its descriptors. It fails if the event's
// records could not be told from those of the others.
func (l *Layout) Add(attr Attr, ids []uint64) error {
	if l == nil {
		return errors.New("no layout to add the event to")
	}
	if len(l.attrs) > 0 {
		first := &l.attrs[0]
		if (attr.Flags^first.Flags)&FlagSampleIDAll != 0 {
			return errors.New("events disagree on sample_id_all")
		}
		if idFromStart(attr.SampleType) != idFromStart(first.SampleType) || idFromEnd(attr.SampleType) != idFromEnd(first.SampleType) {
			return errors.New("events disagree on where records hold their id: give each one SampleIdentifier")
		}
		// Counters, as in a pipe from perf stat record, have no fields and write no records.
		onlyCounts := attr.SampleType == 0 && attr.SamplePeriod == 0 && attr.Flags&FlagSampleIDAll == 0
		if idFromStart(attr.SampleType) < 0 && !onlyCounts {
			return errors.New("records of several events hold no id: give each one SampleIdentifier")
		}
	}
	if l.byID == nil {
		l.byID = make(map[uint64]int)
	}
	var firstID uint64
	for i, id := range ids {
		if i == 0 {
			firstID = id
		}
		l.addID(id, len(l.attrs))
	}
	l.stampSizes |= 1 << stampSize(&attr)
	l.attrs, l.ids = append(l.attrs, attr), append(l.ids, firstID)
	return nil
}

func (l *Layout) addID(id uint64, event int) {
	if len(l.byID) == 0 {
		l.base = id
	}
	l.byID[id] = event
	if i := id - l.base; i < nearIDs {
		l.near = append(l.near, make([]int32, max(0, int(i)+1-len(l.near)))...)
		l.near[i] = int32(event + 1)
	}
}

// Attrs returns the events in the order they were added. The caller must not change it.
func (l *Layout) Attrs() []Attr { return l.orEmpty().attrs }

// Event returns the index of the event that owns a descriptor's id.
func (l *Layout) Event(id uint64) (int, bool) {
	event, ok := l.orEmpty().byID[id]
	return event, ok
}

func fieldBytes(t SampleType) int { return 8 * bits.OnesCount64(uint64(t)) }

// idFromStart returns the offset of a sample's id, or -1.
func idFromStart(t SampleType) int {
	switch {
	case t&SampleIdentifier != 0:
		return 0
	case t&SampleID != 0:
		return fieldBytes(t & (SampleIP | SampleTID | SampleTime | SampleAddr))
	}
	return -1
}

// idFromEnd returns how far before a record's end its trailer holds the id, or -1.
func idFromEnd(t SampleType) int {
	switch {
	case t&SampleIdentifier != 0:
		return 8
	case t&SampleID != 0:
		return fieldBytes(t & (SampleID | SampleStreamID | SampleCPU))
	}
	return -1
}

func (l *Layout) word(body []byte, offset int) (uint64, bool) {
	switch {
	case offset < 0 || offset+8 > len(body):
		return 0, false
	case l.big:
		return binary.BigEndian.Uint64(body[offset:]), true
	}
	return binary.LittleEndian.Uint64(body[offset:]), true
}

// writer returns the index of the event that wrote a kernel record.
func (l *Layout) writer(raw *Raw) (int, error) {
	if l != nil && len(l.attrs) == 1 {
		return 0, nil
	}
	return l.writerByID(raw)
}

func (l *Layout) writerByID(raw *Raw) (int, error) {
	if l == nil || len(l.attrs) == 0 {
		return 0, fmt.Errorf("%w: no event is described yet", ErrUnknownEvent)
	}
	first := &l.attrs[0]
	offset := idFromStart(first.SampleType)
	if raw.Type != TypeSample {
		if first.Flags&FlagSampleIDAll == 0 {
			return 0, nil
		}
		offset = len(raw.Body) - idFromEnd(first.SampleType)
	}
	id, ok := l.word(raw.Body, offset)
	if !ok {
		return 0, fmt.Errorf("expected an event id, found only %d bytes", len(raw.Body))
	}
	if i := id - l.base; i < uint64(len(l.near)) && l.near[i] != 0 {
		return int(l.near[i] - 1), nil
	}
	// Tools give the records that they make up id 0, which means the first event.
	event, ok := l.byID[id]
	if !ok && id != 0 {
		return 0, fmt.Errorf("%w: id %d", ErrUnknownEvent, id)
	}
	return event, nil
}

// Time returns a record's time without decoding the rest, if it carries one.
func (l *Layout) Time(raw Raw) (uint64, bool) { return l.time(&raw) }

func (l *Layout) time(raw *Raw) (uint64, bool) {
	if raw.Type >= TypeAttr {
		return 0, false
	}
	if raw.Type != TypeSample {
		own := *raw
		raw = &own
		l.deflate(raw)
	}
	event, err := l.writer(raw)
	if err != nil {
		return 0, false
	}
	attr := &l.attrs[event]
	t := attr.SampleType
	switch {
	case t&SampleTime == 0:
		return 0, false
	case raw.Type == TypeSample:
		return l.word(raw.Body, fieldBytes(t&(SampleIdentifier|SampleIP|SampleTID)))
	case attr.Flags&FlagSampleIDAll == 0:
		return 0, false
	}
	return l.word(raw.Body, len(raw.Body)-fieldBytes(t&trailerFields&^SampleTID))
}

// Sample decodes a sample into s. It reuses the slices of s, so a loop that passes
// the same s allocates nothing. The byte slices of s alias raw.Body.
func (l *Layout) Sample(raw Raw, s *Sample) error {
	if raw.Type != TypeSample || s == nil {
		return raw.wrap(errors.New("expected a sample, and a Sample to fill"))
	}
	event, err := l.writer(&raw)
	if err != nil {
		return raw.wrap(err)
	}
	s.reset()
	s.Event = event
	if !l.big && s.decodeCommon(raw.Body, raw.Misc, &l.attrs[event]) {
		return nil
	}
	c := codec{Codec: wire.Decoder(raw.Body, l.big), misc: raw.Misc, attr: &l.attrs[event]}
	s.fields(&c)
	if c.Err() != nil {
		return raw.wrap(c.Err())
	}
	return nil
}

type stamped interface{ stamp() *Stamp }

// Decode decodes any record. The result shares no memory with raw.
func (l *Layout) Decode(raw Raw) (Record, error) {
	l = l.orEmpty()
	if raw.Type == TypeSample {
		s := new(Sample)
		if err := l.Sample(raw.Clone(), s); err != nil {
			return nil, err
		}
		return s, nil
	}
	r := newKernelRecord(raw.Type)
	if r == nil {
		r = newToolRecord(raw.Type)
	}
	if r == nil {
		return nil, raw.wrap(ErrUnknownType)
	}
	l.deflate(&raw)
	c := decoder(raw.Body, l.big)
	c.kind, c.misc = raw.Type, raw.Misc
	if s, ok := r.(stamped); ok {
		if err := l.splitTrailer(c, raw, s.stamp()); err != nil {
			return nil, raw.wrap(err)
		}
	}
	r.fields(c)
	if err := c.Err(); err != nil {
		return nil, raw.wrap(err)
	}
	return r, nil
}

// splitTrailer decodes a kernel record's stamp, and leaves c on what precedes it.
func (l *Layout) splitTrailer(c *codec, raw Raw, s *Stamp) error {
	event, err := l.writer(&raw)
	if err != nil {
		return err
	}
	*s = Stamp{Event: event, PID: -1, TID: -1, CPU: -1}
	c.attr = &l.attrs[event]
	if c.attr.Flags&FlagSampleIDAll == 0 {
		return nil
	}
	size := stampSize(c.attr)
	end := len(raw.Body) - size
	if end < 0 {
		return fmt.Errorf("expected a trailer of %d bytes, found %d", size, len(raw.Body))
	}
	c.In = wire.New(raw.Body[end:], l.big)
	s.trailer(c)
	c.In = wire.New(raw.Body[:end], l.big)
	return nil
}

// Encode encodes a record as its Stamp.Event would have written it. A Stamp.ID of 0
// stands for that event's first id. The body is built in buf's storage if it fits.
func (l *Layout) Encode(r Record, buf []byte) (Raw, error) {
	if v := reflect.ValueOf(r); r == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Raw{}, errors.New("no record to encode")
	}
	l = l.orEmpty()
	c := encoders.Get().(*codec)
	*c = codec{Codec: wire.Encoder(buf[:0], l.big), kind: r.Type()}
	defer c.release()
	var stamp Stamp
	if s, ok := r.(stamped); ok {
		stamp = *s.stamp()
		if stamp.Event < 0 || stamp.Event >= len(l.attrs) {
			return Raw{}, fmt.Errorf("%v record: %w: index %d", c.kind, ErrUnknownEvent, stamp.Event)
		}
		c.attr = &l.attrs[stamp.Event]
		if stamp.ID == 0 && stamp.Event != 0 {
			stamp.ID = l.ids[stamp.Event]
		}
	}
	if s, ok := r.(*Sample); ok {
		withID := *s
		withID.Stamp = stamp
		withID.fields(c)
	} else {
		r.fields(c)
	}
	if c.kind != TypeCompressed { // it has no length of its own, so padding would be taken for data
		c.Reserved(c.Padding(0))
	}
	if c.attr != nil && c.kind != TypeSample && c.attr.Flags&FlagSampleIDAll != 0 {
		stamp.trailer(c)
	}
	c.Require(HeaderSize+len(c.Out) <= maxRecordSize, "longer than the limit of 64 KiB")
	raw := Raw{Type: c.kind, Misc: c.misc, Body: c.Out}
	if err := c.Err(); err != nil {
		return Raw{}, raw.wrap(err)
	}
	return raw, nil
}

// wrap adds the record's type and place to err, if there is one.
func (r Raw) wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case r.Offset != 0:
		return fmt.Errorf("%v record at offset %#x: %w", r.Type, r.Offset, err)
	}
	return fmt.Errorf("%v record: %w", r.Type, err)
}
