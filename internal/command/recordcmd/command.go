// Package recordcmd is the record command. It lends its flags, and its handling of signals, to
// the other commands that record.
package recordcmd

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/command/cachecmd"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/internal/view/summary"
	"github.com/sideband-perf/sideband/perfdata"
)

const defaultOutput = "perf.data"

// New returns the command.
func New() *cobra.Command { return newCommand(runRecord) }

func newCommand(run func(*cobra.Command, *capture.Plan) error) *cobra.Command {
	f := new(Flags)
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [args]]",
		Short: "Sample a command, a process or the system into perf.data",
		Long: `Record samples a command and its children, running processes, CPUs or cgroups, and
writes a perf.data file for sideband report or perf.

It ends when the command or the processes do, or at Ctrl-C. With -p, -t, -u, -a or -C, a
command only sets how long to record. The previous file is kept as perf.data.old.`,
		Example: `  sideband record -g -- ./app
  sideband record -F 999 -p 1234 -- sleep 10
  sideband record -e sched:sched_switch -a -z -o sched.data
  sideband record -a -g --overwrite -m 16M    # then: kill -USR2 PID
  sideband record -o - -- ./app | sideband report -i -`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := f.Job(cmd, args)
			if err != nil {
				return err
			}
			return f.record(cmd, job, run)
		},
	}
	f.Register(cmd, func(*pflag.Flag) bool { return true })
	return cmd
}

// Preset makes cmd a record whose job adjust completes, and which lacks some of record's flags.
func Preset(cmd *cobra.Command, without []string, adjust func(*capture.Job) error) *cobra.Command {
	f := new(Flags)
	cmd.DisableFlagsInUseLine = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := f.Job(cmd, args)
		if err == nil {
			err = adjust(&job)
		}
		if err != nil {
			return err
		}
		return f.record(cmd, job, runRecord)
	}
	f.Register(cmd, func(flag *pflag.Flag) bool { return !slices.Contains(without, flag.Name) })
	return cmd
}

func (f *Flags) record(cmd *cobra.Command, job capture.Job, run func(*cobra.Command, *capture.Plan) error) error {
	f.showProgress(cmd, &job)
	calmOnceStarted(&job)
	f.fillCache(cmd, &job)
	var notice string
	job.Output.Path, notice = OutputPath(job.Output.Path)
	plan, err := job.Check()
	if err != nil || f.dryRun {
		return err
	}
	if notice != "" {
		f.notice(cmd, notice)
	}
	return run(cmd, plan)
}

// OutputPath returns where a recording goes, given the value of -o, and a notice if that may surprise.
func OutputPath(given string) (path, notice string) {
	if given != "" {
		return given, ""
	}
	if info, err := os.Stdout.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return capture.Stdout, "standard output is a pipe, so the recording goes there. For a file, add -o perf.data"
	}
	return defaultOutput, ""
}

// showProgress prints what record says while it runs, and when it ends.
func (f *Flags) showProgress(cmd *cobra.Command, job *capture.Job) {
	if f.quiet {
		return
	}
	say := func(line string) { _, _ = fmt.Fprintln(cmd.ErrOrStderr(), line) }
	job.Progress = capture.Progress{
		FileFinished:   func(path string) { say(summary.Dump(path)) },
		SymbolsMissing: job.Notice,
		SizeReached: func() {
			cli.Noticef(cmd, "the recording has reached --max-size %s, and ends here.", f.series.maxSize)
		},
		Written: func(s outcome.Summary) {
			for _, text := range summary.Notices(s) {
				cli.Noticef(cmd, "%s", text)
			}
			if cli.AsPerf() {
				say(summary.PerfLines(s))
			} else {
				say(summary.Line(s))
			}
		},
		Listed: func(events []perfdata.Event, flag string) {
			style := header.ListStyle{Groups: flag == "-g", Attrs: flag == "-v", Rates: flag == "-F"}
			say(strings.TrimSpace(header.List(events, style)))
		},
	}
	if f.verbose == 0 {
		return
	}
	job.Progress.Started = func(events []perfdata.Event, ringBytes int) {
		descriptors := 0
		for _, e := range events {
			descriptors += len(e.IDs)
		}
		list := header.List(events, header.ListStyle{Attrs: f.verbose > 1, Rates: true})
		cli.Noticef(cmd, "opened %d descriptors, and %d KiB of rings for samples:\n%s",
			descriptors, ringBytes>>10, strings.TrimSpace(list))
		if f.verbose > 2 {
			say("perf record has started") // Scripts wait for these words of perf's -vvv.
		}
	}
}

// fillCache has the recording's binaries copied, as perf does, if --buildid-dir names a cache for them.
func (f *Flags) fillCache(cmd *cobra.Command, job *capture.Job) {
	if cli.BuildIDDir(cmd) == "" || f.on("no-buildid-cache") || job.NoBuildIDs {
		return
	}
	written := job.Progress.Written
	job.Progress.Written = func(s outcome.Summary) {
		if written != nil {
			written(s)
		}
		paths := s.Files.Stamped
		if !s.Files.LastStamped {
			paths = append(slices.Clone(paths), s.Files.Path)
		}
		for _, path := range paths {
			if info, err := os.Stat(path); path == capture.Stdout || err != nil || !info.Mode().IsRegular() {
				continue
			}
			if err := cachecmd.Fill(cmd, path, f.on("buildid-all")); err != nil {
				cli.Noticef(cmd, "cannot fill --buildid-dir: %v", err)
			}
		}
	}
}
