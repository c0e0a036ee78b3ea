// Package probecmd is the probe command.
package probecmd

import (
	"cmp"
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
	lines           string
	variables       []string

	program, module, vmlinux, sourceDir string

	force, dryRun, quiet, demangle, externs, ranges bool
	verbose                                         int

	source *probe.Source // nil until it is needed
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "probe [flags] [definition]",
		Short: "Define probes that last, as perf probe does",
		Long: `Probe adds, removes and lists probes that stay until they are removed. A definition is

  [[GROUP:]EVENT=]PLACE [[NAME=]ARGUMENT[:TYPE] ...]

A place is FUNCTION[@FILE][+OFFSET|%return|:LINE], FILE:LINE or sdt_PROVIDER:NAME. A function's
lines count from 0, as --line shows them.
To probe for one run, give -e a probe instead: it needs no set-up.`,
		Example: `  sideband probe -x ./app --add 'parse length text:string'
  sideband probe -x ./app --line parse
  sideband probe -x ./app --vars parse:3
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
	f.StringVarP(&o.lines, "line", "L", "", "show which `lines` can be probed: FUNCTION[@FILE] or FILE, then [:FIRST[-LAST|+COUNT]]")
	f.StringArrayVarP(&o.variables, "vars", "V", nil, "show the variables that can be fetched at a `place`")
	f.BoolVar(&o.externs, "externs", false, "with --vars, show global variables too")
	f.BoolVar(&o.ranges, "range", false, "with --vars, show the offsets at which each variable can be fetched")
	f.StringVarP(&o.sourceDir, "source", "s", "", "with --line, look for source files in this `folder`")
	f.StringVarP(&o.vmlinux, "vmlinux", "k", "", "read the kernel's DWARF from this `file`")
	f.CountVarP(&o.verbose, "verbose", "v", "say which file's DWARF was read, and what each probe is to the kernel")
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
	if err := checkAction(cmd, len(args) > 0); err != nil {
		return err
	}
	switch {
	case o.program != "" && o.module != "":
		return cli.Usagef("-x and -m exclude each other")
	case o.program != "" && o.vmlinux != "":
		return cli.Usagef("-x and -k exclude each other")
	case o.quiet && o.verbose > 0:
		return cli.Usagef("-q and -v exclude each other")
	case (o.externs || o.ranges) && o.variables == nil:
		return cli.Usagef("--externs and --range need --vars")
	case o.program != "":
		if o.program, err = probe.FindFile(o.program); err != nil {
			return err
		}
	}
	defer func() {
		if o.source != nil {
			o.explainf(cmd, "Using %s for symbols", o.source.DebugPath)
			_ = o.source.Close() // it was only read
		}
	}()
	switch {
	case cmd.Flags().Changed("funcs"):
		return o.listFunctions(cmd)
	case cmd.Flags().Changed("line"):
		return o.failed(cmd, "show lines", o.showLines(cmd))
	case o.variables != nil:
		return o.failed(cmd, "show vars", o.showVariables(cmd))
	case o.add != nil:
		return o.failed(cmd, "add events", o.change(cmd))
	}
	return o.change(cmd)
}

// change does all that needs tracefs.
func (o *options) change(cmd *cobra.Command) error {
	if o.vmlinux != "" && o.add != nil && !o.dryRun {
		if err := checkVMLinux(o.vmlinux); err != nil {
			return err
		}
	}
	// All definitions are read first, so that a wrong one changes nothing.
	var additions []addition
	for _, text := range o.add {
		a, err := o.define(text)
		if err != nil {
			return fmt.Errorf("cannot add %q: %w", text, err)
		}
		for p := &a.Probe; p != nil; p = p.Next {
			o.explainf(cmd, "Probe point found: %s+%#x %s", cmp.Or(p.Path, p.Symbol), p.Offset, p.Args)
		}
		additions = append(additions, a)
	}
	trace, err := tracefs.Open()
	if err != nil {
		return err
	}
	defer trace.Close()
	if cmd.Flags().Changed("list") {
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
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), describe(l, placeOf(l), fieldsOf(l))); err != nil {
			return err
		}
	}
	return err
}

// describe returns a probe's line, as perf has it.
func describe(l tracefs.Lasting, place string, fields []string) string {
	if l.Path != "" {
		place += " in " + l.Path
	}
	if len(fields) > 0 {
		place += " with " + strings.Join(fields, " ")
	}
	return safe.Text(fmt.Sprintf("  %-20s (on %s)", l.String(), place))
}

func placeOf(l tracefs.Lasting) string {
	place := l.Symbol
	if l.Path != "" && place == "" {
		place = probe.NameAt(l.Path, l.Offset)
	} else if l.Path == "" && l.Offset != 0 {
		place += fmt.Sprint("+", l.Offset)
	}
	if l.Return {
		place += "%return"
	}
	return place
}

func fieldsOf(l tracefs.Lasting) []string { return heads(strings.Fields(l.Args)) }

// heads returns the names of arguments or, for one without a name, its value.
func heads(arguments []string) (names []string) {
	for _, word := range arguments {
		names = append(names, word[:strings.IndexAny(word+"=", "=:")])
	}
	return names
}

// String returns the line for a probe that has been added.
func (a addition) String() string {
	fields := fieldsOf(a.Lasting)
	if cli.AsPerf() && len(a.arguments) > 0 {
		fields = heads(a.arguments)
	}
	line := describe(a.Lasting, cmp.Or(a.place, placeOf(a.Lasting)), fields)
	places := 1
	for p := a.Next; p != nil; p = p.Next {
		places++
	}
	if places > 1 && a.place != "" {
		line += fmt.Sprintf(" at %d places", places)
	}
	return line
}

func (o *options) explainf(cmd *cobra.Command, format string, args ...any) {
	if o.verbose > 0 {
		cmd.PrintErrln(safe.Text(fmt.Sprintf(format, args...)))
	}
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
func (o *options) addAll(cmd *cobra.Command, trace *tracefs.FS, probes []addition) error {
	for i := 0; i < len(probes) && !o.dryRun; i++ {
		if err := o.addOne(trace, &probes[i].Lasting); err != nil {
			for _, added := range probes[:i] {
				err = errors.Join(err, trace.Remove(added.Lasting))
			}
			return err
		}
	}
	pretends := o.dryRun && !cli.AsPerf() // Perf's dry run reads like a real one.
	for _, a := range probes {
		if pretends {
			o.sayf(cmd, "Would add event:\n%v\n", a)
		} else {
			o.sayf(cmd, "Added new event:\n%v\n", a)
		}
	}
	if len(probes) > 0 && !pretends { // Scripts cut off the five lines that perf ends with.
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
			return &existsError{l.System, l.Name}
		}
		l.Name = fmt.Sprint(name, "_", number)
	}
}
