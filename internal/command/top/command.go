// Package top is the top command.
package top

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/view/text"
)

type options struct {
	display display.Display
	names   reading.Flags
	table   text.Table

	recording recordcmd.Flags
	sort      string
	delay     float64
	entries   uint

	zero, children, hideKernel, hideUser bool

	keys     []aggregate.Key
	filter   filter.Filter
	interval time.Duration
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "top [flags]",
		Short: "Show where the machine or a process is spending its time now",
		Long: `Top samples every CPU, or the target that it is given, and shows the profile as it
changes. At each refresh, earlier samples keep 7/8 of their weight. The header says how
many samples top itself has lost.

On a terminal it opens report's browser, in which ? lists the keys. With --stdio or a
pipe it prints a table at each refresh, until Ctrl-C or the target's end.`,
		Example: `  sideband top
  sideband top -g -p 1234
  sideband top -G system.slice/nginx.service -s comm,sym
  sideband top --stdio -E 10 -d 5`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(o.check(cmd), o.display.Choose(cmd)); err != nil {
				return err
			}
			return o.display.Close(o.run(cmd))
		},
	}
	o.display.Register(cmd)
	o.borrow(cmd)
	o.names.RegisterAs(cmd, func(f *pflag.Flag) bool {
		if f.Name == "comms" || f.Name == "dsos" || f.Name == "symbols" {
			f.Shorthand = "" // perf top has other uses for the letters
			return true
		}
		return slices.Contains([]string{"max-stack", "demangle", "symfs", "kallsyms", "vmlinux"}, f.Name)
	})
	o.names.RegisterKinds(cmd)
	f := cmd.Flags()
	f.BoolVarP(&o.table.Samples, "show-nr-samples", "n", false, "add a column of sample counts, which decay as the shares do")
	f.BoolVarP(&o.table.Hierarchy, "hierarchy", "H", false, "group the rows by each key in turn")
	f.StringVarP(&o.sort, "sort", "s", "dso,sym", "tell rows apart by these `keys`: "+aggregate.KeyNames()+", or a tracepoint's field")
	f.Float64VarP(&o.delay, "delay", "d", 2, "refresh every so many `seconds`")
	f.UintVarP(&o.entries, "entries", "E", 0, "show at most `n` rows (default: all in the browser, 20 in text)")
	f.BoolVarP(&o.zero, "zero", "z", false, "start afresh at each refresh, in place of decay")
	f.BoolVar(&o.children, "children", true, "with -g: credit samples to their callers too; --no-children ranks by a function's own")
	f.BoolVarP(&o.hideKernel, "hide_kernel_symbols", "K", false, "leave out the samples in the kernel")
	f.BoolVarP(&o.hideUser, "hide_user_symbols", "U", false, "leave out the samples in user space")
	f.Float64Var(&o.table.PercentLimit, "percent-limit", 0, "leave out rows under this `percent`")
	return cmd
}

// borrow adds the flags that mean what they do in record.
func (o *options) borrow(cmd *cobra.Command) {
	shared := []string{
		"pid", "tid", "uid", "descendants", "all-cpus", "cpu", "cgroup",
		"event", "filter", "freq", "count", "stacks", "call-graph", "mmap-pages", "no-inherit", "no-bpf-event",
		"off-cpu", "off-cpu-thresh",
	}
	o.recording.Register(cmd, func(flag *pflag.Flag) bool { return slices.Contains(shared, flag.Name) })
}

func (o *options) check(cmd *cobra.Command) (err error) {
	const day = 24 * 60 * 60
	switch {
	case !(o.delay >= 0.1 && o.delay <= day):
		return cli.Usagef("-d takes seconds, from 0.1 to %d", day)
	case !(o.table.PercentLimit >= 0 && o.table.PercentLimit <= 100):
		return cli.Usagef("--percent-limit takes a number from 0 to 100")
	case o.hideKernel && o.hideUser:
		return cli.Usagef("-K and -U together leave no samples")
	case o.table.Hierarchy && o.children && cmd.Flags().Changed("children"):
		return cli.Usagef("--hierarchy adds rows up, and callers' rows overlap: leave out --children")
	}
	o.keys = aggregate.ParseKeysAndFields(o.sort)
	if slices.Contains(o.keys, aggregate.Parent) {
		return cli.Usagef("top cannot sort by parent. Use record -g, and then report")
	}
	if slices.Contains(o.keys, aggregate.Cgroup) {
		o.recording.AllCgroups = true
	}
	o.interval = time.Duration(o.delay * float64(time.Second))
	o.table.CallGraph.Threshold = 0.5
	o.table.Screen = display.Width(cmd)
	o.filter, err = o.names.LiveFilter()
	return err
}

// targetName returns the target as it was typed, for the title.
func (o *options) targetName() string {
	target := o.recording.Target
	var parts []string
	add := func(flag string, values ...string) {
		for _, value := range values {
			parts = append(parts, flag+" "+value)
		}
	}
	if target.AllCPUs {
		parts = append(parts, "all CPUs")
	}
	add("pid", target.PIDs...)
	add("tid", target.TIDs...)
	if target.User != "" {
		add("user", target.User)
	}
	if target.Descendants {
		parts = append(parts, "descendants")
	}
	if target.CPUs != "" {
		add("cpu", target.CPUs)
	}
	add("cgroup", o.recording.Cgroups...)
	return cmp.Or(strings.Join(parts, ", "), "all CPUs")
}
