package stat

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/command/version"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/job"
	"github.com/sideband-perf/sideband/internal/count/stored"
)

func newRecord() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:   "record [flags] [--] [command [argument...]]",
		Short: "Count events, and save the counts in perf.data",
		Long: `Count as stat does, and save each CPU's or thread's counts for sideband stat report,
sideband script or perf. The previous file is kept as perf.data.old.`,
		Example: `  sideband stat record -- make
  sideband stat record -a -I 1000 -o counts.data -- sleep 60`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			return startStatus(cmd, executeRecord(cmd, &f, args))
		},
	}
	f.define(cmd)
	cmd.Flags().Lookup("output").Usage = "write this `file`, or - for standard output " +
		"(default perf.data, or - if that is a pipe)"
	return cmd
}

func executeRecord(cmd *cobra.Command, f *flags, args []string) error {
	switch {
	case f.repeat != 1:
		return cli.Usagef("a recording holds one run: leave out -r")
	case f.append:
		return cli.Usagef("a recording cannot be added to: leave out --append")
	case f.job.Events.NoDefault:
		return cli.Usagef("--null counts nothing, and so has nothing to record")
	}
	s := new(saver)
	var path string
	path, s.notice = recordcmd.OutputPath(f.file)
	// From here on, -o no longer says where the counts are printed.
	f.file = ""
	cmd.Flags().Lookup("output").Changed = false
	var err error
	if s.destination, err = capture.CreateDestination(path); err != nil {
		return err
	}
	defer s.destination.Close()
	return execute(cmd, f, args, s)
}

// A saver writes a job's readings to a recording.
type saver struct {
	destination *capture.Destination
	writer      stored.Writer
	notice      string // about the destination
}

// join makes the job and its output use the saver.
func (s *saver) join(j *job.Job, out *output) {
	out.saver = s
	s.writer.To, s.writer.Options.Pipe = s.destination.File()
	s.writer.Header = capture.NewHeader(version.String())
	s.writer.Settings = stored.Settings{Split: j.Split, Interval: j.Timing.Interval, NoScale: j.NoScale}
	j.Observer.Read = s.save
	if s.destination.IsStdout() { // The command must not write into the recording.
		j.Command.Stdout = os.Stderr
	}
	if s.notice != "" {
		out.notice(s.notice)
	}
	if j.Events.Metrics.Any() {
		out.notice("the recording keeps the counts, but not the metrics of -M and --topdown.")
	}
}

func (s *saver) save(at time.Duration, total counting.Snapshot) error {
	round := stored.Round{At: at, Final: s.writer.Settings.Interval == 0, Snapshot: total}
	if err := s.writer.Write(round); err != nil {
		return cannotRecord(err)
	}
	return s.destination.Keep()
}

// finish completes the recording, if there is one.
func (s *saver) finish() error {
	if s == nil {
		return nil
	}
	defer s.destination.Close()
	if err := s.writer.Close(); err != nil {
		return cannotRecord(err)
	}
	return nil
}

// cannotRecord does not wrap its cause, or a broken pipe would pass for a reader that has seen enough.
func cannotRecord(err error) error { return fmt.Errorf("cannot write the recording: %v", err) }
