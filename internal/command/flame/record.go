package flame

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
)

type recorder func(cmd *cobra.Command, flags, argv []string) error

func (o *options) registerRecording(f *pflag.FlagSet) {
	for _, flag := range []struct{ name, short, usage string }{
		{"event", "e", "record these `events` (default cycles)"},
		{"freq", "F", "record this many samples a second, in `hertz` (default 4000)"},
		{"count", "c", "record a sample every `n` events"},
		{"cgroup", "G", "with -a, record only these `cgroups`"},
		{"mmap-pages", "m", "the `size` of each CPU's ring, in pages or such as 8M"},
		{"call-graph", "", "record stacks by this `method`: unwind[,size], dwarf[,size] or fp[,depth] (default unwind)"},
	} {
		f.FuncP(flag.name, flag.short, flag.usage, func(value string) error {
			o.recordFlags = append(o.recordFlags, "--"+flag.name+"="+value)
			return nil
		})
	}
	f.BoolP("stacks", "g", false, "record stacks, which flame always does")
	f.BoolP("all-cpus", "a", false, "record every CPU")
	f.Bool("no-bpf-event", false, "do not save BPF programs")
	f.StringVar(&o.save, "save", "", "keep the recording in this `file`")
}

// settle reports whether to record. If so, the flags that name a target stop being filters.
func (o *options) settle(cmd *cobra.Command, argv []string) (records bool, err error) {
	f := cmd.Flags()
	if all, _ := f.GetBool("all-cpus"); all {
		o.recordFlags, records = append(o.recordFlags, "--all-cpus"), true
	}
	if without, _ := f.GetBool("no-bpf-event"); without {
		o.recordFlags = append(o.recordFlags, "--no-bpf-event")
	}
	for _, name := range []string{"pid", "tid", "cpu"} {
		if flag := f.Lookup(name); flag.Changed && !f.Changed("input") {
			o.recordFlags, records = append(o.recordFlags, "--"+name+"="+flag.Value.String()), true
			err = errors.Join(err, flag.Value.Set(""))
		}
	}
	// A binary that has been replaced has no inlined frames, so all of the new one's would seem to have grown.
	if o.diff != "" && !f.Changed("inline") {
		err = errors.Join(err, f.Set("inline", "false"))
	}
	records = records || len(argv) > 0
	switch {
	case f.Changed("diff") && o.diff == "":
		return false, errors.New("--diff needs the name of a recording")
	case len(argv) == 1 && output.IsRecording(argv[0]):
		return false, fmt.Errorf("%s is a recording, not a command to run. To draw it, put -i before it", argv[0])
	case records && f.Changed("input"):
		return false, errors.New("flame either records or reads the file of -i, not both")
	case !records && (len(o.recordFlags) > 0 || o.save != ""):
		name, _, _ := strings.Cut(append(o.recordFlags, "--save")[0], "=")
		return false, fmt.Errorf("%s is for recording, which needs a command, -p or -a", name)
	case records && o.output == output.Stdout:
		return false, errors.New("-o - is for reading a file: a recorded command may write to standard output too")
	case o.save == output.Stdout, o.save != "" && samePath(o.save, o.output):
		return false, errors.New("--save needs a file of its own")
	}
	return records, err
}

func samePath(a, b string) bool {
	a, _ = filepath.Abs(a)
	b, _ = filepath.Abs(b)
	return a == b
}

// record returns the recording, and how the workload ended.
func (o *options) record(cmd *cobra.Command, argv []string) (*reading.Recording, cli.Status, error) {
	dir, err := os.MkdirTemp("", "sideband-flame")
	if err != nil {
		return nil, 0, fmt.Errorf("%w. Name another folder in TMPDIR", err)
	}
	defer os.RemoveAll(dir)
	path := cmp.Or(o.save, filepath.Join(dir, "perf.data"))
	previous, _ := os.Stat(path)
	started := func() bool {
		info, err := os.Stat(path)
		return err == nil && (previous == nil || !os.SameFile(info, previous))
	}
	try := func(method string) error {
		return o.recorder(cmd, slices.Concat([]string{"--output=" + path, "--call-graph=" + method}, o.recordFlags), argv)
	}
	var status cli.Status
	if err = try("unwind"); err != nil && !errors.As(err, &status) && !started() && !cmd.Flags().Changed("call-graph") {
		refusal := err
		if err = try("fp"); started() {
			cli.Noticef(cmd, "recorded stacks by frame pointers, which some code lacks, because --call-graph unwind failed: %v", refusal)
		}
	}
	if err != nil && (!errors.As(err, &status) || !started()) {
		return nil, 0, err
	}
	r, err := o.reading.Open(cmd, path, needs(true))
	if err == nil {
		r.Name = cmp.Or(o.save, "this run")
	}
	return r, status, err
}
