package record

// Spec describes an event that is not open yet. Package pmu makes specs from
// perf's event grammar, and packages perf and bpf open them. Only Attr is required.
type Spec struct {
	Name string // as output shows it
	Attr Attr

	// Member puts the event in the group of the nearest earlier spec that is not
	// a member: that spec is the leader.
	Member bool
	Group  string // the group's name, if it was given one
	Weak   bool   // open the group's events singly if they do not fit together (:W)

	MaxPrecise bool // take the highest Attr.Precise that the kernel accepts (:P)
	Shared     bool // count through BPF, sharing the counter with other tools (:b)

	// CallGraph is the event's own call-graph= term: "fp", "dwarf", "unwind", "lbr" or "no".
	// It is for the tool that samples the event, and overrides that tool's default.
	CallGraph string

	// Probe, if set, is defined as a tracepoint while the event is open, and decides Attr's type and config.
	Probe *Probe

	Filter string // a tracepoint filter
	Cgroup string // count only this cgroup, in place of the target's

	PMU     string // the unit's name in sysfs, if the event was resolved through one
	CPUs    []int  // the only CPUs that have this unit; nil for all
	CPUOnly bool   // the unit cannot follow a task: it has a cpumask

	Scale      float64 // multiplies a count to give Unit; 0 means 1
	Unit       string
	PerPackage bool // all CPUs of a package report the same count
	Snapshot   bool // the count is a level, not a running total

	Tool Tool // if set, the event is not the kernel's and Attr is unused
}

// Probe is a place in a program or in the kernel at which an event fires.
type Probe struct {
	Path   string // the program or library; empty for the kernel
	Symbol string // the function; with a Path it is only a label
	Offset uint64 // from the start of the file, or from the kernel's Symbol

	// Return fires when the function returns. That crashes a Go program.
	Return bool
	// MaxActive is how many calls a return probe in the kernel can follow at once; 0 for the kernel's choice.
	MaxActive int

	// Args are the event's fields, in the syntax of the kernel's uprobe_events: "size=%si:u32 name=+0(%di):string".
	Args string
	// Semaphore is the offset in the file of a counter that tells the program that it is traced; 0 for none.
	Semaphore uint64
	// Next is another place in a program at which the same event fires, with fields of the same names and types.
	Next *Probe
}

// Tool names a figure that is measured without a kernel event, in nanoseconds.
type Tool uint8

// The tool events.
const (
	ToolNone       Tool = iota
	ToolDuration        // duration_time
	ToolUserTime        // user_time
	ToolSystemTime      // system_time
)
