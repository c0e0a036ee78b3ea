package record

import (
	"slices"
	"strconv"
)

// HeaderSize is the size of the header that precedes every record's body.
const HeaderSize = 8

// Raw is a record that is not decoded yet. One that comes from an iterator is
// borrowed: its Body is valid until the loop advances.
type Raw struct {
	Type   Type
	Misc   Misc
	Body   []byte // what follows the header
	Offset int64  // where a file holds it, for messages; 0 if it is from no file
}

// Clone returns a copy that owns its Body.
func (r Raw) Clone() Raw {
	r.Body = slices.Clone(r.Body)
	return r
}

// Misc holds a record's CPU mode, and flags whose meaning depends on its type.
type Misc uint16

// Mode returns the mode that the CPU was in.
func (m Misc) Mode() Mode { return Mode(m & 7) }

const (
	miscBit13 Misc = 1 << (13 + iota)
	miscBit14
	miscBit15
)

// Mode is a privilege level of the CPU.
type Mode uint8

// The CPU modes.
const (
	ModeUnknown Mode = iota
	ModeKernel
	ModeUser
	ModeHypervisor
	ModeGuestKernel
	ModeGuestUser
)

// Type tells records apart.
type Type uint32

// The records that the kernel writes.
const (
	TypeMmap Type = 1 + iota
	TypeLost
	TypeComm
	TypeExit
	TypeThrottle
	TypeUnthrottle
	TypeFork
	TypeRead
	TypeSample
	TypeMmap2
	TypeAux
	TypeItraceStart
	TypeLostSamples
	TypeSwitch
	TypeSwitchCPUWide
	TypeNamespaces
	TypeKsymbol
	TypeBPFEvent
	TypeCgroup
	TypeTextPoke
	TypeAuxOutputHardwareID
	TypeDeferredCallchain
)

// The records that recording tools write. They carry no [Stamp].
const (
	TypeAttr Type = 64 + iota
	TypeEventType
	TypeTracingData
	TypeBuildID
	TypeFinishedRound
	TypeIDIndex
	TypeAuxtraceInfo
	TypeAuxtrace
	TypeAuxtraceError
	TypeThreadMap
	TypeCPUMap
	TypeStatConfig
	TypeStat
	TypeStatRound
	TypeEventUpdate
	TypeTimeConv
	TypeFeature
	TypeCompressed
	TypeFinishedInit
	TypeCompressed2
	TypeBPFMetadata
	TypeSchedstatCPU
	TypeSchedstatDomain
)

var typeNames = [...]string{
	TypeMmap: "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE",
	"MMAP2", "AUX", "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES",
	"KSYMBOL", "BPF_EVENT", "CGROUP", "TEXT_POKE", "AUX_OUTPUT_HW_ID", "CALLCHAIN_DEFERRED",

	TypeAttr: "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX",
	"AUXTRACE_INFO", "AUXTRACE", "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT",
	"STAT_ROUND", "EVENT_UPDATE", "TIME_CONV", "FEATURE", "COMPRESSED", "FINISHED_INIT",
	"COMPRESSED2", "BPF_METADATA", "SCHEDSTAT_CPU", "SCHEDSTAT_DOMAIN",
}

// Known reports whether this package knows the type.
func (t Type) Known() bool { return t < Type(len(typeNames)) && typeNames[t] != "" }

// String returns the name that perf prints, such as "MMAP2".
func (t Type) String() string {
	if t.Known() {
		return typeNames[t]
	}
	return "UNKNOWN(" + strconv.FormatUint(uint64(t), 10) + ")"
}
