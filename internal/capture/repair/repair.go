// Package repair copies what can be read of a recording into a finished file that
// perf reads.
package repair

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// maxOpening is how many records may come before the kernel's mapping.
const maxOpening = 256

// Result says what became of a recording.
type Result struct {
	Records, Samples int // kept
	Programs         int

	Incomplete bool                // the recording may have gone on
	Damage     error               // what ended the reading early
	Unread     int64               // the bytes from there on, if that is known
	Broken     int                 // records that do not decode, or belong to no event
	Foreign    map[record.Type]int // records left out because perf 6.1 would refuse the file

	Formats      Formats
	Unidentified int  // files mapped executable, of which there is no build id
	NoHost       bool // nothing says which machine it was
	NewAttrs     bool // an event has settings that perf 6.1 refuses
}

type copier struct {
	Result
	from *perfdata.Reader
	dst  io.Writer
	to   *perfdata.Writer // nil while the opening records are gathered

	opening []record.Raw
	formats []byte // tracing data, if the recording has none of its own
	sample  record.Sample
	times   perfdata.TimeRange
	files   map[string]bool // by path: whether its build id is known
}

// Copy reads a recording to its end, or to damage that it cannot pass, and writes it to
// dst, an empty file. An error is a failure to read or to write, and never damage.
func Copy(dst io.Writer, from *perfdata.Reader) (Result, error) {
	c := &copier{from: from, dst: dst, files: map[string]bool{}}
	c.Foreign = map[record.Type]int{}
	for raw, err := range from.Records() {
		if damage, ok := errors.AsType[*perfdata.FormatError](err); ok {
			c.noteDamage(err, damage.Offset)
			break
		}
		if err == nil {
			err = c.take(raw)
		}
		if err != nil {
			return c.Result, err
		}
	}
	err := c.finish()
	return c.Result, err
}

func (c *copier) noteDamage(err error, offset int64) {
	c.Damage = err
	if _, total := c.from.Progress(); total > 0 && !c.from.Info().Directory && !c.from.Info().Pipe {
		c.Unread = int64(c.from.Info().Data.Offset) + total - offset
	}
}

func (c *copier) take(raw record.Raw) error {
	switch raw.Type {
	case record.TypeAttr, record.TypeFeature, record.TypeTracingData, record.TypeBuildID, record.TypeEventType:
		return nil // the header takes their place
	case record.TypeAuxtrace, record.TypeAuxtraceInfo, record.TypeDeferredCallchain,
		record.TypeBPFMetadata, record.TypeSchedstatCPU, record.TypeSchedstatDomain:
		c.Foreign[raw.Type]++
		return nil
	}
	if c.to != nil {
		return c.copy(raw)
	}
	if c.opening = append(c.opening, raw.Clone()); len(c.opening) < maxOpening {
		return nil
	}
	return c.begin()
}

func (c *copier) begin() (err error) {
	events, header := slices.Clone(c.from.Events()), *c.from.Header()
	if len(events) == 0 {
		return errors.Join(errors.New("nothing can be saved: the recording ends before it has described any event"), c.Damage)
	}
	if len(header.TracingData) == 0 {
		if c.formats, c.Formats, err = findFormats(events, c.from.Layout(), c.opening); err != nil {
			return err
		}
		header.TracingData = c.formats
	}
	options := perfdata.Options{ByteOrder: c.from.Layout().ByteOrder()}
	if z := header.Compression; z != nil && isNative(options.ByteOrder) {
		options.Compression = int(min(max(z.Level, 1), 22))
	}
	if c.to, err = perfdata.NewWriter(c.dst, events, header, options); err != nil {
		return err
	}
	for _, raw := range c.opening {
		if err := c.copy(raw); err != nil {
			return err
		}
	}
	return nil
}

func isNative(order binary.ByteOrder) bool {
	return order.Uint16([]byte{1, 0}) == binary.NativeEndian.Uint16([]byte{1, 0})
}

func (c *copier) copy(raw record.Raw) error {
	if c.examine(raw) != nil {
		c.Broken++
		return nil
	}
	c.Records++
	return c.to.WriteRaw(raw)
}

// examine checks a record, since one that perf cannot parse costs it the whole file.
func (c *copier) examine(raw record.Raw) error {
	layout := c.to.Layout()
	if raw.Type != record.TypeSample {
		decoded, err := layout.Decode(raw)
		if m, ok := decoded.(*record.Mmap); ok && !m.Data && len(m.Path) > 1 && m.Path[0] == '/' && m.Path[1] != '/' {
			c.files[m.Path] = c.files[m.Path] || len(m.BuildID) > 0
		}
		return err
	}
	if err := layout.Sample(raw, &c.sample); err != nil {
		return err
	}
	c.Samples++
	if c.times.First == 0 || c.sample.Time < c.times.First {
		c.times.First = c.sample.Time
	}
	c.times.Last = max(c.times.Last, c.sample.Time)
	return nil
}

func (c *copier) finish() error {
	if c.to == nil {
		if err := c.begin(); err != nil {
			return err
		}
	}
	if c.Records == 0 { // a file without any counts as unfinished
		if err := c.to.WriteRecord(new(record.FinishedInit)); err != nil {
			return err
		}
	}
	h := c.to.Header()
	*h = *c.from.Header()
	h.Auxtrace, h.AuxtraceAt, h.SampleTime = false, nil, nil
	if len(h.TracingData) == 0 {
		h.TracingData = c.formats
	}
	if c.times.Last > 0 {
		h.SampleTime = &c.times
	}
	if c.NoHost = h.Hostname == ""; c.NoHost && !isNative(c.to.Layout().ByteOrder()) {
		h.Hostname = "unknown" // by this feature's bit, perf tells how to swap the others
	}
	c.survey(h)
	// A finished file of perf's that has no totals of loss claims that there was none.
	if c.Incomplete && h.Version != "" && !strings.HasPrefix(h.Version, "sideband") {
		h.Version = "repaired from " + h.Version
	}
	return c.to.Close()
}

func (c *copier) survey(h *perfdata.Header) {
	const perfAttrSize = 128
	info := c.from.Info()
	_, size := c.from.Progress()
	cut := info.Data.Size == 0 || info.Data.Size > uint64(size)
	c.Incomplete = c.Damage != nil || cut && len(h.Losses) == 0 // the account of loss is written last
	c.Programs = len(h.BPFPrograms)
	for _, id := range h.BuildIDs {
		delete(c.files, id.Path)
	}
	maps.DeleteFunc(c.files, func(_ string, identified bool) bool { return identified })
	c.Unidentified = len(c.files)
	c.NewAttrs = slices.ContainsFunc(c.to.Layout().Attrs(), func(a record.Attr) bool { return a.Size() > perfAttrSize })
}
