package record

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/sideband-perf/sideband/internal/wire"
)

func newToolRecord(t Type) Record {
	switch t {
	case TypeAttr:
		return new(EventAttr)
	case TypeEventType:
		return new(EventType)
	case TypeTracingData:
		return new(TracingData)
	case TypeBuildID:
		return new(BuildID)
	case TypeFinishedRound:
		return new(FinishedRound)
	case TypeIDIndex:
		return new(IDIndex)
	case TypeAuxtraceInfo:
		return new(AuxtraceInfo)
	case TypeAuxtrace:
		return new(Auxtrace)
	case TypeAuxtraceError:
		return new(AuxtraceError)
	case TypeThreadMap:
		return new(ThreadMap)
	case TypeCPUMap:
		return new(CPUMap)
	case TypeStatConfig:
		return new(StatConfig)
	case TypeStat:
		return new(Stat)
	case TypeStatRound:
		return new(StatRound)
	case TypeEventUpdate:
		return new(EventUpdate)
	case TypeTimeConv:
		return new(TimeConv)
	case TypeFeature:
		return new(Feature)
	case TypeCompressed, TypeCompressed2:
		return new(Compressed)
	case TypeFinishedInit:
		return new(FinishedInit)
	case TypeBPFMetadata:
		return new(BPFMetadata)
	}
	return nil
}

// FinishedRound follows one pass over all rings. No record after the next
// FinishedRound is older than any record before this one.
type FinishedRound struct{}

// Type returns [TypeFinishedRound].
func (*FinishedRound) Type() Type { return TypeFinishedRound }

func (*FinishedRound) fields(*codec) {}

// FinishedInit ends the description of what was running when recording began.
type FinishedInit struct{}

// Type returns [TypeFinishedInit].
func (*FinishedInit) Type() Type { return TypeFinishedInit }

func (*FinishedInit) fields(*codec) {}

// EventAttr describes an event in a pipe, which has no table of them.
type EventAttr struct {
	Attr Attr
	Size int // the bytes that the attr takes; raised to [Attr.Size] when encoding
	IDs  []uint64
}

// Type returns [TypeAttr].
func (*EventAttr) Type() Type { return TypeAttr }

func (r *EventAttr) fields(c *codec) {
	var order binary.ByteOrder = binary.LittleEndian
	if c.Big() {
		order = binary.BigEndian
	}
	var err error
	if c.Encoding {
		c.Require(r.Size%8 == 0, "an attr's size is not a multiple of 8")
		c.Out, err = r.Attr.Append(c.Out, order, max(r.Size, r.Attr.Size()))
	} else {
		body := c.In.Rest()
		r.Attr, r.Size, err = ParseAttr(body, order)
		c.In = wire.New(body[r.Size:], c.Big())
	}
	if err != nil {
		c.In.Fail(err)
	}
	c.lastWords(&r.IDs)
}

// EventType names the tracepoint with a given config. Only perf 3 wrote it.
type EventType struct {
	Config uint64
	Name   string
}

// Type returns [TypeEventType].
func (*EventType) Type() Type { return TypeEventType }

func (r *EventType) fields(c *codec) {
	c.U64(&r.Config)
	c.Text(&r.Name)
}

// TracingData announces tracepoint formats, which follow the record in a pipe.
type TracingData struct {
	Size uint32 // of what follows
}

// Type returns [TypeTracingData].
func (*TracingData) Type() Type { return TypeTracingData }

func (r *TracingData) fields(c *codec) { c.U32(&r.Size) }

// BuildID identifies the contents of a file that was mapped.
type BuildID struct {
	Mode Mode  // ModeKernel for the kernel and its modules, otherwise ModeUser
	PID  int32 // -1, or the process that runs a guest
	ID   []byte
	Path string
}

// Type returns [TypeBuildID].
func (*BuildID) Type() Type { return TypeBuildID }

func (r *BuildID) fields(c *codec) {
	sized, size := true, uint8(len(r.ID))
	var id [maxBuildID]byte
	copy(id[:], r.ID)
	c.mode(&r.Mode)
	c.flag(&sized, miscBit15)
	c.I32(&r.PID)
	c.Array(id[:])
	c.U8(&size)
	c.Reserved(3)
	c.Text(&r.Path)
	if !sized {
		size = maxBuildID
	}
	c.Require(max(int(size), len(r.ID)) <= maxBuildID, "a build id is longer than 20 bytes")
	if !c.Encoding {
		r.ID = slices.Clone(id[:min(size, maxBuildID)])
	}
}

// IDIndex says where each descriptor was opened.
type IDIndex struct {
	Entries []IDEntry
	Guests  bool // the entries have MachinePID and VCPU
}

// IDEntry describes one descriptor.
type IDEntry struct {
	ID               uint64
	Ring             int32 // the index of the ring that it writes to
	CPU, TID         int32 // -1 for any
	MachinePID, VCPU int32
}

// Type returns [TypeIDIndex].
func (*IDIndex) Type() Type { return TypeIDIndex }

func (r *IDIndex) fields(c *codec) {
	wire.List64(&c.Codec, &r.Entries, 32, func(e *IDEntry) {
		c.U64(&e.ID)
		c.WideI32(&e.Ring)
		c.WideI32(&e.CPU)
		c.WideI32(&e.TID)
	})
	if !c.optional(&r.Guests, max(1, 16*len(r.Entries))) {
		return
	}
	for i := range r.Entries {
		c.WideI32(&r.Entries[i].MachinePID)
		c.WideI32(&r.Entries[i].VCPU)
	}
}

// EventUpdate sets one property of the event that owns ID.
type EventUpdate struct {
	Kind  UpdateKind
	ID    uint64
	Text  string // with UpdateUnit and UpdateName
	Scale float64
	CPUs  []int
}

// UpdateKind says what an [EventUpdate] sets.
type UpdateKind uint64

// The kinds of [EventUpdate].
const (
	UpdateUnit UpdateKind = iota
	UpdateScale
	UpdateName
	UpdateCPUs
)

// Type returns [TypeEventUpdate].
func (*EventUpdate) Type() Type { return TypeEventUpdate }

func (r *EventUpdate) fields(c *codec) {
	c.U64((*uint64)(&r.Kind))
	c.U64(&r.ID)
	switch r.Kind {
	case UpdateUnit, UpdateName:
		c.Text(&r.Text)
	case UpdateScale:
		bits := math.Float64bits(r.Scale)
		c.U64(&bits)
		if !c.Encoding {
			r.Scale = math.Float64frombits(bits)
		}
	case UpdateCPUs:
		c.cpus(&r.CPUs)
	}
}

// Feature carries one of a file's header features in a pipe.
type Feature struct {
	Number uint64
	Data   []byte // may end in padding
}

// Type returns [TypeFeature].
func (*Feature) Type() Type { return TypeFeature }

func (r *Feature) fields(c *codec) {
	c.U64(&r.Number)
	c.Rest(&r.Data)
}

// Compressed is a piece of a zstd stream of records.
type Compressed struct {
	Data  []byte
	Sized bool // the newer form, which states its length and is padded
}

// Type returns [TypeCompressed] or [TypeCompressed2].
func (r *Compressed) Type() Type {
	return either(r != nil && r.Sized, TypeCompressed, TypeCompressed2)
}

func (r *Compressed) fields(c *codec) {
	c.variant(&r.Sized, TypeCompressed2)
	if !r.Sized {
		c.Rest(&r.Data)
		return
	}
	n := uint64(len(r.Data))
	c.U64(&n)
	c.Owned(&r.Data, n)
}

// BPFMetadata holds the values of a BPF program's bpf_metadata_ variables.
type BPFMetadata struct {
	Program string
	Entries []BPFMetadataEntry
}

// BPFMetadataEntry is one variable.
type BPFMetadataEntry struct {
	Key, Value string
}

// Type returns [TypeBPFMetadata].
func (*BPFMetadata) Type() Type { return TypeBPFMetadata }

func (r *BPFMetadata) fields(c *codec) {
	c.FixedText(&r.Program, 512)
	wire.List64(&c.Codec, &r.Entries, 64+256, func(e *BPFMetadataEntry) {
		c.FixedText(&e.Key, 64)
		c.FixedText(&e.Value, 256)
	})
}
