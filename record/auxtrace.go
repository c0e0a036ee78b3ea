package record

// AuxtraceInfo describes the hardware trace that [Auxtrace] records carry.
type AuxtraceInfo struct {
	Kind    uint32   // 1 for Intel PT, 2 Intel BTS, 3 CoreSight, 4 Arm SPE
	Private []uint64 // what the decoder of that kind needs
}

// Type returns [TypeAuxtraceInfo].
func (*AuxtraceInfo) Type() Type { return TypeAuxtraceInfo }

func (r *AuxtraceInfo) fields(c *codec) {
	c.U32(&r.Kind)
	c.Reserved(4)
	c.lastWords(&r.Private)
}

// Auxtrace announces bytes from an AUX area, which follow the record.
type Auxtrace struct {
	Size      uint64 // of what follows
	Offset    uint64 // in the AUX area
	Reference uint64
	Ring      int32
	TID, CPU  int32
}

// Type returns [TypeAuxtrace].
func (*Auxtrace) Type() Type { return TypeAuxtrace }

func (r *Auxtrace) fields(c *codec) {
	c.U64(&r.Size)
	c.U64(&r.Offset)
	c.U64(&r.Reference)
	c.I32(&r.Ring)
	c.I32(&r.TID)
	c.I32(&r.CPU)
	c.Reserved(4)
}

// AuxtraceError reports trace that could not be decoded.
type AuxtraceError struct {
	Kind, Code       uint32
	CPU, PID, TID    int32
	Format           uint32 // from 1 it has Time, and from 2 MachinePID and VCPU
	IP, Time         uint64
	Message          string
	MachinePID, VCPU int32
}

// Type returns [TypeAuxtraceError].
func (*AuxtraceError) Type() Type { return TypeAuxtraceError }

func (r *AuxtraceError) fields(c *codec) {
	c.U32(&r.Kind)
	c.U32(&r.Code)
	c.I32(&r.CPU)
	c.I32(&r.PID)
	c.I32(&r.TID)
	c.U32(&r.Format)
	c.U64(&r.IP)
	if r.Format >= 1 {
		c.U64(&r.Time)
	}
	if r.Format < 2 {
		c.Text(&r.Message)
		return
	}
	c.FixedText(&r.Message, 64)
	c.I32(&r.MachinePID)
	c.I32(&r.VCPU)
}

// TimeConv converts the hardware's time stamp counter to the records' clock.
type TimeConv struct {
	Shift, Mult, Zero uint64

	Extended     bool // the fields below are present
	Cycles, Mask uint64
	HasZero      bool
	Short        bool // the counter is narrower than 64 bits
}

// Type returns [TypeTimeConv].
func (*TimeConv) Type() Type { return TypeTimeConv }

func (r *TimeConv) fields(c *codec) {
	c.U64(&r.Shift)
	c.U64(&r.Mult)
	c.U64(&r.Zero)
	if c.optional(&r.Extended, 24) {
		c.U64(&r.Cycles)
		c.U64(&r.Mask)
		c.Bool(&r.HasZero)
		c.Bool(&r.Short)
	}
}
