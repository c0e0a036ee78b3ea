package record

import (
	"encoding/binary"
	"math/bits"
	"reflect"

	"github.com/sideband-perf/sideband/internal/wire"
)

// Stamp says which event wrote a record, when, and where. The event's
// [SampleType] says which fields are present: an absent PID, TID or CPU is -1.
type Stamp struct {
	Event    int // an index into [Layout.Attrs]
	PID, TID int32
	CPU      int32
	Time     uint64 // nanoseconds
	ID       uint64
	StreamID uint64
}

func (s *Stamp) stamp() *Stamp { return s }

// StampOf returns the stamp within any of the kernel's records, which has its time and
// the thread that wrote it. It returns nil for a record that a tool wrote.
func StampOf(r Record) *Stamp {
	s, ok := r.(stamped)
	if !ok || reflect.ValueOf(r).IsNil() {
		return nil
	}
	return s.stamp()
}

// trailer moves the stamp that ends every kernel record but a sample.
func (s *Stamp) trailer(c *codec) {
	t := c.attr.SampleType
	s.taskAndTime(c, t)
	s.idsAndCPU(c, t)
	if t&SampleIdentifier != 0 {
		c.U64(&s.ID)
	}
}

const trailerFields = SampleTID | SampleTime | SampleID | SampleStreamID | SampleCPU | SampleIdentifier

func (s *Stamp) taskAndTime(c *codec, t SampleType) {
	if t&SampleTID != 0 {
		c.I32(&s.PID)
		c.I32(&s.TID)
	}
	if t&SampleTime != 0 {
		c.U64(&s.Time)
	}
}

func (s *Stamp) idsAndCPU(c *codec, t SampleType) {
	if t&SampleID != 0 {
		c.U64(&s.ID)
	}
	if t&SampleStreamID != 0 {
		c.U64(&s.StreamID)
	}
	if t&SampleCPU != 0 {
		c.I32(&s.CPU)
		c.Reserved(4)
	}
}

// Sample is one overflow of a sampling event. The event's [SampleType] says which
// fields are set. Filled by [Layout.Sample], its byte slices alias the raw record.
type Sample struct {
	Stamp
	Mode    Mode
	ExactIP bool
	IP      uint64
	Addr    uint64
	Period  uint64 // without SamplePeriod, the attr's: as in perf, that is the frequency if FlagFreq is set

	Readout   Readout
	Callchain []uint64 // innermost first, with context markers
	Raw       []byte   // a tracepoint's fields, or a BPF program's output

	Branches    []Branch // newest first
	BranchIndex uint64   // with BranchHardwareIndex

	UserRegs      Registers
	IntrRegs      Registers
	UserStack     []byte // the part of the dump that the kernel filled
	UserStackSize uint64 // the room that the dump takes in the record

	Weight       uint64 // with SampleWeightStruct: 32, 16 and 16 bits, lowest first
	DataSource   uint64
	Transaction  uint64
	PhysAddr     uint64
	Cgroup       uint64
	DataPageSize uint64
	CodePageSize uint64
	Aux          []byte
}

// Branch is one entry of a branch stack.
type Branch struct {
	From, To uint64
	Flags    uint64 // perf_branch_entry's bit fields, the first in the lowest bit
	Counters uint64 // with BranchCounters
}

// Registers holds the registers that the attr's mask selects, lowest bit first.
type Registers struct {
	ABI    uint64 // 0 if none were captured, 1 for a 32-bit task, 2 for a 64-bit one
	Values []uint64
}

// Type returns [TypeSample].
func (*Sample) Type() Type { return TypeSample }

// reset clears the sample and keeps its storage. Field by field is faster than
// zeroing it all and putting the slices back.
func (s *Sample) reset() {
	s.Stamp = Stamp{PID: -1, TID: -1, CPU: -1}
	s.IP, s.Addr, s.BranchIndex, s.UserStackSize = 0, 0, 0, 0
	s.Readout.Enabled, s.Readout.Running, s.Readout.Values = 0, 0, s.Readout.Values[:0]
	s.Callchain, s.Branches = s.Callchain[:0], s.Branches[:0]
	s.UserRegs.ABI, s.UserRegs.Values = 0, s.UserRegs.Values[:0]
	s.IntrRegs.ABI, s.IntrRegs.Values = 0, s.IntrRegs.Values[:0]
	s.Raw, s.UserStack, s.Aux = nil, nil, nil
	s.Weight, s.DataSource, s.Transaction, s.PhysAddr = 0, 0, 0, 0
	s.Cgroup, s.DataPageSize, s.CodePageSize = 0, 0, 0
}

// decodeCommon decodes an intact little-endian sample that ends with its call chain, its
// raw data or before, which is most samples, faster than fields does. It reports whether it could.
func (s *Sample) decodeCommon(body []byte, misc Misc, attr *Attr) bool {
	const common = trailerFields | SampleIP | SampleAddr | SamplePeriod | SampleCallchain | SampleRaw
	t := attr.SampleType
	if t&^common != 0 || len(body) < fieldBytes(t&^SampleRaw) {
		return false
	}
	next := func(field SampleType, absent uint64) uint64 {
		if t&field != 0 {
			absent, body = binary.LittleEndian.Uint64(body), body[8:]
		}
		return absent
	}
	s.Mode, s.ExactIP = misc.Mode(), misc&miscBit14 != 0
	s.ID = next(SampleIdentifier, 0)
	s.IP = next(SampleIP, 0)
	task := next(SampleTID, 1<<64-1)
	s.PID, s.TID = int32(task), int32(task>>32)
	s.Time = next(SampleTime, 0)
	s.Addr = next(SampleAddr, 0)
	s.ID = next(SampleID, s.ID)
	s.StreamID = next(SampleStreamID, 0)
	s.CPU = int32(next(SampleCPU, 1<<64-1))
	s.Period = next(SamplePeriod, attr.SamplePeriod)
	depth := next(SampleCallchain, 0)
	if depth > uint64(len(body)/8) {
		return false
	}
	s.Callchain = wire.LittleWords(s.Callchain, body[:8*depth])
	return t&SampleRaw == 0 || s.decodeRaw(body[8*depth:])
}

func (s *Sample) decodeRaw(rest []byte) bool {
	if len(rest) < 4 {
		return false
	}
	size, rest := uint64(binary.LittleEndian.Uint32(rest)), rest[4:]
	if size == 0 || size > uint64(len(rest)) {
		return false
	}
	s.Raw = rest[:size:size]
	return true
}

func (s *Sample) fields(c *codec) {
	t := c.attr.SampleType
	c.mode(&s.Mode)
	c.flag(&s.ExactIP, miscBit14)
	if t&SampleIdentifier != 0 {
		c.U64(&s.ID)
	}
	if t&SampleIP != 0 {
		c.U64(&s.IP)
	}
	s.taskAndTime(c, t)
	if t&SampleAddr != 0 {
		c.U64(&s.Addr)
	}
	s.idsAndCPU(c, t)
	if t&SamplePeriod != 0 {
		c.U64(&s.Period)
	} else if !c.Encoding {
		s.Period = c.attr.SamplePeriod
	}
	if t&SampleRead != 0 {
		s.Readout.fields(c, c.attr.ReadFormat)
	}
	if t&SampleCallchain != 0 {
		c.CountedWords(&s.Callchain)
	}
	if t&^(SampleRaw-1)&^SampleIdentifier != 0 {
		s.rareFields(c, t)
	}
}

func (s *Sample) rareFields(c *codec, t SampleType) {
	word := func(bit SampleType, v *uint64) {
		if t&bit != 0 {
			c.U64(v)
		}
	}
	if t&SampleRaw != 0 {
		pad := 0
		if c.Encoding {
			pad = c.Padding(4 + len(s.Raw))
		}
		n := uint32(len(s.Raw) + pad)
		c.U32(&n)
		c.Borrowed(&s.Raw, uint64(n))
		c.Reserved(pad)
	}
	if t&SampleBranchStack != 0 {
		s.branchStack(c)
	}
	if t&SampleRegsUser != 0 {
		s.UserRegs.fields(c, c.attr.SampleRegsUser)
	}
	if t&SampleStackUser != 0 {
		s.stackDump(c)
	}
	word(SampleWeight|SampleWeightStruct, &s.Weight)
	word(SampleDataSource, &s.DataSource)
	word(SampleTransaction, &s.Transaction)
	if t&SampleRegsIntr != 0 {
		s.IntrRegs.fields(c, c.attr.SampleRegsIntr)
	}
	word(SamplePhysAddr, &s.PhysAddr)
	word(SampleCgroup, &s.Cgroup)
	word(SampleDataPageSize, &s.DataPageSize)
	word(SampleCodePageSize, &s.CodePageSize)
	if t&SampleAux != 0 {
		n := uint64(len(s.Aux))
		c.U64(&n)
		c.Borrowed(&s.Aux, n)
	}
}

func (s *Sample) branchStack(c *codec) {
	n := uint64(len(s.Branches))
	c.U64(&n)
	if c.attr.BranchSampleType&BranchHardwareIndex != 0 {
		c.U64(&s.BranchIndex)
	}
	wire.Resize(&c.Codec, &s.Branches, n, 24)
	for i := range s.Branches {
		b := &s.Branches[i]
		c.U64(&b.From)
		c.U64(&b.To)
		c.bitfields(&b.Flags, 1, 1, 1, 1, 16, 4, 2, 4, 3)
	}
	if c.attr.BranchSampleType&BranchCounters != 0 {
		for i := range s.Branches {
			c.U64(&s.Branches[i].Counters)
		}
	}
}

func (s *Sample) stackDump(c *codec) {
	filled := uint64(len(s.UserStack))
	room := max(s.UserStackSize, (filled+7)&^7)
	c.U64(&room)
	if room == 0 {
		return
	}
	if c.Encoding {
		c.Out = append(c.Out, s.UserStack...)
		c.Reserved(int(min(room-filled, maxRecordSize)))
		c.U64(&filled)
		return
	}
	dump := c.In.Bytes(room)
	filled = c.In.U64()
	c.Require(filled <= room, "a stack dump claims more bytes than it holds")
	s.UserStack, s.UserStackSize = dump[:min(filled, uint64(len(dump)))], room
}

func (r *Registers) fields(c *codec, mask uint64) {
	c.U64(&r.ABI)
	if r.ABI != 0 {
		c.Words(&r.Values, uint64(bits.OnesCount64(mask)))
	}
}
