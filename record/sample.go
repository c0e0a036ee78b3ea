package record

import "math/bits"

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

// trailer moves the stamp that ends every kernel record but a sample.
func (s *Stamp) trailer(c *codec) {
	t := c.attr.SampleType
	s.taskAndTime(c, t)
	s.idsAndCPU(c, t)
	if t&SampleIdentifier != 0 {
		c.u64(&s.ID)
	}
}

const trailerFields = SampleTID | SampleTime | SampleID | SampleStreamID | SampleCPU | SampleIdentifier

func (s *Stamp) taskAndTime(c *codec, t SampleType) {
	if t&SampleTID != 0 {
		c.i32(&s.PID)
		c.i32(&s.TID)
	}
	if t&SampleTime != 0 {
		c.u64(&s.Time)
	}
}

func (s *Stamp) idsAndCPU(c *codec, t SampleType) {
	if t&SampleID != 0 {
		c.u64(&s.ID)
	}
	if t&SampleStreamID != 0 {
		c.u64(&s.StreamID)
	}
	if t&SampleCPU != 0 {
		c.i32(&s.CPU)
		c.reserved(4)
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
	Period  uint64 // the attr's fixed period if the sample carries none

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

// reset clears the sample and keeps its storage.
func (s *Sample) reset() {
	values, chain, branches := s.Readout.Values[:0], s.Callchain[:0], s.Branches[:0]
	user, intr := s.UserRegs.Values[:0], s.IntrRegs.Values[:0]
	*s = Sample{}
	s.PID, s.TID, s.CPU = -1, -1, -1
	s.Readout.Values, s.Callchain, s.Branches = values, chain, branches
	s.UserRegs.Values, s.IntrRegs.Values = user, intr
}

func (s *Sample) fields(c *codec) {
	t := c.attr.SampleType
	c.mode(&s.Mode)
	c.flag(&s.ExactIP, miscBit14)
	if t&SampleIdentifier != 0 {
		c.u64(&s.ID)
	}
	if t&SampleIP != 0 {
		c.u64(&s.IP)
	}
	s.taskAndTime(c, t)
	if t&SampleAddr != 0 {
		c.u64(&s.Addr)
	}
	s.idsAndCPU(c, t)
	if t&SamplePeriod != 0 {
		c.u64(&s.Period)
	} else if !c.encoding {
		s.Period = c.attr.SamplePeriod
	}
	if t&SampleRead != 0 {
		s.Readout.fields(c, c.attr.ReadFormat)
	}
	if t&SampleCallchain != 0 {
		c.countedWords(&s.Callchain)
	}
	if t&^(SampleRaw-1)&^SampleIdentifier != 0 {
		s.rareFields(c, t)
	}
}

func (s *Sample) rareFields(c *codec, t SampleType) {
	word := func(bit SampleType, v *uint64) {
		if t&bit != 0 {
			c.u64(v)
		}
	}
	if t&SampleRaw != 0 {
		pad := 0
		if c.encoding {
			pad = c.padding(4 + len(s.Raw))
		}
		n := uint32(len(s.Raw) + pad)
		c.u32(&n)
		c.borrowed(&s.Raw, uint64(n))
		c.reserved(pad)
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
		c.u64(&n)
		c.borrowed(&s.Aux, n)
	}
}

func (s *Sample) branchStack(c *codec) {
	n := uint64(len(s.Branches))
	c.u64(&n)
	if c.attr.BranchSampleType&BranchHardwareIndex != 0 {
		c.u64(&s.BranchIndex)
	}
	resize(c, &s.Branches, n, 24)
	for i := range s.Branches {
		b := &s.Branches[i]
		c.u64(&b.From)
		c.u64(&b.To)
		c.bitfields(&b.Flags, 1, 1, 1, 1, 16, 4, 2, 4, 3)
	}
	if c.attr.BranchSampleType&BranchCounters != 0 {
		for i := range s.Branches {
			c.u64(&s.Branches[i].Counters)
		}
	}
}

func (s *Sample) stackDump(c *codec) {
	filled := uint64(len(s.UserStack))
	room := max(s.UserStackSize, (filled+7)&^7)
	c.u64(&room)
	if room == 0 {
		return
	}
	if c.encoding {
		c.out = append(c.out, s.UserStack...)
		c.reserved(int(min(room-filled, maxRecordSize)))
		c.u64(&filled)
		return
	}
	dump := c.in.Bytes(room)
	filled = c.in.U64()
	c.require(filled <= room, "a stack dump claims more bytes than it holds")
	s.UserStack, s.UserStackSize = dump[:min(filled, uint64(len(dump)))], room
}

func (r *Registers) fields(c *codec, mask uint64) {
	c.u64(&r.ABI)
	if r.ABI != 0 {
		c.words(&r.Values, uint64(bits.OnesCount64(mask)))
	}
}
