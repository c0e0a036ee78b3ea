// Package probecmd is the probe command.
package probecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/symbol/probe"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

type options struct {
	add, remove     []string
	list, functions string
	program, module string

	force, dryRun, quiet, demangle bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "probe [flags] [definition]",
		Short: "Define probes that last, as perf probe does",
		Long: `Probe adds, removes and lists probes that stay until they are removed. A definition is

  [[GROUP:]EVENT=]FUNCTION[+OFFSET|%return] [[NAME=]ARGUMENT[:TYPE] ...]

or sdt_PROVIDER:NAME. To probe for one run, give -e a probe instead: it needs no set-up.`,
		Example: `  sideband probe -x ./app --add 'parse length text:string'
  sideband probe --add 'vfs_read%return $retval'
  sideband probe --del 'probe_app:*'`,
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	cli.FlagsAnywhere(cmd)
	f := cmd.Flags()
	f.StringArrayVarP(&o.add, "add", "a", nil, "add a probe with this `definition`")
	f.StringArrayVarP(&o.remove, "del", "d", nil, "remove the probes that match this `pattern`, [GROUP:]EVENT")
	f.StringVarP(&o.list, "list", "l", "", "list the probes, or those that match a `pattern`")
	f.StringVarP(&o.functions, "funcs", "F", "", "list the functions, or those that match a `pattern`")
	f.StringVarP(&o.program, "exec", "x", "", "probe this `program` or library, and not the kernel")
	f.StringVarP(&o.module, "module", "m", "", "probe the kernel module of this `name`")
	f.BoolVarP(&o.force, "force", "f", false, "add a probe whose name is taken, with a number after it")
	f.BoolVarP(&o.dryRun, "dry-run", "n", false, "add and remove nothing")
	f.BoolVarP(&o.quiet, "quiet", "q", false, "do not say what was added or removed")
	f.BoolVar(&o.demangle, "demangle", true, "with --funcs, demangle C++ and Rust names")
	cli.OptionalWord(cmd, "list", "*")
	cli.OptionalWord(cmd, "funcs", "!_*")
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		o.add = append(o.add, strings.Join(args, " "))
	}
	changes := len(o.add)+len(o.remove) > 0
	lists, listsFunctions := cmd.Flags().Changed("list"), cmd.Flags().Changed("funcs")
	switch {
	case !changes && lists == listsFunctions, changes && (lists || listsFunctions):
		return cli.Usagef("give --list, or --funcs, or any of --add and --del")
	case o.program != "" && o.module != "":
		return cli.Usagef("-x and -m exclude each other")
	case o.program != "":
		if o.program, err = probe.FindFile(o.program); err != nil {
			return err
		}
	}
	if listsFunctions {
		return o.listFunctions(cmd)
	}
	// All definitions are read first, so that a wrong one changes nothing.
	var additions []tracefs.Lasting
	for _, text := range o.add {
		l, err := define(text, o.program, o.module)
		if err != nil {
			return fmt.Errorf("cannot add %q: %w", text, err)
		}
		additions = append(additions, l)
	}
	trace, err := tracefs.Open()
	if err != nil {
		return err
	}
	defer trace.Close()
	if lists {
		return o.listProbes(cmd, trace)
	}
	if err := o.removeAll(cmd, trace); err != nil {
		return err
	}
	return o.addAll(cmd, trace, additions)
}

// matches reports whether a pattern, or one of several that | joins, matches a name. A leading ! negates one.
func matches(patterns, name string) bool {
	return slices.ContainsFunc(strings.Split(patterns, "|"), func(pattern string) bool {
		pattern, negated := strings.CutPrefix(strings.TrimSpace(pattern), "!")
		// A star must cross the slashes of a Go package's path.
		found, err := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		return err == nil && found != negated
	})
}

// matching returns the lasting probes whose event a pattern matches or, if it has a colon, whose group and event.
func matching(trace *tracefs.FS, pattern string) ([]tracefs.Lasting, error) {
	all, err := trace.LastingProbes()
	return slices.DeleteFunc(all, func(l tracefs.Lasting) bool {
		if strings.Contains(pattern, ":") {
			return !matches(pattern, l.String())
		}
		return !matches(pattern, l.Name)
	}), err
}

func (o *options) listFunctions(cmd *cobra.Command) (err error) {
	var names []string
	if o.program != "" {
		names, err = probe.Functions(o.program, o.demangle)
	} else {
		names, err = tracefs.KernelFunctions(o.module)
		slices.Sort(names)
	}
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, name := range slices.Compact(names) {
		if matches(o.functions, name) {
			out.WriteString(safe.Text(name) + "\n")
		}
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), out.String())
	return err
}

func (o *options) listProbes(cmd *cobra.Command, trace *tracefs.FS) error {
	probes, err := matching(trace, o.list)
	for _, l := range probes {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), describe(l)); err != nil {
			return err
		}
	}
	return err
}

// describe returns a probe's line, as perf has it.
func describe(l tracefs.Lasting) string {
	place := l.Symbol
	if l.Path != "" && place == "" {
		place = probe.NameAt(l.Path, l.Offset)
	} else if l.Path == "" && l.Offset != 0 {
		place += fmt.Sprint("+", l.Offset)
	}
	if l.Return {
		place += "%return"
	}
	if l.Path != "" {
		place += " in " + l.Path
	}
	if l.Args != "" {
		place += " with"
	}
	for argument := range strings.FieldsSeq(l.Args) {
		name, _, _ := strings.Cut(argument, "=")
		place += " " + name
	}
	return safe.Text(fmt.Sprintf("  %-20s (on %s)", l.String(), place))
}

func (o *options) sayf(cmd *cobra.Command, format string, args ...any) {
	if !o.quiet {
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), format, args...) // The change has been made either way.
	}
}

func (o *options) removeAll(cmd *cobra.Command, trace *tracefs.FS) (err error) {
	for _, pattern := range o.remove {
		probes, listErr := matching(trace, pattern)
		switch {
		case listErr != nil:
			return listErr
		case len(probes) == 0 && len(o.add) == 0:
			err = errors.Join(err, fmt.Errorf("no probe matches %q", pattern))
		}
		for _, l := range probes {
			if o.dryRun {
				o.sayf(cmd, "Would remove event: %v\n", l.Tracepoint)
			} else if removeErr := trace.Remove(l); removeErr != nil {
				err = errors.Join(err, removeErr)
			} else {
				o.sayf(cmd, "Removed event: %v\n", l.Tracepoint)
			}
		}
	}
	return err
}

// addAll adds all the probes, or none.
func (o *options) addAll(cmd *cobra.Command, trace *tracefs.FS, probes []tracefs.Lasting) error {
	for i := 0; i < len(probes) && !o.dryRun; i++ {
		if err := o.addOne(trace, &probes[i]); err != nil {
			for _, added := range probes[:i] {
				err = errors.Join(err, trace.Remove(added))
			}
			return err
		}
	}
	for _, l := range probes {
		if o.dryRun {
			o.sayf(cmd, "Would add event:\n%s\n", describe(l))
		} else {
			o.sayf(cmd, "Added new event:\n%s\n", describe(l))
		}
	}
	if len(probes) > 0 && !o.dryRun { // Scripts cut off the five lines that perf ends with.
		last := probes[len(probes)-1].Tracepoint
		o.sayf(cmd, "\nYou can now use it as an event, such as:\n\n\tsideband record -e %v -a -- sleep 1\n\n", last)
	}
	return nil
}

func (o *options) addOne(trace *tracefs.FS, l *tracefs.Lasting) error {
	name := l.Name
	for number := 1; ; number++ {
		switch err := trace.Add(*l); {
		case !errors.Is(err, fs.ErrExist):
			return err
		case !o.force || number > 1000:
			return fmt.Errorf("the event %v exists already. Remove it with --del, or give -f to add another", l.Tracepoint)
		}
		l.Name = fmt.Sprint(name, "_", number)
	}
}
