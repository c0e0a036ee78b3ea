package recordcmd

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/record"
)

// Flags holds record's command line as it was typed. A command registers the flags that it
// shares with record, and then asks for the job.
type Flags struct {
	Target  target.Flags
	Cgroups []string // each a list
	// AllCgroups records each sample's cgroup.
	AllCgroups bool
	// OffCPU records waits too.
	OffCPU bool
	// RuntimeEnv, if set before Register, is on by default for a command that may run a runtime.
	RuntimeEnv bool
	// DefaultCallGraph, if set, is the stack method when --call-graph is not given.
	DefaultCallGraph string

	set *pflag.FlagSet // all of record's flags, whichever the command has taken

	events          []capture.EventList
	frequency       string
	strictFrequency bool
	period          string
	stacks          bool
	callGraph       string
	anyBranch       bool
	branches        string
	clock           string
	allUser         bool
	allKernel       bool
	contextSwitches bool
	namespaces      bool
	waitThreshold   string
	userRegisters   string
	intrRegisters   string
	synth           string

	noInherit bool
	delay     string
	control   string

	output      string
	compression int
	pages       string
	noBPF       bool
	noBuildIDs  bool
	noSymbols   bool
	series      seriesFlags

	quiet   bool
	verbose int
	dryRun  bool
}

// attrSwitch is a flag that only sets bits of every attr.
type attrSwitch struct {
	name, short, usage string
	fields             record.SampleType
	flags              record.Flags
}

func attrSwitches() []attrSwitch {
	return []attrSwitch{
		{"data", "d", "record data addresses and data mappings", record.SampleAddr | record.SampleDataSource, 0},
		{"phys-data", "", "record physical data addresses", record.SamplePhysAddr, 0},
		{"data-page-size", "", "record the page size of data addresses", record.SampleDataPageSize, 0},
		{"code-page-size", "", "record the page size of code addresses", record.SampleCodePageSize, 0},
		{"timestamp", "T", "record each sample's time (always on)", record.SampleTime, 0},
		{"sample-identifier", "", "record each sample's event id (always on)", record.SampleIdentifier, 0},
		{"period", "P", "record each sample's period", record.SamplePeriod, 0},
		{"raw-samples", "R", "record raw data, with the CPU", record.SampleRaw | record.SampleCPU, 0},
		{"weight", "W", "record each sample's weight", record.SampleWeightStruct, 0},
		{"transaction", "", "record transaction flags", record.SampleTransaction, 0},
		{"sample-cpu", "", "record each sample's CPU", record.SampleCPU, 0},
		{"stat", "s", "record the counts of each new thread as it exits, for report -T", 0, record.FlagInheritStat},
		{"user-callchains", "", "keep only the user part of call chains", 0, record.FlagExcludeCallchainKernel},
		{"kernel-callchains", "", "keep only the kernel part of call chains", 0, record.FlagExcludeCallchainUser},
	}
}

// Register gives cmd the flags that keep accepts. keep may reword a flag's usage.
func (f *Flags) Register(cmd *cobra.Command, keep func(*pflag.Flag) bool) {
	f.set = pflag.NewFlagSet("record", pflag.ContinueOnError)
	f.set.SortFlags = false // The command sorts its own.
	f.registerEvents(f.set)
	f.registerTarget(f.set)
	f.registerOutput(f.set)
	f.series.register(f.set)
	registerTuning(f.set)
	f.set.VisitAll(func(flag *pflag.Flag) {
		if keep(flag) {
			cmd.Flags().AddFlag(flag)
		}
	})
}

func (f *Flags) given(name string) bool { return f.set.Changed(name) }

// on returns the value of a switch that has no field.
func (f *Flags) on(name string) bool {
	on, _ := f.set.GetBool(name) // Every caller names a switch.
	return on
}

func (f *Flags) registerEvents(set *pflag.FlagSet) {
	set.FuncP("event", "e",
		"the `events` to sample, as sideband list names them (default cycles)", func(text string) error {
			f.events = append(f.events, capture.EventList{Text: text})
			return nil
		})
	set.Func("filter", "keep the hits of the preceding tracepoints that match `expression`", func(text string) error {
		if len(f.events) == 0 {
			return capture.ErrNoTracepoint
		}
		last := &f.events[len(f.events)-1]
		last.Filters = append(last.Filters, text)
		return nil
	})
	set.StringVarP(&f.frequency, "freq", "F", "", "samples a second, in `hertz`, or max (default 4000)")
	set.BoolVar(&f.strictFrequency, "strict-freq", false, "fail if the frequency is above the kernel's limit")
	set.StringVarP(&f.period, "count", "c", "", "take a sample every `n` events")
	set.BoolVarP(&f.stacks, "stacks", "g", false, "record call chains")
	set.StringVar(&f.callGraph, "call-graph", "",
		"record call chains by this `method`: fp[,depth], dwarf[,size] (store stack dumps)\n"+
			"or unwind[,size] (unwind them at once)")
	set.BoolVarP(&f.anyBranch, "branch-any", "b", false, "record the last branches taken")
	set.StringVarP(&f.branches, "branch-filter", "j", "",
		"record the last branches of these `kinds`, such as any_call,u")
	set.StringVarP(&f.clock, "clockid", "k", "", "time records by this `clock`, such as monotonic")
	set.BoolVar(&f.allUser, "all-user", false, "sample user space only")
	set.BoolVar(&f.allKernel, "all-kernel", false, "sample the kernel only")
	for _, s := range attrSwitches() {
		set.BoolP(s.name, s.short, false, s.usage)
	}
	set.BoolP("no-samples", "n", false, "take no samples: record only metadata, and the counts of -s")
	set.StringVar(&f.userRegisters, "user-regs", "", "record these `registers` of user space, or all; ? lists them")
	set.Lookup("user-regs").NoOptDefVal = allRegisters
	set.StringVarP(&f.intrRegisters, "intr-regs", "I", "",
		"record these `registers` as the interrupt found them, or all; ? lists them")
	set.Lookup("intr-regs").NoOptDefVal = allRegisters
	set.StringVar(&f.synth, "synth", "",
		"describe only these `kinds` of what already runs: task, mmap, cgroup, no or all (default all)")
	set.BoolVar(&f.contextSwitches, "switch-events", false, "record context switches")
	set.BoolVar(&f.OffCPU, "off-cpu", false, "record the time that threads wait, with their stacks, as offcpu-time")
	set.StringVar(&f.waitThreshold, "off-cpu-thresh", "",
		"only sum the waits under this `time`, in milliseconds or such as 100us (default 0)")
	set.BoolVar(&f.namespaces, "namespaces", false, "record the namespaces of tasks")
	set.BoolVar(&f.AllCgroups, "all-cgroups", false, "record each sample's cgroup")
}

func (f *Flags) registerTarget(set *pflag.FlagSet) {
	set.StringArrayVarP(&f.Target.PIDs, "pid", "p", nil, "sample these running `processes`")
	set.StringArrayVarP(&f.Target.TIDs, "tid", "t", nil, "sample these running `threads`")
	set.FuncP("uid", "u", "sample the running processes of this `user`", cli.SetUser(&f.Target.User))
	set.BoolVar(&f.Target.Descendants, "descendants", false, "with -p or -u: include the child processes that exist already")
	set.BoolVarP(&f.Target.AllCPUs, "all-cpus", "a", false, "sample every CPU")
	set.StringVarP(&f.Target.CPUs, "cpu", "C", "", "sample these `CPUs`, such as 0-3,8")
	set.StringArrayVarP(&f.Cgroups, "cgroup", "G", nil,
		"sample only these `cgroups`: one for all events, or one for each")
	set.BoolVar(&f.RuntimeEnv, "runtime-env", f.RuntimeEnv,
		"set the command's environment so that Node.js, .NET and Python name their functions")
	set.BoolVarP(&f.noInherit, "no-inherit", "i", false, "leave out new threads and children")
	set.Bool("per-thread", false, "give each thread a ring, which leaves out new threads and children")
	set.StringVarP(&f.delay, "delay", "D", "",
		"wait this many `milliseconds` before sampling; -1 waits for --control.\n"+
			"Ranges such as 10-20,30-40 sample only then, and the last ends the recording")
	set.StringVar(&f.control, "control", "",
		"take enable, disable and stop from a `channel`: fifo:CONTROL[,ACK] or fd:CONTROL[,ACK]")
}

func (f *Flags) registerOutput(set *pflag.FlagSet) {
	set.StringVarP(&f.output, "output", "o", "",
		"write this `file`, or - for standard output (default perf.data, or - if that is a pipe)")
	set.IntVarP(&f.compression, "compression-level", "z", 0, "compress with zstd, at a `level` from 1 to 22")
	set.Lookup("compression-level").NoOptDefVal = "1"
	set.StringVarP(&f.pages, "mmap-pages", "m", "", "the `size` of each CPU's ring, in pages or such as 8M")
	set.Bool("no-buffering", false, "write each sample at once")
	set.BoolVar(&f.noBPF, "no-bpf-event", false, "do not save BPF programs")
	set.BoolVarP(&f.noBuildIDs, "no-buildid", "B", false, "do not record build ids")
	set.BoolVar(&f.noSymbols, "no-symbols", false, "do not save the symbols that samples hit")
	set.BoolP("no-buildid-cache", "N", false, "do not copy binaries to the cache (on unless --buildid-dir is given)")
	set.Bool("buildid-mmap", false, "put build ids in mapping records (on unless -B is given)")
	set.Bool("buildid-all", false, "list the build ids of files without samples too (on unless -B is given)")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "print nothing but errors")
	set.CountVarP(&f.verbose, "verbose", "v", "say what was opened; -vv adds each attr")
	set.BoolVar(&f.dryRun, "dry-run", false, "check the command line, and record nothing")
}
