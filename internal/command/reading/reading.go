// Package reading holds the flags that all commands share that read a recording, and
// turns them into a [load.Request].
package reading

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
)

// Flags say which recording to read, which of its samples, and where names come from.
type Flags struct {
	Input  input.Flags
	Quiet  bool   // give no notices
	Weight string // see RegisterWeight

	KindsApart bool // see RegisterKinds

	objects  object.Options
	demangle bool
	inline   bool
	runtime  bool
	maxStack uint
	filter   filterFlags
}

// Register adds all the flags to cmd.
func (f *Flags) Register(cmd *cobra.Command) {
	f.Input.Register(cmd)
	f.registerNames(cmd)
	f.filter.register(cmd)
}

// RegisterKinds adds the flag that splits a view by kind of core.
func (f *Flags) RegisterKinds(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.KindsApart, "no-merge", false, "on a hybrid CPU, show each kind of core's event by itself")
}

// RegisterAs is Register for a command that spells some flags in its own way. edit may
// change a flag, and leaves it out by returning false.
func (f *Flags) RegisterAs(cmd *cobra.Command, edit func(*pflag.Flag) bool) {
	var all cobra.Command
	f.Register(&all)
	all.Flags().VisitAll(func(flag *pflag.Flag) {
		if edit(flag) {
			cmd.Flags().AddFlag(flag)
		}
	})
}

func (f *Flags) registerNames(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.UintVar(&f.maxStack, "max-stack", 0, "keep only the innermost `n` frames of each stack")
	flags.BoolVar(&f.demangle, "demangle", true, "demangle C++ and Rust names")
	flags.BoolVar(&f.inline, "inline", true, "show inlined functions as frames of their own")
	flags.BoolVar(&f.runtime, "runtime-frames", false, "also show the native frames that those of Python or Java stand for")
	flags.StringVar(&f.objects.SymFS, "symfs", "", "look for binaries under this `folder`")
	flags.StringVar(&f.objects.Kallsyms, "kallsyms", "", "a copy of the recorded kernel's /proc/kallsyms (`file`)")
	flags.StringVarP(&f.objects.VMLinux, "vmlinux", "k", "", "the recorded kernel's image (`file`)")
}

// Configure loads perfconfig, prints its warnings and applies the keys that concern
// names. It returns the configuration, for the command's own keys.
func (f *Flags) Configure(cmd *cobra.Command) *perfconfig.Config {
	config := perfconfig.Load()
	for _, warning := range config.Warnings {
		f.Notice(cmd)(warning.Error())
	}
	if dir, ok := config.Lookup("buildid.dir"); ok {
		f.objects.Cache = dir.Value
	}
	if dir := cli.BuildIDDir(cmd); dir != "" {
		f.objects.Cache = dir
	}
	return config
}

// Notice returns a function that prints a notice.
func (f *Flags) Notice(cmd *cobra.Command) func(string) {
	return func(text string) {
		if !f.Quiet {
			cli.Noticef(cmd, "%s", text)
		}
	}
}

// Sources returns where to read source files, for a view that does without those that are missing.
func (f *Flags) Sources(cmd *cobra.Command) *annotate.Sources {
	return &annotate.Sources{SymFS: f.objects.SymFS, QuietMissing: true, Warn: f.Notice(cmd)}
}

// Naming returns a request that says how to name samples, and keeps all of them.
func (f *Flags) Naming(cmd *cobra.Command) load.Request {
	request := load.Request{Objects: f.objects, Depth: int(f.maxStack), Inline: f.inline, Unfolded: f.runtime, Notice: f.Notice(cmd)}
	request.Objects.Mangled = !f.demangle
	request.Objects.Trusting = f.Input.Force
	request.Objects.Download = downloader(cmd)
	return request
}

// Request returns what the flags ask of a recording that has been opened.
func (f *Flags) Request(cmd *cobra.Command, r *perfdata.Reader) (request load.Request, err error) {
	if f.maxStack == 0 && cmd.Flags().Changed("max-stack") {
		return request, cli.Usagef("--max-stack 0 would keep no frames. Give 1 for the sampled address alone, or leave the flag out for all")
	}
	request = f.Naming(cmd)
	request.Weight = strings.ToLower(strings.TrimSpace(f.Weight))
	request.KindsApart = f.KindsApart
	request.Name = f.Input.Name(cmd)
	request.Reading = func() func() { return cli.ShowProgress(cmd, "Reading "+f.Input.Name(cmd), r.Progress).Stop }
	if request.Filter, err = f.filter.parse(); err != nil {
		return request, err
	}
	if request.Switch, err = f.filter.switching(r.Events()); err != nil {
		return request, err
	}
	request.Filter.Times, err = f.timeRanges(cmd, r)
	return request, err
}

// Load reads r to its end, and warns of all that the profile lacks. The caller closes it.
func (f *Flags) Load(cmd *cobra.Command, r *perfdata.Reader, needs load.Needs) (*load.Profile, error) {
	request, err := f.Request(cmd, r)
	if err != nil {
		return nil, err
	}
	return request.Load(r, needs)
}

// Recording is a profile with the file that it came from.
type Recording struct {
	*load.Profile
	Reader *perfdata.Reader
}

// Open loads the recording at path, or if that is empty, the one that the flags name.
// The caller closes it.
func (f Flags) Open(cmd *cobra.Command, path string, needs load.Needs) (*Recording, error) {
	if path != "" {
		f.Input.Path = path
	}
	r, err := f.Input.Open(cmd)
	if err != nil {
		return nil, err
	}
	p, err := f.Load(cmd, r, needs)
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return &Recording{p, r}, nil
}

// Close closes the recording and the files that names came from.
func (r *Recording) Close() error { return errors.Join(r.Profile.Close(), r.Reader.Close()) }

// QuietAboutJITs leaves out the warning of a JIT that described no code, of which the user has been told.
func (f *Flags) QuietAboutJITs() { f.objects.JITExplained = true }
