package record

// PMUType selects the unit that provides an event. Units other than these get
// their number at boot, and publish it in sysfs.
type PMUType uint32

// The units with fixed numbers.
const (
	PMUHardware PMUType = iota
	PMUSoftware
	PMUTracepoint
	PMUCache
	PMURaw
	PMUBreakpoint
)

// Values of [Attr.Config] for [PMUHardware].
const (
	HardwareCycles uint64 = iota
	HardwareInstructions
	HardwareCacheReferences
	HardwareCacheMisses
	HardwareBranches
	HardwareBranchMisses
	HardwareBusCycles
	HardwareStalledFrontend
	HardwareStalledBackend
	HardwareRefCycles
)

// Values of [Attr.Config] for [PMUSoftware].
const (
	SoftwareCPUClock uint64 = iota
	SoftwareTaskClock
	SoftwarePageFaults
	SoftwareContextSwitches
	SoftwareCPUMigrations
	SoftwareMinorFaults
	SoftwareMajorFaults
	SoftwareAlignmentFaults
	SoftwareEmulationFaults
	SoftwareDummy
	SoftwareBPFOutput
	SoftwareCgroupSwitches
)

// Flags holds an attr's one-bit options, at the kernel's bit positions.
type Flags uint64

// The bits of [Flags].
const (
	FlagDisabled Flags = 1 << iota
	FlagInherit
	FlagPinned
	FlagExclusive
	FlagExcludeUser
	FlagExcludeKernel
	FlagExcludeHypervisor
	FlagExcludeIdle
	FlagMmap
	FlagComm
	FlagFreq
	FlagInheritStat
	FlagEnableOnExec
	FlagTask
	FlagWatermark
	_ // two bits hold Attr.Precise
	_
	FlagMmapData
	FlagSampleIDAll
	FlagExcludeHost
	FlagExcludeGuest
	FlagExcludeCallchainKernel
	FlagExcludeCallchainUser
	FlagMmap2
	FlagCommExec
	FlagUseClockID
	FlagContextSwitch
	FlagWriteBackward
	FlagNamespaces
	FlagKsymbol
	FlagBPFEvent
	FlagAuxOutput
	FlagCgroup
	FlagTextPoke
	FlagBuildID
	FlagInheritThread
	FlagRemoveOnExec
	FlagSigtrap
	FlagDeferCallchain
	FlagDeferOutput
)

// SampleType selects the fields of a [Sample].
type SampleType uint64

// The bits of [SampleType].
const (
	SampleIP SampleType = 1 << iota
	SampleTID
	SampleTime
	SampleAddr
	SampleRead
	SampleCallchain
	SampleID
	SampleCPU
	SamplePeriod
	SampleStreamID
	SampleRaw
	SampleBranchStack
	SampleRegsUser
	SampleStackUser
	SampleWeight
	SampleDataSource
	SampleIdentifier
	SampleTransaction
	SampleRegsIntr
	SamplePhysAddr
	SampleAux
	SampleCgroup
	SampleDataPageSize
	SampleCodePageSize
	SampleWeightStruct
)

// ReadFormat selects the fields of a [Readout].
type ReadFormat uint64

// The bits of [ReadFormat].
const (
	FormatEnabled ReadFormat = 1 << iota
	FormatRunning
	FormatID
	FormatGroup
	FormatLost
)

// BranchSampleType selects which branches a sample's branch stack holds.
type BranchSampleType uint64

// The bits of [BranchSampleType].
const (
	BranchUser BranchSampleType = 1 << iota
	BranchKernel
	BranchHypervisor
	BranchAny
	BranchAnyCall
	BranchAnyReturn
	BranchIndirectCall
	BranchAbortTransaction
	BranchInTransaction
	BranchNoTransaction
	BranchConditional
	BranchCallStack
	BranchIndirectJump
	BranchCall
	BranchNoFlags
	BranchNoCycles
	BranchSaveType
	BranchHardwareIndex
	BranchSavePrivilege
	BranchCounters
)

// A call chain marks where each context's addresses begin. Every value from
// ContextFirst up is a marker, not an address.
const (
	ContextHypervisor   uint64 = 1<<64 - 32
	ContextKernel       uint64 = 1<<64 - 128
	ContextUser         uint64 = 1<<64 - 512
	ContextUserDeferred uint64 = 1<<64 - 640 // followed by a DeferredCallchain's cookie
	ContextGuest        uint64 = 1<<64 - 2048
	ContextGuestKernel  uint64 = 1<<64 - 2176
	ContextGuestUser    uint64 = 1<<64 - 2560
	ContextFirst        uint64 = 1<<64 - 4095
)
