// Package annotate is the annotate command.
package annotate

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/annotate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/perfconfig"
	"github.com/sideband-perf/sideband/internal/view/listing"
	"github.com/sideband-perf/sideband/perf"
)

type options struct {
	input   input.Flags
	display display.Display
	objects object.Options
	sources annotate.Sources
	view    listing.Options

	symbol, percentType, cpuList string
	dsoLists                     []string
	dsos                         reading.Names
	cpus                         perf.CPUs
	percentLimit                 float64

	samples, period, source, demangle bool
	group, list, skipMissing, quiet   bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "annotate [flags] [symbol]",
		Short: "Show the source and the instructions on which samples fell",
		Long: `Annotate prints a function's instructions, each with its share of the samples,
between the lines of source that they came from. Without a symbol it prints every
function that has samples, the hottest first. On a terminal it opens a browser, in
which ? lists the keys.

It reads x86-64 and arm64 code, from the recorded binaries and from the BPF programs
that the recording holds. A BPF function may be named without its bpf_prog_TAG_.`,
		Example: `  sideband annotate --stdio parse_header
  sideband annotate --percent-limit 5 -l
  sideband annotate --list
  sideband annotate -d libc.so.6 --no-source -n malloc`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(o.check(args), o.display.Choose(cmd, "list", "print-line"), o.configure(cmd)); err != nil {
				return o.display.Close(err)
			}
			return o.display.Close(o.run(cmd))
		},
	}
	o.input.Register(cmd)
	f := cmd.Flags()
	o.display.Register(cmd)
	f.StringVarP(&o.symbol, "symbol", "s", "", "annotate the function of this `name`")
	f.StringArrayVarP(&o.dsoLists, "dsos", "d", nil, "keep only these binaries and libraries (a `list`, or file://PATH with one on each line)")
	f.StringVarP(&o.cpuList, "cpu", "C", "", "keep only the samples of these CPUs (`list`)")
	f.Float64Var(&o.percentLimit, "percent-limit", 0, "leave out functions under this `percent` of the recording")
	f.BoolVar(&o.list, "list", false, "only list the functions with samples, and the recording's other BPF functions")
	f.BoolVarP(&o.samples, "show-nr-samples", "n", false, "show sample counts in place of shares")
	f.BoolVar(&o.period, "show-total-period", false, "show event counts in place of shares")
	f.StringVar(&o.percentType, "percent-type", "local-period", "the `kind` of share: local-period, local-hits, global-period or global-hits")
	f.BoolVar(&o.group, "group", false, "show all events side by side")
	f.BoolVar(&o.source, "source", true, "show source lines; --no-source leaves them out")
	f.BoolVar(&o.view.Raw, "asm-raw", false, "show each instruction's bytes")
	f.BoolVarP(&o.view.HotLines, "print-line", "l", false, "begin with the hottest source lines, and mark their instructions")
	f.BoolVarP(&o.view.FullPaths, "full-paths", "P", false, "show the whole path of each file")
	f.BoolVar(&o.demangle, "demangle", true, "demangle C++ and Rust names")
	f.BoolVar(&o.skipMissing, "skip-missing", false, "say nothing of functions whose code is missing")
	f.BoolVarP(&o.quiet, "quiet", "q", false, "print no warnings")
	f.StringVar(&o.objects.SymFS, "symfs", "", "look for binaries and source under this `folder`")
	f.StringVar(&o.objects.Kallsyms, "kallsyms", "", "a copy of the recorded kernel's /proc/kallsyms (`file`)")
	f.StringVarP(&o.objects.VMLinux, "vmlinux", "k", "", "the recorded kernel's image (`file`)")
	f.StringVar(&o.sources.Prefix, "prefix", "", "put this `folder` before the path of each source file")
	f.IntVar(&o.sources.Strip, "prefix-strip", 0, "with --prefix: first drop `n` folders from the path")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func (o *options) check(args []string) (err error) {
	scope, measure, _ := strings.Cut(strings.ToLower(strings.TrimSpace(o.percentType)), "-")
	o.view.Global, o.view.Hits = scope == "global", measure == "hits"
	switch {
	case len(args) > 1, len(args) == 1 && o.symbol != "":
		return cli.Usagef("annotate takes one symbol. Put a name with spaces in quotes")
	case o.samples && o.period:
		return cli.Usagef("--show-total-period cannot be used with --show-nr-samples")
	case !o.view.Global && scope != "local", !o.view.Hits && measure != "period":
		return cli.Usagef("--percent-type takes local-period, local-hits, global-period or global-hits")
	case !(o.percentLimit >= 0 && o.percentLimit <= 100):
		return cli.Usagef("--percent-limit takes a number from 0 to 100")
	case o.sources.Strip < 0, o.sources.Strip > 0 && o.sources.Prefix == "":
		return cli.Usagef("--prefix-strip takes a number of folders, and goes with --prefix")
	case len(args) == 1:
		o.symbol = args[0]
	}
	o.symbol = strings.TrimSpace(o.symbol)
	if o.cpuList != "" {
		if o.cpus, err = perf.ParseCPUs(o.cpuList); err != nil {
			return cli.Usagef("%w", err)
		}
	}
	o.dsos, err = reading.ParseNames(strings.Join(o.dsoLists, ","))
	return err
}

// configure applies perfconfig to whatever no flag has set.
func (o *options) configure(cmd *cobra.Command) error {
	config, changed := perfconfig.Load(), cmd.Flags().Changed
	warn := func(text string) { o.noticef(cmd, "%s", text) }
	for _, warning := range config.Warnings {
		warn(warning.Error())
	}
	var errs []error
	setting := func(key string, value, given bool) bool {
		if !given {
			var err error
			value, err = config.Bool(key, value)
			errs = append(errs, err)
		}
		return value
	}
	figure := changed("show-nr-samples") || changed("show-total-period")
	if setting("annotate.show_total_period", o.period, figure) {
		o.view.Figure = listing.Period
	} else if setting("annotate.show_nr_samples", o.samples, figure) {
		o.view.Figure = listing.Samples
	}
	o.source = !setting("annotate.hide_src_code", !o.source, changed("source"))
	o.objects.Mangled = !setting("annotate.demangle", o.demangle, changed("demangle"))
	if style, ok := config.Lookup("annotate.disassembler_style"); ok && !strings.EqualFold(style.Value, "att") {
		o.noticef(cmd, "%s:%d asks for the %s style, which annotate lacks. Using AT&T's", style.File, style.Line, style.Value)
	}
	if dir, ok := config.Lookup("buildid.dir"); ok {
		o.objects.Cache = dir.Value
	}
	o.objects.Warn, o.sources.Warn, o.sources.SymFS = warn, warn, o.objects.SymFS
	return errors.Join(errs...)
}

func (o *options) noticef(cmd *cobra.Command, format string, args ...any) {
	if !o.quiet {
		cli.Noticef(cmd, format, args...)
	}
}
