// Package trace is the trace command.
package trace

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
)

type options struct {
	recording recordcmd.Flags
	reading   reading.Flags

	lists    []string
	duration float64
	failures bool
	bpf      bool

	output               string
	summary, withSummary bool
	json, absolute       bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "trace [flags] [--] [command [args]]",
		Short: "Show system calls, with their files, results and durations",
		Long: `Trace prints each system call of a command, of running processes, of a cgroup or of the
machine, as it returns. It follows new threads and children. The lines go to standard error.

With BPF it copies paths and other strings, and -s sums in the kernel.`,
		Example: `  sideband trace -- ls
  sideband trace -e 'open*' --failure -p 1234
  sideband trace -s -- make
  sideband trace record -- make && sideband trace -i perf.data --duration 10`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.ArbitraryArgs,
		RunE:                  o.run,
	}
	o.registerJob(cmd)
	o.reading.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		if flag.Name == "input" {
			flag.Usage = "replay this `file`, or - for standard input"
		}
		return slices.Contains([]string{"input", "force", "max-stack"}, flag.Name)
	})
	f := cmd.Flags()
	f.StringVarP(&o.output, "output", "o", "", "write this `file`, or - for standard output (default: standard error)")
	f.BoolVarP(&o.summary, "summary", "s", false, "print only each thread's calls, errors and times")
	f.BoolVarP(&o.withSummary, "with-summary", "S", false, "print that summary after the calls")
	f.BoolVarP(&o.absolute, "time", "T", false, "print the clock's times, and not those since the first call")
	f.BoolVar(&o.json, "json", false, "print a JSON object on each line")
	cmd.AddCommand(newRecord())
	return cmd
}

func newRecord() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:                   "record [flags] [--] [command [args]]",
		Short:                 "Record system calls into a file, for trace -i",
		Example:               "  sideband trace record -o calls.data -- make",
		DisableFlagsInUseLine: true,
		RunE:                  o.record,
	}
	o.registerJob(cmd, "output", "compression-level", "quiet")
	return cmd
}

// recordFlags lists the flags that mean what they do in record.
func recordFlags() []string {
	return []string{"pid", "tid", "uid", "descendants", "all-cpus", "cgroup", "no-inherit", "call-graph", "mmap-pages"}
}

// registerJob adds the flags that say what to trace, and more of record's.
func (o *options) registerJob(cmd *cobra.Command, more ...string) {
	shared := append(recordFlags(), more...)
	o.recording.Register(cmd, func(flag *pflag.Flag) bool {
		flag.Usage = strings.Replace(flag.Usage, "sample ", "trace ", 1)
		switch flag.Name {
		case "no-inherit":
			flag.Shorthand = ""
		case "cgroup":
			flag.Usage = "trace this `cgroup`, and those below it"
		}
		return slices.Contains(shared, flag.Name)
	})
	f := cmd.Flags()
	f.VarP((*nameLists)(&o.lists), "event", "e", "keep only these calls: names and globs, or after ! those to leave out")
	f.Float64Var(&o.duration, "duration", 0, "keep only the calls that take at least so many `milliseconds`")
	f.BoolVar(&o.failures, "failure", false, "keep only the calls that fail")
	f.BoolVar(&o.bpf, "bpf", true, "use BPF; --no-bpf takes what tracepoints give")
}

// nameLists collects each -e. Its type keeps shells from completing the names of events.
type nameLists []string

func (l *nameLists) Set(list string) error { *l = append(*l, list); return nil }
func (l *nameLists) String() string        { return strings.Join(*l, ",") }
func (*nameLists) Type() string            { return "string" }

func (o *options) filter(table *syscalls.Table) (syscalls.Filter, error) {
	const year = 365 * 24 * 3600e3
	if !(o.duration >= 0 && o.duration <= year) {
		return syscalls.Filter{}, cli.Usagef("--duration takes milliseconds, from 0 on")
	}
	filter := syscalls.Filter{Failures: o.failures, MinDuration: uint64(o.duration * 1e6)}
	if err := filter.Choose(table, o.lists); err != nil {
		return filter, cli.Usagef("%w", err)
	}
	return filter, nil
}
