// Package annotate is the annotate command.
package annotate

import (
	"debug/elf"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/filter"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/display"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
	"github.com/sideband-perf/sideband/internal/view/listing"
)

type options struct {
	reading reading.Flags
	display display.Display
	sources annotate.Sources
	view    listing.Options

	symbol, percentType string
	partial             loose.Names // the symbol, if it is no function's whole name
	dsoLists            []string
	percentLimit        float64
	// functions has the filters that choose among the functions, and leave the totals alone.
	functions filter.Filter

	samples, period, source  bool
	group, list, skipMissing bool
	bytecode                 bool
	objdump                  disasm.Objdump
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
			if err := errors.Join(o.check(args), o.display.Choose(cmd, "list", "print-line", "bytecode", "stdio2"), o.configure(cmd)); err != nil {
				return o.display.Close(err)
			}
			return o.display.Close(o.run(cmd))
		},
	}
	o.reading.RegisterKinds(cmd)
	o.reading.RegisterAs(cmd, func(flag *pflag.Flag) bool {
		if flag.Name == "symfs" {
			flag.Usage = "look for binaries and source under this `folder`"
		}
		return !slices.Contains([]string{"dsos", "inline", "max-stack"}, flag.Name)
	})
	f := cmd.Flags()
	o.display.Register(cmd)
	f.StringVarP(&o.symbol, "symbol", "s", "", "annotate the function of this `name`")
	f.StringArrayVarP(&o.dsoLists, "dsos", "d", nil, "keep only these binaries and libraries (a `list`, or file://PATH with one on each line)")
	f.Float64Var(&o.percentLimit, "percent-limit", 0, "leave out functions under this `percent` of the recording")
	f.BoolVar(&o.list, "list", false, "only list the functions with samples, and the recording's other BPF functions")
	f.BoolVarP(&o.samples, "show-nr-samples", "n", false, "show sample counts in place of shares")
	f.BoolVar(&o.period, "show-total-period", false, "show event counts in place of shares")
	f.StringVar(&o.percentType, "percent-type", "local-period", "the `kind` of share: local-period, local-hits, global-period or global-hits")
	f.BoolVar(&o.group, "group", false, "show all events side by side")
	f.BoolVar(&o.source, "source", true, "show source lines; --no-source leaves them out")
	f.BoolVar(&o.bytecode, "bytecode", false, "show a BPF function's bytecode under its source lines")
	f.BoolVar(&o.view.Compact, "stdio2", false, "print text in the browser's layout, with arrows for jumps")
	f.StringVarP(&o.objdump.Style, "disassembler-style", "M", "", "the `syntax` of x86 code: att or intel, or with --objdump any that it has")
	f.StringVar(&o.objdump.Path, "objdump", "", "have this `program`, a GNU objdump, spell the instructions")
	f.BoolVar(&o.view.Raw, "asm-raw", false, "show each instruction's bytes")
	f.BoolVarP(&o.view.HotLines, "print-line", "l", false, "begin with the hottest source lines, and mark their instructions")
	f.BoolVarP(&o.view.FullPaths, "full-paths", "P", false, "show the whole path of each file")
	f.BoolVar(&o.skipMissing, "skip-missing", false, "say nothing of functions whose code is missing")
	f.BoolVarP(&o.reading.Quiet, "quiet", "q", false, "print no warnings")
	f.StringVar(&o.sources.Prefix, "prefix", "", "put this `folder` before the path of each source file")
	f.IntVar(&o.sources.Strip, "prefix-strip", 0, "with --prefix: first drop `n` folders from the path")
	cli.FlagsAnywhere(cmd)
	return cmd
}

func (o *options) check(args []string) (err error) {
	scope, measure, _ := strings.Cut(strings.ToLower(strings.TrimSpace(o.percentType)), "-")
	o.view.Global, o.view.Hits = scope == "global", measure == "hits"
	o.objdump.Style = strings.ToLower(strings.TrimSpace(o.objdump.Style))
	switch {
	case !o.hasStyle():
		return cli.Usagef("-M takes att or intel. For another style, add --objdump objdump")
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
	o.functions.Objects, err = filter.ParseNames(strings.Join(o.dsoLists, ","))
	return err
}

func (o *options) hasStyle() bool {
	return o.objdump.Path != "" || slices.Contains([]string{"", "att", "intel"}, o.objdump.Style)
}

// respell applies --objdump and -M.
func (o *options) respell(machine elf.Machine, instructions []disasm.Instruction) error {
	if o.objdump.Path != "" {
		return o.objdump.Respell(machine, instructions)
	}
	if o.objdump.Style == "intel" {
		disasm.Intel(machine, instructions)
	}
	return nil
}

// configure applies perfconfig to whatever no flag has set.
func (o *options) configure(cmd *cobra.Command) error {
	config, changed := o.reading.Configure(cmd), cmd.Flags().Changed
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
	if !setting("annotate.demangle", true, changed("demangle")) {
		errs = append(errs, cmd.Flags().Set("demangle", "false"))
	}
	if style, ok := config.Lookup("annotate.disassembler_style"); ok && !changed("disassembler-style") {
		o.objdump.Style = strings.ToLower(style.Value)
		if !o.hasStyle() {
			o.noticef(cmd, "%s:%d asks for the %s style, which takes --objdump. Using AT&T's", style.File, style.Line, style.Value)
		}
	}
	o.sources.Warn, o.sources.SymFS = o.reading.Notice(cmd), o.reading.Sources(cmd).SymFS
	return errors.Join(errs...)
}

func (o *options) noticef(cmd *cobra.Command, format string, args ...any) {
	if !o.reading.Quiet {
		cli.Noticef(cmd, format, args...)
	}
}
