package lines

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// Dump is a record as -D shows it: its bytes, and then its fields.
type Dump struct {
	File   string
	Order  binary.ByteOrder
	Raw    record.Raw
	Record record.Record // nil for one that a tool wrote
	Attr   *record.Attr  // nil unless it belongs to an event
	Event  string

	Poked        *string // of a TextPoke: see [Poked]
	Comm, Object string  // of a sample; Object is empty if it is unknown
}

// AppendDump appends a record in the layout of perf report -D.
func (o *Options) AppendDump(dst []byte, d *Dump) []byte {
	const headerSize = 8
	whole := append(make([]byte, headerSize, headerSize+len(d.Raw.Body)), d.Raw.Body...)
	d.Order.PutUint32(whole, uint32(d.Raw.Type))
	d.Order.PutUint16(whole[4:], uint16(d.Raw.Misc))
	d.Order.PutUint16(whole[6:], uint16(len(whole)))
	place := alternate(uint64(d.Raw.Offset))
	dst = fmt.Appendf(dst, "\n%s@%s [%#x]: event: %d\n", place, safe.Text(d.File), len(whole), uint32(d.Raw.Type))
	dst = appendBytes(dst, whole)
	var time uint64
	if stamp := record.StampOf(d.Record); stamp != nil && d.Attr != nil {
		time = stamp.Time
		if d.Attr.SampleType&record.SampleCPU != 0 {
			dst = fmt.Appendf(dst, "%d ", stamp.CPU)
		}
	}
	dst = fmt.Appendf(dst, "%d %s [%#x]: ", time, place, len(whole))
	switch r := d.Record.(type) {
	case nil:
		return fmt.Appendf(dst, "PERF_RECORD_%s\n", d.Raw.Type)
	case *record.Sample:
		return o.appendSampleDump(dst, d, r)
	case *record.Read:
		return appendRead(dst, d, r)
	case *record.LostSamples:
		return fmt.Appendf(dst, "PERF_RECORD_LOST_SAMPLES: id:%d: lost samples :%d\n", r.ID, r.Count)
	}
	return appendRecordText(dst, &Entry{Record: d.Record, Leaf: d.Poked})
}

func appendBytes(dst, whole []byte) []byte {
	const perRow, digits = 16, "0123456789abcdef"
	dst = fmt.Appendf(dst, ".\n. ... raw event: size %d bytes\n", len(whole))
	var at uint64
	for row := range slices.Chunk(whole, perRow) {
		dst = append(appendNumber(append(dst, ".  "...), at, 16, 4, '0'), ": "...)
		for _, c := range row {
			dst = append(dst, ' ', digits[c>>4], digits[c&15])
		}
		dst = appendFill(dst, ' ', 3*(perRow-len(row))+2)
		for _, c := range row {
			if unprintable(c) {
				c = '.'
			}
			dst = append(dst, c)
		}
		dst = append(appendFill(dst, ' ', perRow-len(row)), '\n')
		at += perRow
	}
	return append(dst, '\n')
}

func (o *Options) appendSampleDump(dst []byte, d *Dump, s *record.Sample) []byte {
	has := func(field record.SampleType) bool { return d.Attr.SampleType&field != 0 }
	dst = fmt.Appendf(dst, "PERF_RECORD_SAMPLE(IP, 0x%x): %d/%d: %s period: %d addr: %s\n",
		uint16(d.Raw.Misc), s.PID, s.TID, alternate(s.IP), s.Period, alternate(s.Addr))
	if has(record.SampleCallchain) {
		dst = fmt.Appendf(dst, "... FP chain: nr:%d\n", len(s.Callchain))
		for i, addr := range s.Callchain {
			dst = fmt.Appendf(dst, "..... %2d: %016x\n", i, addr)
		}
	}
	if has(record.SampleBranchStack) {
		dst = fmt.Appendf(dst, "... branch stack: nr:%d\n", len(s.Branches))
		for i, b := range s.Branches {
			dst = fmt.Appendf(dst, "..... %2d: %016x -> %016x ", i, b.From, b.To)
			dst = append(branchFlags(b.Flags).append(dst), '\n')
		}
	}
	dst = o.appendRegisterDump(dst, "user", d.Attr.SampleRegsUser, &s.UserRegs)
	dst = o.appendRegisterDump(dst, "intr", d.Attr.SampleRegsIntr, &s.IntrRegs)
	line := func(field record.SampleType, format string, value uint64) {
		if has(field) {
			dst = fmt.Appendf(dst, format, value)
		}
	}
	line(record.SampleStackUser, "... ustack: size %d\n", uint64(len(s.UserStack)))
	line(record.SampleWeight, "... weight: %d\n", s.Weight)
	if has(record.SampleWeightStruct) {
		dst = fmt.Appendf(dst, "... weight: %d,0x%x,0x%x\n", uint32(s.Weight), uint16(s.Weight>>32), s.Weight>>48)
	}
	line(record.SampleDataSource, " . data_src: 0x%x\n", s.DataSource)
	line(record.SamplePhysAddr, " .. phys_addr: 0x%x\n", s.PhysAddr)
	if has(record.SampleDataPageSize) {
		dst = append(appendPageSize(append(dst, " .. data page size:"...), s.DataPageSize), '\n')
	}
	if has(record.SampleCodePageSize) {
		dst = append(appendPageSize(append(dst, " .. code page size:"...), s.CodePageSize), '\n')
	}
	line(record.SampleTransaction, "... transaction: %x\n", s.Transaction)
	if has(record.SampleRead) {
		dst = appendReadout(append(dst, "... sample_read:\n"...), &s.Readout, d.Attr)
	}
	return fmt.Appendf(dst, " ... thread: %s:%d\n ...... dso: %s\n",
		safe.Text(d.Comm), s.TID, pick(d.Object == "", "<not found>", safe.Text(d.Object)))
}

func (o *Options) appendRegisterDump(dst []byte, kind string, mask uint64, r *record.Registers) []byte {
	if len(r.Values) == 0 {
		return dst
	}
	dst = fmt.Appendf(dst, "... %s regs: mask 0x%x ABI %s\n", kind, mask, pick(r.ABI == 1, "32-bit", "64-bit"))
	for _, value := range r.Values {
		dst = fmt.Appendf(dst, ".... %-5s 0x%016x\n", RegisterName(o.Arch, bits.TrailingZeros64(mask)), value)
		mask &= mask - 1
	}
	return dst
}

func appendRead(dst []byte, d *Dump, r *record.Read) []byte {
	dst = fmt.Appendf(dst, "PERF_RECORD_READ: %d %d %s", r.PID, r.TID, safe.Text(d.Event))
	if d.Attr == nil || len(r.Readout.Values) != 1 {
		return appendReadout(append(dst, '\n'), &r.Readout, d.Attr)
	}
	value := r.Readout.Values[0]
	dst = fmt.Appendf(dst, " %d\n", value.Count)
	line := func(field record.ReadFormat, name string, n uint64) {
		if d.Attr.ReadFormat&field != 0 {
			dst = fmt.Appendf(dst, "... %-12s : %d\n", name, n)
		}
	}
	line(record.FormatEnabled, "time enabled", r.Readout.Enabled)
	line(record.FormatRunning, "time running", r.Readout.Running)
	line(record.FormatID, "id", value.ID)
	line(record.FormatLost, "lost", value.Lost)
	return dst
}

func appendReadout(dst []byte, r *record.Readout, attr *record.Attr) []byte {
	has := func(field record.ReadFormat) bool { return attr != nil && attr.ReadFormat&field != 0 }
	if has(record.FormatEnabled) {
		dst = fmt.Appendf(dst, "...... time enabled %016x\n", r.Enabled)
	}
	if has(record.FormatRunning) {
		dst = fmt.Appendf(dst, "...... time running %016x\n", r.Running)
	}
	if has(record.FormatGroup) {
		dst = fmt.Appendf(dst, ".... group nr %d\n", len(r.Values))
	}
	for _, v := range r.Values {
		dst = fmt.Appendf(dst, "..... id %016x, value %016x", v.ID, v.Count)
		if has(record.FormatLost) {
			dst = fmt.Appendf(dst, ", lost %d", v.Lost)
		}
		dst = append(dst, '\n')
	}
	return dst
}
