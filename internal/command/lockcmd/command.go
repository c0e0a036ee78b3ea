// Package lockcmd is the lock command.
package lockcmd

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/locks"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/view/locktext"
)

// New returns the command.
func New() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock",
		Short: "Show which locks threads wait for, in the kernel and in user space",
		Example: `  sudo sideband lock record -- ./app
  sudo sideband lock contention -E 10`,
	}
	cli.Group(cmd, "info report script", newRecord(), newContention())
	return cmd
}

func newRecord() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [args]]",
		Short: "Record the waits for the kernel's locks and for futexes",
		Long: `Record takes the flags of sideband record, and adds the tracepoints of locks.
--call-graph chooses how the stacks of futexes are found. The default is unwind.`,
	}
	futexes := cmd.Flags().Bool("futex", true, "record the waits of user space too; --no-futex costs less")
	return recordcmd.Preset(cmd, []string{"cpu", "freq", "count"}, func(job *capture.Job) error {
		return addEvents(job, *futexes)
	})
}

type contention struct {
	reading     reading.Flags
	table       locktext.Table
	key, fields string
}

func newContention() *cobra.Command {
	c := new(contention)
	cmd := &cobra.Command{
		Use:   "contention [flags]",
		Short: "Sum the waits for locks, by caller or by thread",
		Args:  cli.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.reading.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		switch flag.Name {
		case "vmlinux":
			flag.Shorthand = ""
		case "max-stack":
			flag.Usage = "show `n` callers of each futex (default 8)"
		}
		return slices.Contains([]string{"input", "force", "kallsyms", "vmlinux", "symfs", "max-stack"}, flag.Name)
	})
	set := cmd.Flags()
	set.BoolVarP(&c.table.ByThread, "threads", "t", false, "sum by thread")
	set.IntVarP(&c.table.Entries, "entries", "E", 0, "show at most `n` rows of each kind of lock")
	set.StringVarP(&c.key, "key", "k", "wait_total",
		"sort by this `figure`: contended, wait_total, wait_max, wait_min or avg_wait")
	set.StringVarP(&c.fields, "field", "F", "contended,wait_total,wait_max,avg_wait", "show these `figures`")
	return cmd
}

func (c *contention) run(cmd *cobra.Command) (err error) {
	keys, err := locks.ParseFigures(c.key)
	switch {
	case err != nil:
		return cli.Usagef("-k: %w", err)
	case len(keys) > 1:
		return cli.Usagef("-k takes one figure")
	case c.table.Entries < 0:
		return cli.Usagef("-E takes a number of rows")
	}
	if c.table.Figures, err = locks.ParseFigures(c.fields); err != nil {
		return cli.Usagef("-F: %w", err)
	}
	c.reading.Configure(cmd)
	r, err := c.reading.Input.Open(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	request, err := c.reading.Request(cmd, r)
	if err != nil {
		return err
	}
	result, err := locks.Read(request, r, c.table.ByThread)
	if err != nil {
		return err
	}
	result.Sort(keys[0])
	return c.table.Write(cmd.OutOrStdout(), result)
}
