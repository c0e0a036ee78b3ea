package record

import (
	"math"
	"math/bits"

	"github.com/sideband-perf/sideband/internal/wire"
)

// ThreadMap lists the threads that events were opened on.
type ThreadMap struct {
	Threads []Thread
}

// Thread is one entry of a [ThreadMap].
type Thread struct {
	TID  int32  // -1 for any
	Name string // at most 16 bytes
}

// Type returns [TypeThreadMap].
func (*ThreadMap) Type() Type { return TypeThreadMap }

func (r *ThreadMap) fields(c *codec) {
	wire.List64(&c.Codec, &r.Threads, 24, func(t *Thread) {
		c.WideI32(&t.TID)
		c.FixedText(&t.Name, 16)
	})
}

// CPUMap lists the CPUs that events were opened on.
type CPUMap struct {
	CPUs []int // -1 for any
}

// Type returns [TypeCPUMap].
func (*CPUMap) Type() Type { return TypeCPUMap }

func (r *CPUMap) fields(c *codec) { c.cpus(&r.CPUs) }

// The forms of a set of CPUs. Every perf reads the list, so that is what is written.
const (
	cpuList uint16 = iota
	cpuMask
	cpuRange
)

func (c *codec) cpus(v *[]int) {
	form := cpuList
	c.U16(&form)
	switch form {
	case cpuList:
		n := uint16(len(*v))
		c.U16(&n)
		wire.List(&c.Codec, v, uint64(n), 2, c.cpu)
	case cpuMask:
		*v = readCPUMask(&c.In)
	case cpuRange:
		if c.In.U8() != 0 {
			*v = append(*v, -1)
		}
		c.Reserved(1)
		for cpu, last := int(c.In.U16()), int(c.In.U16()); cpu <= last; cpu++ {
			*v = append(*v, cpu)
		}
	default:
		c.Require(false, "expected a list, mask or range of CPUs")
	}
}

func (c *codec) cpu(v *int) {
	c.Require(-1 <= *v && *v < math.MaxUint16, "a CPU's number is outside -1 to 65534")
	stored := uint16(*v)
	c.U16(&stored)
	if !c.Encoding {
		*v = int(stored+1) - 1 // all ones is -1
	}
}

func readCPUMask(in *wire.Cursor) (cpus []int) {
	n, size := in.U16(), 4
	if in.U16() != 4 {
		size = 8
		in.Bytes(4)
	}
	for i := range in.Count(uint64(n), size) {
		var word uint64
		if size == 4 {
			word = uint64(in.U32())
		} else {
			word = in.U64()
		}
		for ; word != 0; word &= word - 1 {
			cpus = append(cpus, 8*size*i+bits.TrailingZeros64(word))
		}
	}
	return cpus
}

// StatConfig holds the settings of perf stat record.
type StatConfig struct {
	Terms []StatTerm
}

// StatTerm is one setting: tag 0 is the aggregation mode, 1 the interval and 2 scaling.
type StatTerm struct {
	Tag, Value uint64
}

// Type returns [TypeStatConfig].
func (*StatConfig) Type() Type { return TypeStatConfig }

func (r *StatConfig) fields(c *codec) {
	wire.List64(&c.Codec, &r.Terms, 16, func(t *StatTerm) {
		c.U64(&t.Tag)
		c.U64(&t.Value)
	})
}

// Stat is one descriptor's count.
type Stat struct {
	ID                      uint64
	CPU, Thread             uint32 // indexes into the CPUMap and the ThreadMap
	Count, Enabled, Running uint64
}

// Type returns [TypeStat].
func (*Stat) Type() Type { return TypeStat }

func (r *Stat) fields(c *codec) {
	c.U64(&r.ID)
	c.U32(&r.CPU)
	c.U32(&r.Thread)
	c.U64(&r.Count)
	c.U64(&r.Enabled)
	c.U64(&r.Running)
}

// StatRound follows the [Stat] records of one reading.
type StatRound struct {
	Kind uint64 // 0 for an interval, 1 for the final reading
	Time uint64
}

// Type returns [TypeStatRound].
func (*StatRound) Type() Type { return TypeStatRound }

func (r *StatRound) fields(c *codec) {
	c.U64(&r.Kind)
	c.U64(&r.Time)
}
