// Package recordcmd is the record command.
package recordcmd

import (
	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/record"
)

// flags holds the command line as it was typed.
type flags struct {
	events  []eventList
	target  target.Flags
	cgroups []string

	frequency, period, callGraph, clock, branches, pages, delay string

	output      string
	compression int
	long        seriesFlags

	stacks, anyBranch, strictFrequency, noInherit, allUser, allKernel   bool
	namespaces, allCgroups, noBPF, noBuildIDs, noSymbols, quiet, dryRun bool
}

// eventList is one -e, with the --filter flags that follow it.
type eventList struct {
	text    string
	filters []string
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
		{"user-callchains", "", "keep only the user part of call chains", 0, record.FlagExcludeCallchainKernel},
		{"kernel-callchains", "", "keep only the kernel part of call chains", 0, record.FlagExcludeCallchainUser},
	}
}

// New returns the command.
func New() *cobra.Command { return newCommand((*plan).run) }

func newCommand(run func(*plan) error) *cobra.Command {
	f := new(flags)
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [args]]",
		Short: "Sample a command, a process or the system into perf.data",
		Long: `Record samples a command and its children, running processes, CPUs or cgroups, and
writes a perf.data file for sideband report or perf.

It ends when the command or the processes do, or at Ctrl-C. With -p, -t, -a or -C, a
command only sets how long to record. The previous file is kept as perf.data.old.`,
		Example: `  sideband record -g -- ./app
  sideband record -F 999 -p 1234 -- sleep 10
  sideband record -e sched:sched_switch -a -z -o sched.data
  sideband record -a -g --overwrite -m 16M    # then: kill -USR2 PID
  sideband record -o - -- ./app | sideband report -i -`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := f.plan(cmd, args)
			if err != nil || f.dryRun {
				return err
			}
			return run(p)
		},
	}
	f.registerEvents(cmd)
	f.registerTarget(cmd)
	f.registerOutput(cmd)
	f.long.register(cmd)
	return cmd
}

func (f *flags) registerEvents(cmd *cobra.Command) {
	set := cmd.Flags()
	set.FuncP("event", "e", "the `events` to sample, as sideband list names them (default cycles)", func(text string) error {
		f.events = append(f.events, eventList{text: text})
		return nil
	})
	set.Func("filter", "keep the hits of the preceding tracepoints that match `expression`", func(text string) error {
		if len(f.events) == 0 {
			return errNoTracepoint
		}
		last := &f.events[len(f.events)-1]
		last.filters = append(last.filters, text)
		return nil
	})
	set.StringVarP(&f.frequency, "freq", "F", "", "samples a second, in `hertz`, or max (default 4000)")
	set.BoolVar(&f.strictFrequency, "strict-freq", false, "fail if the frequency is above the kernel's limit")
	set.StringVarP(&f.period, "count", "c", "", "take a sample every `n` events")
	set.BoolVarP(&f.stacks, "stacks", "g", false, "record call chains")
	set.StringVar(&f.callGraph, "call-graph", "", "record call chains by this `method`: fp[,depth], dwarf[,size] (store stack dumps)\nor unwind[,size] (unwind them at once)")
	set.BoolVarP(&f.anyBranch, "branch-any", "b", false, "record the last branches taken")
	set.StringVarP(&f.branches, "branch-filter", "j", "", "record the last branches of these `kinds`, such as any_call,u")
	set.StringVarP(&f.clock, "clockid", "k", "", "time records by this `clock`, such as monotonic")
	set.BoolVar(&f.allUser, "all-user", false, "sample user space only")
	set.BoolVar(&f.allKernel, "all-kernel", false, "sample the kernel only")
	for _, s := range attrSwitches() {
		set.BoolP(s.name, s.short, false, s.usage)
	}
	set.Bool("switch-events", false, "record context switches")
	set.BoolVar(&f.namespaces, "namespaces", false, "record the namespaces of tasks")
	set.BoolVar(&f.allCgroups, "all-cgroups", false, "record each sample's cgroup")
}

func (f *flags) registerTarget(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVarP(&f.target.PIDs, "pid", "p", nil, "sample these running `processes`")
	set.StringArrayVarP(&f.target.TIDs, "tid", "t", nil, "sample these running `threads`")
	set.BoolVarP(&f.target.AllCPUs, "all-cpus", "a", false, "sample every CPU")
	set.StringVarP(&f.target.CPUs, "cpu", "C", "", "sample these `CPUs`, such as 0-3,8")
	set.StringArrayVarP(&f.cgroups, "cgroup", "G", nil, "sample only these `cgroups`: one for all events, or one for each")
	set.BoolVarP(&f.noInherit, "no-inherit", "i", false, "leave out new threads and children")
	set.StringVarP(&f.delay, "delay", "D", "", "wait this many `milliseconds` before sampling")
}

func (f *flags) registerOutput(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVarP(&f.output, "output", "o", "", "write this `file`, or - for standard output (default perf.data, or - if that is a pipe)")
	set.IntVarP(&f.compression, "compression-level", "z", 0, "compress with zstd, at a `level` from 1 to 22")
	cli.OptionalValue(cmd, "compression-level", "1")
	set.StringVarP(&f.pages, "mmap-pages", "m", "", "the `size` of each CPU's ring, in pages or such as 8M")
	set.BoolVar(&f.noBPF, "no-bpf-event", false, "do not save BPF programs")
	set.BoolVarP(&f.noBuildIDs, "no-buildid", "B", false, "do not record build ids")
	set.BoolVar(&f.noSymbols, "no-symbols", false, "do not save the symbols that samples hit")
	set.BoolP("no-buildid-cache", "N", false, "do not copy binaries to ~/.debug (always on)")
	set.Bool("buildid-mmap", false, "put build ids in mapping records (on unless -B is given)")
	set.Bool("buildid-all", false, "list the build ids of files without samples too (on unless -B is given)")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "print nothing but errors")
	set.BoolVar(&f.dryRun, "dry-run", false, "check the command line, and record nothing")
}
