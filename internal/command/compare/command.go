// Package compare is the compare command.
package compare

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/change"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/output"
	"github.com/sideband-perf/sideband/internal/count/trial"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/view/changes"
)

type options struct {
	events    []string
	rounds    int
	warmUp    uint
	timeLimit time.Duration
	limit     cli.Limit

	profile        bool
	page           string
	json, markdown bool
}

// New returns the command.
func New() *cobra.Command {
	o := new(options)
	cmd := &cobra.Command{
		Use:   "compare [flags] 'OLD COMMAND' 'NEW COMMAND'",
		Short: "Tell whether a command got slower",
		Long: `Compare runs two commands in turn, in random order. For elapsed time, CPU time, peak
memory and each event, it prints the change with a confidence interval and a verdict:
better, worse, or cannot tell.

Without -r it runs until it can tell for the first event, which is CPU time unless -e
names one. The exit status is 1 if --fail-above is exceeded, and 2 after an error.`,
		Example: `  sideband compare './old input' './new input'
  sideband compare --fail-above 1% --markdown ./old ./new
  sideband compare --profile -r 30 ./old ./new`,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return cli.Trouble(cmd, o.run(cmd, args)) },
	}
	cli.FlagsAnywhere(cmd)
	f := cmd.Flags()
	f.StringArrayVarP(&o.events, "event", "e", nil, "count these `events` too; the first decides in place of CPU time")
	f.IntVarP(&o.rounds, "repeat", "r", 0, "run each command `n` times (default: until it can tell)")
	f.UintVar(&o.warmUp, "warmup", 1, "first run each command `n` times, unmeasured")
	f.DurationVar(&o.timeLimit, "time-limit", time.Minute, "without -r, measure for at most this `duration`")
	f.Var(&o.limit, "fail-above", "exit with 1 if the first event is, with confidence, worse by more than this `percentage`")
	f.BoolVar(&o.profile, "profile", false, "then sample both, and name the functions that changed")
	f.StringVar(&o.page, "flame", "", "as --profile, and write a flame graph of the change to this `file`")
	f.BoolVar(&o.json, "json", false, "print JSON")
	f.BoolVar(&o.markdown, "markdown", false, "print Markdown")
	return cmd
}

func (o *options) check(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case len(args) != 2:
		return fmt.Errorf("compare takes two commands, each in quotes, and got %d", len(args))
	case strings.TrimSpace(args[0]) == "" || strings.TrimSpace(args[1]) == "":
		return errors.New("a command is empty")
	case output.IsRecording(args[0]) || output.IsRecording(args[1]):
		return errors.New("compare runs commands. To compare recordings, use sideband diff")
	case given("repeat") && o.rounds < 1:
		return errors.New("-r takes 1 or more. Leave it out to run until there is a verdict")
	case given("repeat") && given("time-limit"):
		return errors.New("-r and --time-limit exclude each other")
	case o.timeLimit <= 0:
		return errors.New("--time-limit takes a duration above 0, such as 30s")
	case o.json && o.markdown:
		return errors.New("--json and --markdown exclude each other")
	case given("flame") && (o.page == "" || o.page == output.Stdout):
		return errors.New("--flame needs the name of a file")
	}
	return nil
}

// A comparison is one use of the command.
type comparison struct {
	*options
	cmd        *cobra.Command
	trial      *trial.Trial
	interrupts chan os.Signal
	interrupt  os.Signal // that came while sampling
	told       sync.Map  // the notices so far
	hasRuntime bool      // a run was of Java or Python, whose functions are named only where stacks are unwound
}

// notice prints a text once, however many runs give it with figures of their own.
func (c *comparison) notice(text string) {
	words := strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
	if _, told := c.told.LoadOrStore(words, true); !told {
		cli.Noticef(c.cmd, "%s", text)
	}
}

func (o *options) run(cmd *cobra.Command, args []string) (err error) {
	if err := o.check(cmd, args); err != nil {
		return cli.Usagef("%w", err)
	}
	if o.page != "" {
		o.profile = true
		if err := output.Check(o.page); err != nil {
			return err
		}
	}
	c := &comparison{options: o, cmd: cmd, interrupts: workload.Interrupts()}
	defer signal.Stop(c.interrupts)
	if c.trial, err = trial.Open([2]string(args), o.events, c.interrupts, c.notice); err != nil {
		return err
	}
	defer c.trial.Close()
	report, err := c.measure()
	if errors.Is(err, change.ErrInterrupted) {
		return cli.Status(workload.Raise(c.trial.Interrupt()))
	} else if err != nil {
		return err
	}
	report.Commands = [2]string(args)
	var profileErr error
	if report.Ending == change.Interrupted {
		c.interrupt = c.trial.Interrupt()
	} else if o.profile {
		report.Profile, profileErr = c.sample(report)
	}
	return c.finish(report, errors.Join(c.print(report), profileErr))
}

// finish chooses the exit status.
func (c *comparison) finish(report *change.Report, err error) error {
	switch deciding := report.Rows[report.Deciding]; {
	case c.interrupt != nil:
		return cli.Status(workload.Raise(c.interrupt))
	case report.Exceeded():
		_ = cli.Trouble(c.cmd, err) // The error is told, and the verdict stands.
		return cli.Exceeded
	case err == nil && report.Limit != nil && !deciding.Bounded():
		return fmt.Errorf("--fail-above needs an interval for %s. Allow %d runs or more", deciding.Name, report.Fewest)
	}
	return err
}

func (c *comparison) measure() (*change.Report, error) {
	plan := change.Plan{Schedule: c.schedule(c.rounds), Deciding: trial.CPUTime, Limit: c.limit.Fraction}
	if len(c.events) > 0 {
		plan.Deciding = trial.FirstEvent
	}
	if err := c.warm(); err != nil {
		return nil, err
	}
	label := "Measuring"
	if c.rounds == 0 {
		label = fmt.Sprintf("Measuring until there is a verdict, for at most %v", c.timeLimit)
	}
	runs, stop := c.showProgress(label, plan.Schedule)
	defer stop()
	return plan.Compare(func(side int) ([]change.Figure, error) {
		defer runs.Add(1)
		return c.trial.Measure(side)
	})
}

func (c *comparison) warm() error {
	runs, stop := c.showProgress("Warming up", change.Schedule{Rounds: int(c.warmUp)})
	defer stop()
	for i := range 2 * c.warmUp {
		if _, err := c.trial.Measure(int(i % 2)); err != nil {
			return err
		}
		runs.Add(1)
	}
	return nil
}

func (c *comparison) schedule(rounds int) change.Schedule {
	s := change.Schedule{Rounds: rounds, Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Now: time.Now}
	if c.rounds == 0 {
		s.TimeLimit = c.timeLimit
	}
	return s
}

// showProgress shows the share of the runs that the caller has counted or, if their number is open, of the time.
// It shows no figures, since an interrupt at a moment that looks good would spoil the intervals.
func (c *comparison) showProgress(label string, s change.Schedule) (runs *atomic.Int64, stop func()) {
	runs = new(atomic.Int64)
	start := time.Now()
	return runs, cli.ShowProgress(c.cmd, label, func() (done, total int64) {
		if s.Rounds > 0 {
			return runs.Load(), 2 * int64(s.Rounds)
		}
		return time.Since(start).Milliseconds(), s.TimeLimit.Milliseconds()
	}).Stop
}

func (c *comparison) print(report *change.Report) error {
	write := changes.Text
	if c.json {
		write = changes.JSON
	} else if c.markdown {
		write = changes.Markdown
	}
	return write(c.cmd.OutOrStdout(), report)
}
