package record

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/sideband-perf/sideband/internal/wire"
)

// Attr is the kernel's perf_event_attr, without its size. Attrs compare with ==.
type Attr struct {
	Type             PMUType
	Config           uint64
	SamplePeriod     uint64 // a frequency in hertz with FlagFreq
	SampleType       SampleType
	ReadFormat       ReadFormat
	Flags            Flags
	Precise          uint8  // precise_ip, 0 to 3
	Wakeup           uint32 // records, or bytes with FlagWatermark
	BreakpointType   uint32
	Config1          uint64 // also a breakpoint's address
	Config2          uint64 // also a breakpoint's length, or a probe's offset
	BranchSampleType BranchSampleType
	SampleRegsUser   uint64
	SampleStackUser  uint32
	ClockID          int32
	SampleRegsIntr   uint64
	AuxWatermark     uint32
	SampleMaxStack   uint16
	AuxSampleSize    uint32
	AuxAction        uint32
	SigData          uint64
	Config3          uint64
	Config4          uint64
}

const (
	minAttrSize   = 64
	knownAttrSize = 144
	maxAttrSize   = 4096 // the kernel's own limit is one page
	preciseShift  = 15
	preciseMask   = 3 << preciseShift
)

// Size returns the smallest published size that holds the nonzero fields, which
// is the size that the oldest kernels and readers accept.
func (a Attr) Size() int {
	used := len(bytes.TrimRight(a.encode(false, 0), "\x00"))
	for _, size := range [...]int{64, 72, 80, 96, 104, 112, 120, 128, 136} {
		if used <= size {
			return size
		}
	}
	return knownAttrSize
}

// Append appends the attr in size bytes, which must be [Attr.Size] or more.
func (a Attr) Append(dst []byte, order binary.ByteOrder, size int) ([]byte, error) {
	if size < a.Size() || size > maxAttrSize {
		return dst, fmt.Errorf("attr size %d is outside %d to %d", size, a.Size(), maxAttrSize)
	}
	if a.Precise > 3 {
		return dst, fmt.Errorf("precise level %d is above 3", a.Precise)
	}
	dst = append(dst, a.encode(wire.IsBig(order), uint32(size))[:min(size, knownAttrSize)]...)
	return append(dst, make([]byte, max(0, size-knownAttrSize))...), nil
}

// ParseAttr decodes the attr at the start of data, and returns it with its size.
// Fields newer than this package are skipped.
func ParseAttr(data []byte, order binary.ByteOrder) (Attr, int, error) {
	big := wire.IsBig(order)
	head := wire.New(data, big)
	head.U32()
	size := head.U32()
	if size == 0 { // the first ABI left it unset
		size = minAttrSize
	}
	if size < minAttrSize || uint64(size) > uint64(len(data)) {
		return Attr{}, 0, fmt.Errorf("expected an attr of %d to %d bytes, found size %d", minAttrSize, len(data), size)
	}
	var full [knownAttrSize]byte
	copy(full[:], data[:size])
	var a Attr
	a.fields(decoder(full[:], big), new(uint32))
	return a, int(size), nil
}

func (a Attr) encode(big bool, size uint32) []byte {
	c := encoder(make([]byte, 0, knownAttrSize), big)
	a.fields(c, &size)
	return c.Out
}

func (a *Attr) fields(c *codec, size *uint32) {
	c.U32((*uint32)(&a.Type))
	c.U32(size)
	c.U64(&a.Config)
	c.U64(&a.SamplePeriod)
	c.U64((*uint64)(&a.SampleType))
	c.U64((*uint64)(&a.ReadFormat))
	flags := uint64(a.Flags)&^preciseMask | uint64(a.Precise&3)<<preciseShift
	c.bitfields(&flags, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2)
	a.Flags, a.Precise = Flags(flags&^preciseMask), uint8(flags>>preciseShift&3)
	c.U32(&a.Wakeup)
	c.U32(&a.BreakpointType)
	c.U64(&a.Config1)
	c.U64(&a.Config2)
	c.U64((*uint64)(&a.BranchSampleType))
	c.U64(&a.SampleRegsUser)
	c.U32(&a.SampleStackUser)
	c.I32(&a.ClockID)
	c.U64(&a.SampleRegsIntr)
	c.U32(&a.AuxWatermark)
	c.U16(&a.SampleMaxStack)
	c.Reserved(2)
	c.U32(&a.AuxSampleSize)
	c.U32(&a.AuxAction)
	c.U64(&a.SigData)
	c.U64(&a.Config3)
	c.U64(&a.Config4)
}
