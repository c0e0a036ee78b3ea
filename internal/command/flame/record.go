package flame

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/command/reading"
)

// A recorder carries out a job, as [recordcmd.Record] does.
type recorder func(*cobra.Command, capture.Job) (capture.Result, error)

func (o *options) registerRecording(cmd *cobra.Command) {
	usages := map[string]string{
		"event":          "record these `events` (default cycles)",
		"freq":           "record this many samples a second, in `hertz` (default 4000)",
		"count":          "record a sample every `n` events",
		"cgroup":         "record only these `cgroups`",
		"mmap-pages":     "the `size` of each CPU's ring, in pages or such as 8M",
		"call-graph":     "record stacks by this `method`: unwind[,size], dwarf[,size] or fp[,depth] (default unwind)",
		"stacks":         "record stacks, which flame always does",
		"uid":            "record the running processes of this `user`",
		"descendants":    "with -p or -u: record the child processes that exist already, too",
		"all-cpus":       "record every CPU",
		"off-cpu-thresh": "with --wall: only sum the waits under this `time`, in milliseconds or such as 100us",
		"runtime-env":    "have Node.js, .NET and Python name their functions, through the command's environment",
		"no-bpf-event":   "do not save BPF programs",
	}
	o.recording.DefaultCallGraph = "unwind"
	o.recording.RuntimeEnv = true
	o.recording.Register(cmd, func(flag *pflag.Flag) (shared bool) {
		flag.Usage, shared = usages[flag.Name]
		return shared
	})
	cmd.Flags().StringVar(&o.save, "save", "", "keep the recording in this `file`")
}

// recordingFlag returns a flag that was given and is of use only when recording, or "".
func (o *options) recordingFlag(f *pflag.FlagSet) string {
	for _, name := range []string{"event", "freq", "count", "cgroup", "mmap-pages", "call-graph", "descendants", "off-cpu-thresh", "runtime-env"} {
		if f.Changed(name) {
			return "--" + name
		}
	}
	if without, _ := f.GetBool("no-bpf-event"); without {
		return "--no-bpf-event"
	}
	if o.save != "" {
		return "--save"
	}
	return ""
}

// settle reports whether to record. If so, the flags that name a target stop being filters.
func (o *options) settle(cmd *cobra.Command, argv []string) (records bool, err error) {
	f := cmd.Flags()
	target := &o.recording.Target
	records = target.AllCPUs || target.User != "" || f.Changed("cgroup") && !f.Changed("input")
	for name, aim := range map[string]func(string){
		"pid": func(list string) { target.PIDs = []string{list} },
		"tid": func(list string) { target.TIDs = []string{list} },
		"cpu": func(list string) { target.CPUs = list },
	} {
		if flag := f.Lookup(name); flag.Changed && !f.Changed("input") {
			records = true
			aim(flag.Value.String())
			err = errors.Join(err, flag.Value.Set(""))
		}
	}
	// A binary that has been replaced has no inlined frames, so all of the new one's would seem to have grown.
	// A picture has no control that folds them, and starts as the page does.
	if (o.diff != "" || isSVG(o.output)) && !f.Changed("inline") {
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
	case !records && o.recordingFlag(f) != "":
		return false, fmt.Errorf("%s is for recording, which needs a command, -p or -a", o.recordingFlag(f))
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
	o.recording.OffCPU = o.wall
	job, err := o.recording.Job(cmd, argv)
	if err == nil && o.wall {
		err = aimAtWall(&job)
	}
	if err != nil {
		return nil, 0, err
	}
	dir, remove, err := litter.TempDir("sideband-flame")
	if err != nil {
		return nil, 0, fmt.Errorf("%w. Name another folder in TMPDIR", err)
	}
	defer remove()
	job.Output.Path = cmp.Or(o.save, filepath.Join(dir, "perf.data"))
	var status cli.Status
	result, err := o.recorder(cmd, job)
	if err != nil && !errors.As(err, &status) && !result.Started && !cmd.Flags().Changed("call-graph") {
		refusal := err
		job.Sampling.StackMethod = "fp"
		result, err = o.recorder(cmd, job)
		if result.Started {
			cli.Noticef(cmd, "recorded stacks by frame pointers, which some code lacks, "+
				"because --call-graph unwind failed: %v", refusal)
		}
	}
	if err != nil && (!errors.As(err, &status) || !result.Started) {
		return nil, 0, err
	}
	if result.JITExplained {
		o.reading.QuietAboutJITs()
	}
	r, err := o.reading.Open(cmd, job.Output.Path, o.needs(true))
	if err == nil {
		r.Name = cmp.Or(o.save, "this run")
	}
	return r, status, err
}
