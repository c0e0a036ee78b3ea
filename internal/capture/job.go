// Package capture makes recordings. A [Job] says what to record and where to. [Job.Check]
// turns it into a [Plan], which is carried out once: into files with [Plan.Create], or as
// a stream of records with [Plan.OpenLive].
//
// The package never prints, exits, handles signals or tunes the runtime. A command does
// those things, and passes on what it learns through [Recording.Interrupt] and
// [Recording.Switch].
package capture

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/perfdata"
)

// Job says what to record, and where to. Its zero value samples cycles on every CPU.
type Job struct {
	Events   []EventList       // cycles if empty
	Sampling recorder.Sampling // the rate, the fields and the stack method
	// Feed, if set, writes the samples. Events must then be one bpf-output, and sampling must start at once.
	Feed recorder.Feed
	// StrictFrequency refuses a frequency above the kernel's limit, in place of lowering it.
	StrictFrequency bool

	// Target names running tasks or CPUs. If it is empty the target is Command or, without
	// one, every CPU. Beside another target, Command only sets how long to record.
	Target  target.Flags
	Command workload.Command
	// RuntimeEnv says whether Node.js, .NET and Python are made to describe their code. A live job ignores it.
	RuntimeEnv runtimeenv.Mode
	// Cgroups has one name for all events, or one for each. An empty name means no cgroup.
	Cgroups []string
	// NoInherit leaves out the target's new threads and children. If the target is a list
	// of threads they are left out anyway, as in perf, unless InheritFromThreads is set.
	NoInherit          bool
	InheritFromThreads bool
	// PerThread gives each thread of the target a ring, which rules out following new ones.
	PerThread bool

	Delay    time.Duration // before sampling starts
	Ranges   []Range       // in place of Delay: sampling runs only within these, and the last ends the recording
	Disabled bool          // in place of Delay: sampling starts only at an order
	Duration time.Duration // of the recording, Delay included; 0 for no limit
	Control  string        // a channel of orders: fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]

	// Waits, if set, adds the time that threads spend off the CPU, as the event offcpu-time.
	Waits *offcpu.Options

	ContextSwitches bool
	DataMappings    bool // describe the mappings that are not executable, too
	Namespaces      bool
	SampleCgroups   bool // record each sample's cgroup

	Undescribed recorder.Existing // what is not read from /proc and /sys at the start

	RingPages    int // of each CPU's ring, a power of two; 0 lets the recorder choose
	NoBPF        bool
	MaxMissedBPF int // how many missed programs to list; 0 for the watcher's default
	NoBuildIDs   bool
	NoSymbols    bool // do not save the symbols that samples hit

	Output  Output // a live job ignores it
	Version string // of sideband, for the header

	// Notice is told of each fallback and caveat. It and the functions of Progress may be
	// nil, and are called from any goroutine.
	Notice   func(string)
	Progress Progress
}

// Range is a span of time, counted from the start of the recording.
type Range struct{ From, To time.Duration }

// EventList is events as sideband list names them, with the filters of their tracepoints.
type EventList struct {
	Text    string
	Filters []string // a hit must match them all
	// Name, if set, names a list of one event in place of its Text, which may have terms.
	Name string
}

// Stdout is the path that stands for this process's standard output.
const Stdout = "-"

// Output says where a recording goes.
type Output struct {
	// Path names a file, whose previous content is kept as Path.old. A pipe, a device or
	// Stdout gets the stream format.
	Path string
	// File, if set, is written in place of Path. It is empty, and stays the caller's to close.
	File *os.File
	// Caller, if not 0, is a user for whom root records. If Path is an empty file of that
	// user's, the recording that replaces it is that user's too.
	Caller int

	Compression int // zstd's level; 0 for none
	Series      Series
}

// Series says when a recording moves on to another file, and when it ends.
type Series struct {
	MaxSize int64 // of all files together; 0 for no limit

	OnRequest bool          // switch at each [Recording.Switch]
	OnEvents  []EventList   // switch at each hit of these, which are not recorded
	EverySize int64         // switch once a file has this many bytes
	EveryTime time.Duration // switch at this interval
	MaxFiles  uint          // keep only this many of the latest files; 0 for all

	// Overwrite keeps only the latest samples, in memory, and writes them at each switch and at the end.
	Overwrite bool
	// StampLast adds the time to the name of the last file, as to those of the others.
	StampLast bool
}

// Switches reports whether the recording may have several files.
func (s Series) Switches() bool {
	return s.OnRequest || len(s.OnEvents) > 0 || s.Overwrite || s.EverySize > 0 || s.EveryTime > 0
}

// Progress follows a recording into files.
type Progress struct {
	// Started is called once the events are open and the command runs.
	Started func(events []perfdata.Event, ringBytes int)
	// Listed answers the order evlist. It gets the order's flag, if it has one.
	Listed func(events []perfdata.Event, flag string)
	// FileFinished gets the name of each file that has the time in its name, once it is whole.
	FileFinished func(path string)
	// SymbolsMissing is told which symbols a file lacks, and why.
	SymbolsMissing func(text string)
	// SizeReached is called when [Series.MaxSize] ends the recording.
	SizeReached func()
	// Written is called when the last file is whole. The command may run on for a while.
	Written func(outcome.Summary)
}

// Result says how a job went. After an error, its Summary is not complete.
type Result struct {
	outcome.Summary

	// Started says that the recording began, and so has replaced what had its name.
	Started  bool
	Start    time.Time
	Duration time.Duration

	// Exit is how the command ended. It is nil if there is none, or its end was not seen.
	Exit *workload.Exit
	// Terminated says that the job sent the command SIGTERM, so its Exit may be no fault of its own.
	Terminated bool
	// StillRunning is the pid of a command that has outlasted our SIGTERM, or else 0.
	StillRunning int
	// JITExplained says that a notice has told why some runtime's code has no names.
	JITExplained bool
}

// Run checks the job and records it into its output. See [Recording.Run].
func (j Job) Run(ctx context.Context) (Result, error) {
	plan, err := j.Check()
	if err != nil {
		return Result{}, err
	}
	recording, err := plan.Create()
	if err != nil {
		return Result{}, err
	}
	return recording.Run(ctx)
}

func (j *Job) notice(format string, args ...any) {
	if j.Notice != nil {
		j.Notice(fmt.Sprintf(format, args...))
	}
}

// UsageError reports a job that contradicts itself, and so could run on no machine.
type UsageError string

func (e UsageError) Error() string { return string(e) }

// IsUsage makes a command treat the error as a wrong command line.
func (UsageError) IsUsage() bool { return true }

func usagef(format string, args ...any) error { return UsageError(fmt.Sprintf(format, args...)) }
