package record

import "github.com/sideband-perf/sideband/internal/wire"

// Record is a decoded record: a pointer to one of this package's record structs.
type Record interface {
	Type() Type
	fields(c *codec)
}

func newKernelRecord(t Type) Record {
	switch t {
	case TypeMmap, TypeMmap2:
		return new(Mmap)
	case TypeLost:
		return new(Lost)
	case TypeComm:
		return new(Comm)
	case TypeExit:
		return new(Exit)
	case TypeThrottle, TypeUnthrottle:
		return new(Throttle)
	case TypeFork:
		return new(Fork)
	case TypeRead:
		return new(Read)
	case TypeAux:
		return new(Aux)
	case TypeItraceStart:
		return new(ItraceStart)
	case TypeLostSamples:
		return new(LostSamples)
	case TypeSwitch, TypeSwitchCPUWide:
		return new(Switch)
	case TypeNamespaces:
		return new(Namespaces)
	case TypeKsymbol:
		return new(Ksymbol)
	case TypeBPFEvent:
		return new(BPFEvent)
	case TypeCgroup:
		return new(Cgroup)
	case TypeTextPoke:
		return new(TextPoke)
	case TypeAuxOutputHardwareID:
		return new(AuxOutputHardwareID)
	case TypeDeferredCallchain:
		return new(DeferredCallchain)
	}
	return nil
}

func either(second bool, a, b Type) Type {
	if second {
		return b
	}
	return a
}

// Mmap reports a new mapping.
type Mmap struct {
	Stamp
	Mode       Mode
	Data       bool  // not executable
	PID, TID   int32 // PID is -1 for the kernel and its modules
	Addr, Len  uint64
	FileOffset uint64
	Path       string

	// Short marks the older MMAP record, which lacks the fields below.
	Short bool

	BuildID         []byte // if set, it replaces the device and inode
	Major, Minor    uint32
	Inode           uint64
	InodeGeneration uint64
	Prot, Flags     uint32
}

const maxBuildID = 20

// Type returns [TypeMmap2] or [TypeMmap].
func (r *Mmap) Type() Type { return either(r != nil && r.Short, TypeMmap2, TypeMmap) }

func (r *Mmap) fields(c *codec) {
	c.variant(&r.Short, TypeMmap)
	c.mode(&r.Mode)
	c.flag(&r.Data, miscBit13)
	c.I32(&r.PID)
	c.I32(&r.TID)
	c.U64(&r.Addr)
	c.U64(&r.Len)
	c.U64(&r.FileOffset)
	if !r.Short {
		r.identity(c)
		c.U32(&r.Prot)
		c.U32(&r.Flags)
	}
	c.Text(&r.Path)
}

func (r *Mmap) identity(c *codec) {
	hasID := len(r.BuildID) > 0
	c.flag(&hasID, miscBit14)
	if !hasID {
		c.U32(&r.Major)
		c.U32(&r.Minor)
		c.U64(&r.Inode)
		c.U64(&r.InodeGeneration)
		return
	}
	n := uint8(min(len(r.BuildID), 255))
	c.U8(&n)
	c.Require(n <= maxBuildID, "a build id is longer than 20 bytes")
	c.Reserved(3)
	c.Owned(&r.BuildID, uint64(n))
	c.Reserved(max(0, maxBuildID-int(n)))
}

// Lost reports records of any event that did not fit in a ring.
type Lost struct {
	Stamp
	ID    uint64 // the event that wrote the next record, which need not be one that lost any
	Count uint64
}

// Type returns [TypeLost].
func (*Lost) Type() Type { return TypeLost }

func (r *Lost) fields(c *codec) {
	c.U64(&r.ID)
	c.U64(&r.Count)
}

// LostSamples reports samples that the hardware dropped. With no time, it is
// instead a recorder's closing total of what one descriptor lost to its ring.
type LostSamples struct {
	Stamp
	Count    uint64
	Filtered bool // dropped on purpose by a BPF filter
}

// Type returns [TypeLostSamples].
func (*LostSamples) Type() Type { return TypeLostSamples }

func (r *LostSamples) fields(c *codec) {
	c.flag(&r.Filtered, miscBit15)
	c.U64(&r.Count)
}

// Comm reports a thread's new name.
type Comm struct {
	Stamp
	PID, TID int32
	Name     string
	Exec     bool // the name changed because of an exec
}

// Type returns [TypeComm].
func (*Comm) Type() Type { return TypeComm }

func (r *Comm) fields(c *codec) {
	c.flag(&r.Exec, miscBit13)
	c.I32(&r.PID)
	c.I32(&r.TID)
	c.Text(&r.Name)
}

// Fork reports a new process or thread.
type Fork struct {
	Stamp
	PID, ParentPID int32
	TID, ParentTID int32
	Time           uint64
	Existing       bool // it ran before the recording, so its own Mmap records follow
}

// Type returns [TypeFork].
func (*Fork) Type() Type { return TypeFork }

func (r *Fork) fields(c *codec) {
	c.flag(&r.Existing, miscBit13)
	taskFields(c, &r.PID, &r.ParentPID, &r.TID, &r.ParentTID, &r.Time)
}

// Exit reports the end of a thread.
type Exit struct {
	Stamp
	PID, ParentPID int32
	TID, ParentTID int32
	Time           uint64
}

// Type returns [TypeExit].
func (*Exit) Type() Type { return TypeExit }

func (r *Exit) fields(c *codec) {
	taskFields(c, &r.PID, &r.ParentPID, &r.TID, &r.ParentTID, &r.Time)
}

func taskFields(c *codec, pid, parentPID, tid, parentTID *int32, time *uint64) {
	c.I32(pid)
	c.I32(parentPID)
	c.I32(tid)
	c.I32(parentTID)
	c.U64(time)
}

// Throttle reports that the kernel stopped an event for sampling too often, or resumed it.
type Throttle struct {
	Stamp
	Resumed      bool
	Time         uint64
	ID, StreamID uint64
}

// Type returns [TypeThrottle] or [TypeUnthrottle].
func (r *Throttle) Type() Type { return either(r != nil && r.Resumed, TypeThrottle, TypeUnthrottle) }

func (r *Throttle) fields(c *codec) {
	c.variant(&r.Resumed, TypeUnthrottle)
	c.U64(&r.Time)
	c.U64(&r.ID)
	c.U64(&r.StreamID)
}

// Read reports an inherited event's count when its task exits.
type Read struct {
	Stamp
	PID, TID int32
	Readout  Readout
}

// Type returns [TypeRead].
func (*Read) Type() Type { return TypeRead }

func (r *Read) fields(c *codec) {
	c.I32(&r.PID)
	c.I32(&r.TID)
	r.Readout.fields(c, c.attr.ReadFormat)
}

// Aux reports new data in the AUX area.
type Aux struct {
	Stamp
	Offset, Size, Flags uint64
}

// Type returns [TypeAux].
func (*Aux) Type() Type { return TypeAux }

func (r *Aux) fields(c *codec) {
	c.U64(&r.Offset)
	c.U64(&r.Size)
	c.U64(&r.Flags)
}

// AuxOutputHardwareID gives the number by which AUX data refers to an event.
type AuxOutputHardwareID struct {
	Stamp
	HardwareID uint64
}

// Type returns [TypeAuxOutputHardwareID].
func (*AuxOutputHardwareID) Type() Type { return TypeAuxOutputHardwareID }

func (r *AuxOutputHardwareID) fields(c *codec) { c.U64(&r.HardwareID) }

// ItraceStart reports the task for which instruction tracing began.
type ItraceStart struct {
	Stamp
	PID, TID int32
}

// Type returns [TypeItraceStart].
func (*ItraceStart) Type() Type { return TypeItraceStart }

func (r *ItraceStart) fields(c *codec) {
	c.I32(&r.PID)
	c.I32(&r.TID)
}

// Switch reports that the stamp's task came onto a CPU, or left it.
type Switch struct {
	Stamp
	Out, Preempted     bool
	CPUWide            bool  // the other task is given
	OtherPID, OtherTID int32 // the next task if Out, otherwise the previous one
}

// Type returns [TypeSwitch] or [TypeSwitchCPUWide].
func (r *Switch) Type() Type { return either(r != nil && r.CPUWide, TypeSwitch, TypeSwitchCPUWide) }

func (r *Switch) fields(c *codec) {
	c.variant(&r.CPUWide, TypeSwitchCPUWide)
	c.flag(&r.Out, miscBit13)
	c.flag(&r.Preempted, miscBit14)
	if r.CPUWide {
		c.I32(&r.OtherPID)
		c.I32(&r.OtherTID)
	}
}

// Namespaces reports a task's namespaces.
type Namespaces struct {
	Stamp
	PID, TID int32
	Links    []Namespace // net, uts, ipc, pid, user, mnt, cgroup
}

// Namespace identifies one namespace.
type Namespace struct {
	Device, Inode uint64
}

// Type returns [TypeNamespaces].
func (*Namespaces) Type() Type { return TypeNamespaces }

func (r *Namespaces) fields(c *codec) {
	c.I32(&r.PID)
	c.I32(&r.TID)
	n := uint64(len(r.Links))
	c.U64(&n)
	wire.Resize(&c.Codec, &r.Links, n, 16)
	for i := range r.Links {
		c.U64(&r.Links[i].Device)
		c.U64(&r.Links[i].Inode)
	}
}

// Ksymbol reports kernel code that was made at run time, or its removal.
type Ksymbol struct {
	Stamp
	Addr    uint64
	Len     uint32
	Kind    KsymbolKind
	Removed bool
	Name    string
}

// KsymbolKind says what made a [Ksymbol]'s code.
type KsymbolKind uint16

// The kinds of [Ksymbol].
const (
	KsymbolUnknown   KsymbolKind = iota
	KsymbolBPF                   // a BPF function, trampoline or dispatcher
	KsymbolOutOfLine             // a kprobe's or ftrace's trampoline
)

// Type returns [TypeKsymbol].
func (*Ksymbol) Type() Type { return TypeKsymbol }

func (r *Ksymbol) fields(c *codec) {
	c.U64(&r.Addr)
	c.U32(&r.Len)
	c.U16((*uint16)(&r.Kind))
	var flags uint16
	if r.Removed {
		flags = 1
	}
	c.U16(&flags)
	if !c.Encoding {
		r.Removed = flags&1 != 0
	}
	c.Text(&r.Name)
}

// BPFEvent reports that a BPF program was loaded or unloaded.
type BPFEvent struct {
	Stamp
	Kind      BPFEventKind
	Flags     uint16
	ProgramID uint32
	Tag       [8]byte
}

// BPFEventKind says what happened to a program.
type BPFEventKind uint16

// The kinds of [BPFEvent].
const (
	BPFLoad BPFEventKind = 1 + iota
	BPFUnload
)

// Type returns [TypeBPFEvent].
func (*BPFEvent) Type() Type { return TypeBPFEvent }

func (r *BPFEvent) fields(c *codec) {
	c.U16((*uint16)(&r.Kind))
	c.U16(&r.Flags)
	c.U32(&r.ProgramID)
	c.Array(r.Tag[:])
}

// Cgroup reports a new cgroup.
type Cgroup struct {
	Stamp
	CgroupID uint64
	Path     string
}

// Type returns [TypeCgroup].
func (*Cgroup) Type() Type { return TypeCgroup }

func (r *Cgroup) fields(c *codec) {
	c.U64(&r.CgroupID)
	c.Text(&r.Path)
}

// TextPoke reports that the kernel patched its own code.
type TextPoke struct {
	Stamp
	Addr     uint64
	Old, New []byte
}

// Type returns [TypeTextPoke].
func (*TextPoke) Type() Type { return TypeTextPoke }

func (r *TextPoke) fields(c *codec) {
	c.U64(&r.Addr)
	oldLen, newLen := uint16(len(r.Old)), uint16(len(r.New))
	c.U16(&oldLen)
	c.U16(&newLen)
	c.Owned(&r.Old, uint64(oldLen))
	c.Owned(&r.New, uint64(newLen))
}

// DeferredCallchain is the user part of the call chains that end in
// [ContextUserDeferred] and Cookie.
type DeferredCallchain struct {
	Stamp
	Cookie    uint64
	Callchain []uint64
}

// Type returns [TypeDeferredCallchain].
func (*DeferredCallchain) Type() Type { return TypeDeferredCallchain }

func (r *DeferredCallchain) fields(c *codec) {
	c.U64(&r.Cookie)
	c.CountedWords(&r.Callchain)
}
