package perfdata

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

// Event describes one of a recording's events.
type Event struct {
	Name string
	Attr record.Attr
	IDs  []uint64 // of its descriptors

	Member bool   // it is in the group of the nearest earlier event that is not a member
	Group  string // the name of the group that it leads, if that has one

	Unit  string
	Scale float64 // multiplies a count to give Unit; 0 means 1
	CPUs  []int   // the only CPUs that have its unit; nil for all

	AttrSize int // the bytes that the recording gave Attr; a Writer chooses its own
}

// Header is what a recording says about itself and its machine. A zero field is
// one that the recording does not have.
type Header struct {
	Hostname       string
	OSRelease      string
	Version        string // of the recorder
	Arch           string // as uname -m prints it
	CPUsAvailable  uint32
	CPUsOnline     uint32
	CPUDescription string
	CPUID          string
	TotalMemory    uint64 // kilobytes
	CommandLine    []string
	ELFMachine     uint32 // e_machine
	ELFFlags       uint32 // e_flags
	CacheLineSize  uint32

	Topology        *Topology
	NUMANodes       []NUMANode
	Memory          *Memory
	Caches          []Cache
	PMUs            []PMU
	HybridPMUs      []HybridPMU
	CPUCapabilities []Capability // of the unit named cpu
	PMUCapabilities []PMUCapabilities

	BuildIDs    []record.BuildID
	TracingData []byte // tracepoint formats, in trace-cmd's layout

	BranchStack bool // the samples have branch stacks
	Stat        bool // perf stat record made it
	Auxtrace    bool // it holds hardware trace
	AuxtraceAt  []Section

	SampleTime      *TimeRange
	ClockResolution uint64 // nanoseconds
	Clock           *Clock
	Compression     *Compression // a Writer sets its own

	// Each program and BTF appears once, in the order that it was read.
	BPFPrograms []record.BPFProgram
	BTF         []record.BTF
	BPFCapture  *BPFCapture // nil if it is unknown whether any program was missed

	Symbols []Symbols // those that the samples hit, in the order that they were read

	// Losses has an entry for each event, or none. A dummy event's Lost is the metadata that
	// was lost. A reader has it once it has read all records.
	Losses []record.Loss
}

// Topology says which CPUs share hardware. Each string is a list such as "0-3,8".
type Topology struct {
	Sockets, Dies, Cores []string
	CPUs                 []CPU // by number: none, or Header.CPUsAvailable of them
}

// CPU places one CPU. An id is -1 if it is unknown.
type CPU struct {
	Core, Die, Socket int32
}

// NUMANode describes a node's memory, in kilobytes, and lists its CPUs.
type NUMANode struct {
	Node        uint32
	Total, Free uint64
	CPUs        string
}

// Memory says which blocks of physical memory each node has.
type Memory struct {
	BlockSize uint64
	Nodes     []MemoryNode
}

// MemoryNode holds a bitmap of blocks, lowest first.
type MemoryNode struct {
	Node   uint64
	Blocks []uint64
}

// Cache describes a cache as sysfs does.
type Cache struct {
	Level, LineSize, Sets, Ways uint32
	Type, Size, CPUs            string
}

// PMU gives the number that a unit had.
type PMU struct {
	Type record.PMUType
	Name string
}

// HybridPMU lists the CPUs of one kind of core.
type HybridPMU struct {
	Name, CPUs string
}

// Capability is a file from a unit's caps folder in sysfs.
type Capability struct {
	Name, Value string
}

// PMUCapabilities holds one unit's capabilities.
type PMUCapabilities struct {
	PMU          string
	Capabilities []Capability
}

// Section is a range of a file's bytes.
type Section struct {
	Offset, Size uint64
}

// TimeRange holds the times of the first and last samples, in nanoseconds.
type TimeRange struct {
	First, Last uint64
}

// Clock ties the records' clock to the time of day.
type Clock struct {
	ID   int32  // a clockid_t
	Wall uint64 // nanoseconds since 1970
	Time uint64 // the records' clock at that moment
}

// Compression says how the records were compressed.
type Compression struct {
	Type       uint32 // 1 for zstd
	Level      uint32
	Ratio      uint32 // rounded; 0 if unknown
	PieceLimit uint32 // the most bytes that one compressed record expands to
}

// BPFCapture accounts for the BPF programs that a recorder tried to save.
type BPFCapture struct {
	Method   string // how programs were captured; empty if they could not be
	Loaded   uint64 // programs that the recorder learned of
	Captured uint64
	Missed   []MissedProgram

	// Unknown says why programs may have been loaded that Loaded leaves out. It is
	// empty if the account is complete.
	Unknown string
}

// MissedProgram is a BPF program whose code a recording lacks.
type MissedProgram struct {
	ID           uint32
	Name, Reason string
}

// Info describes how a recording is stored, as far as it has been read.
type Info struct {
	Pipe      bool      // it is in the pipe format, wherever it is kept
	Directory bool      // its records are spread over several files
	Modified  time.Time // zero if unknown
	Data      Section   // where a file's header says that the records are
	Features  []Feature // those found and understood, in ascending order

	Compressed int // records that held other records

	// What was skipped because this package does not know it.
	UnknownRecords, UnknownFeatures, UnknownNotes int
}
