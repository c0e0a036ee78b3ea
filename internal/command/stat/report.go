package stat

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/count/stored"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/perfdata"
)

// A replayer prints the rounds of a recording.
type replayer struct {
	flags flags
	input input.Flags
	out   *output

	rules    counting.Rules
	previous counting.Snapshot // the counts at the end of the last interval
}

func newReport() *cobra.Command {
	var r replayer
	cmd := &cobra.Command{
		Use:   "report [flags]",
		Short: "Print the counts that stat record saved",
		Long: `Print the counts of a recording on standard error, as stat did. One that was made
with -a or -C can be split in another way.`,
		Example: `  sideband stat report
  sideband stat report -i counts.data --per-socket -x,`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd) },
	}
	r.input.Register(cmd)
	all := new(cobra.Command)
	r.flags.define(all)
	for name := range strings.FieldsSeq(
		"no-aggr per-core per-die per-socket per-node no-merge field-separator json-output big-num log-fd") {
		cmd.Flags().AddFlag(all.Flags().Lookup(name))
	}
	return cmd
}

func (r *replayer) run(cmd *cobra.Command) (err error) {
	if err := r.flags.check(cmd); err != nil {
		return err
	}
	file, err := r.input.Open(cmd)
	if err != nil {
		return err
	}
	r.out = newOutput(cmd, &r.flags)
	defer func() { err = errors.Join(err, r.out.close(), file.Close()) }()
	defer input.Warn(cmd, file)
	counts := stored.NewReader(file)
	for round, err := range counts.Rounds() {
		if err == nil && r.out.printer == nil {
			err = r.begin(cmd, counts)
		}
		if err == nil {
			err = r.print(round, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// begin sets the output up, once the recording has said how it was made.
func (r *replayer) begin(cmd *cobra.Command, counts *stored.Reader) (err error) {
	if r.flags.split() == result.Whole {
		r.flags.splits[counts.Settings.Split] = true
	}
	if r.rules, err = counts.Rules(r.flags.split()); err != nil {
		return err
	}
	r.rules.NoMerge = r.flags.job.NoMerge
	if r.out.format, err = r.flags.format(cmd, perfconfig.Load()); err != nil {
		return err
	}
	r.out.format.Cgroups = len(r.rules.CgroupNames) > 0
	return r.out.open()
}

func (r *replayer) print(round stored.Round, file *perfdata.Reader) error {
	if !round.Final {
		rows := r.rules.Rows(round.Since(r.previous))
		r.previous = round.Snapshot
		return r.out.printer.Interval(round.At, rows)
	}
	subject := "pipe" // as in perf
	if !file.Info().Pipe {
		subject = strings.Join(file.Header().CommandLine, " ")
	}
	return r.out.printer.Total(result.Total{
		Subject: "'" + subject + "'",
		Rows:    r.rules.Rows(round.Snapshot),
		Elapsed: []time.Duration{round.At},
	})
}
