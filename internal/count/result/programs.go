package result

import "time"

// LoadedProgram describes a BPF program that is in the kernel.
type LoadedProgram struct {
	ID        uint32    `json:"id"`
	Name      string    `json:"name"`
	Type      string    `json:"type"`
	Tag       string    `json:"tag"`
	Loaded    time.Time `json:"loaded"`
	UID       uint32    `json:"uid"`
	BTF       bool      `json:"btf"`
	CodeBytes *int      `json:"code_bytes"` // the size of the JIT's output; nil if it is unknown
	Maps      int       `json:"maps"`

	ProgramUses
}

// ProgramUsage is what a BPF program did in an interval. A nil field is unknown.
type ProgramUsage struct {
	ID      uint32  `json:"id"`
	Name    *string `json:"name"`
	Type    *string `json:"type"`
	New     bool    `json:"new"`  // it was loaded in the interval
	Gone    bool    `json:"gone"` // it was unloaded in the interval
	Runs    *uint64 `json:"runs"`
	RunTime *uint64 `json:"run_time_ns"`
	Misses  *uint64 `json:"recursion_misses"`

	// Uncounted says why the kernel may have left out runs. Runs and RunTime are then lower bounds, or nil.
	Uncounted string `json:"uncounted,omitempty"`

	ProgramUses
}

// ProgramInterval is what all BPF programs did between two refreshes.
type ProgramInterval struct {
	End      time.Time
	Length   time.Duration
	Programs []ProgramUsage
	Complete bool // no program can have come and gone unnoticed
}

// ProgramUses is what is known to keep a BPF program loaded.
type ProgramUses struct {
	Holders  []ProgramHolder `json:"holders,omitempty"`
	Pins     []string        `json:"pins,omitempty"`
	Attached []string        `json:"attached,omitempty"` // each link's kind and target
}

// ProgramHolder is a process that has a descriptor of a program, or of one of its links.
type ProgramHolder struct {
	PID  int    `json:"pid"`
	Comm string `json:"comm"`
}
