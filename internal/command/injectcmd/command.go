// Package injectcmd is the inject command.
package injectcmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/inject"
	"github.com/sideband-perf/sideband/internal/command/cachecmd"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

type options struct {
	input   input.Flags
	output  string
	objects object.Options

	hit, all                     bool
	hitInMappings, allInMappings bool
	jit                          bool
}

// New returns the command.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "inject [flags]",
		Short: "Add build ids and names to a recording, so that it reads anywhere",
		Long: `Inject copies a recording, usually one of perf's, and adds what sideband's own carry: build
ids, and the symbols that its samples hit in files, the kernel and JITs. Run it on the machine
that was recorded. It reads standard input and writes standard output, unless files are named.`,
		Example: `  sideband inject -b -i perf.data -o named.data
  sideband inject -j -i perf.data -o jit.data
  perf record -o - -- ./app | sideband inject -b -o perf.data`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.input.Register(cmd)
	f := cmd.Flags()
	f.Lookup("input").Usage = "read this `file` (default: standard input)"
	f.StringVarP(&o.output, "output", "o", capture.Stdout, "write this `file`, or - for standard output")
	f.BoolVarP(&o.hit, "build-ids", "b", false, "add the build ids and symbols of what the samples hit")
	f.BoolVar(&o.all, "buildid-all", false, "as -b, with the build ids of all mapped files")
	f.BoolVarP(&o.hitInMappings, "mmap2-buildids", "B", false, "as -b, with the ids in the mappings too")
	f.BoolVar(&o.allInMappings, "mmap2-buildid-all", false, "as --buildid-all, with the ids in the mappings too")
	f.BoolVarP(&o.jit, "jit", "j", false, "as -b, and write the functions of jitdumps as files that perf reads")
	f.StringVarP(&o.objects.VMLinux, "vmlinux", "k", "", "the recorded kernel's image (`file`)")
	f.StringVar(&o.objects.Kallsyms, "kallsyms", "", "a copy of the recorded kernel's /proc/kallsyms (`file`)")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if o.replacesInput() {
		return cli.Usagef("%s would be kept as %s, which is the input. Name another output", o.output, o.input.Path)
	}
	to, err := capture.CreateDestination(o.output)
	if err != nil {
		return err
	}
	defer to.Close()
	defer litter.OnExit(to.Close)()
	dir, remove, err := litter.TempDir("sideband-inject") // It also has signals reach litter.
	if err != nil {
		return fmt.Errorf("%w. Name another folder in TMPDIR", err)
	}
	defer remove()
	if err := o.keepStream(cmd, dir); err != nil {
		return err
	}
	survey, err := cachecmd.Survey(cmd, o.input, o.objects)
	if err != nil && filepath.Dir(o.input.Path) == dir { // The user knows nothing of the copy.
		return errors.New(strings.ReplaceAll(err.Error(), dir+"/", ""))
	}
	if err != nil {
		return err
	}
	defer survey.Close()
	output := inject.Output{InMappings: o.hitInMappings || o.allInMappings}
	if o.hit || o.all || o.jit || output.InMappings {
		survey.AddNames(o.all || o.allInMappings)
	}
	if o.jit {
		survey.AddJittedFiles()
	}
	again, err := o.input.Open(cmd)
	if err != nil {
		return err
	}
	defer again.Close()
	file, pipe := to.File()
	output.Pipe = pipe
	if err := survey.Copy(file, again, output); err != nil {
		return err
	}
	return to.Keep()
}

// replacesInput reports whether the earlier output, in being kept as .old, would take the input's place.
func (o *options) replacesInput() bool {
	in, inErr := os.Stat(o.input.Path)
	old, oldErr := os.Lstat(o.output + ".old")
	out, outErr := os.Stat(o.output)
	return errors.Join(inErr, oldErr, outErr) == nil && out.Mode().IsRegular() && os.SameFile(in, old)
}

// keepStream copies an input that can be read only once into dir, since inject reads it twice.
func (o *options) keepStream(cmd *cobra.Command, dir string) error {
	stream := cmd.InOrStdin()
	if o.input.Path != "" && o.input.Path != input.Stdin {
		if info, err := os.Stat(o.input.Path); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
			return nil //nolint:nilerr // opening the input says what is wrong
		}
		file, err := os.Open(o.input.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		stream = file
	} else if input.IsTerminal(stream) {
		return cli.Usagef("inject reads standard input, which is a terminal. Name a recording with -i")
	}
	o.input.Path = filepath.Join(dir, "standard input")
	file, err := os.Create(o.input.Path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, stream)
	return errors.Join(err, file.Close())
}
