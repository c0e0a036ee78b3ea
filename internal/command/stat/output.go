package stat

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/job"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/control"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/view/counts"
	"github.com/sideband-perf/sideband/perf"
)

// output is where counts and notices go.
type output struct {
	printer *counts.Printer // nil until open
	format  counts.Options
	cmd     *cobra.Command
	flags   *flags
	stderr  io.Writer
	file    *os.File
	saver   *saver // nil unless the readings are recorded
	said    map[string]bool
}

func newOutput(cmd *cobra.Command, f *flags) *output {
	return &output{cmd: cmd, flags: f, stderr: cmd.ErrOrStderr(), said: make(map[string]bool)}
}

// observer connects a job to the output.
func (o *output) observer() job.Observer {
	observer := job.Observer{Notice: o.notice, Status: o.say, Opened: o.open, Interval: o.interval}
	if o.flags.verbose > 0 {
		observer.Stopped = o.explain
	}
	return observer
}

func (o *output) interval(at time.Duration, rows []result.Row) error {
	defer o.caveats(rows)
	return o.printer.Interval(at, rows)
}

// total prints the totals, unless intervals have taken their place.
func (o *output) total(total result.Total) error {
	if o.flags.interval > 0 && !o.flags.summary {
		return nil
	}
	defer o.caveats(total.Rows)
	return o.printer.Total(total)
}

func (o *output) toFile() bool { return o.flags.file != "" && o.flags.file != "-" }

// open is put off until there is something to count, so that a mistake does not empty the file.
func (o *output) open() (err error) {
	w := o.stderr
	switch {
	case o.printer != nil:
		return nil
	case o.toFile():
		mode := os.O_TRUNC
		if o.flags.append {
			mode = os.O_APPEND
		}
		if o.file, err = os.OpenFile(o.flags.file, os.O_WRONLY|os.O_CREATE|mode, 0o666); err != nil {
			return fmt.Errorf("cannot write the counts: %w", err)
		}
		o.printer = counts.NewPrinter(o.file, o.format)
		return o.printer.Started(time.Now())
	case o.flags.logFD > 0:
		if o.file, err = control.OpenInherited(o.flags.logFD, unix.O_WRONLY); err != nil {
			return fmt.Errorf("--log-fd: %w", err)
		}
		w = o.file
	case o.flags.quiet, o.saver != nil && o.saver.writer.Options.Pipe: // Whoever reads the pipe prints the counts.
		w = io.Discard
	}
	o.printer = counts.NewPrinter(w, o.format)
	return nil
}

func (o *output) close() error {
	err := o.saver.finish()
	if o.file != nil {
		err = errors.Join(err, o.file.Close())
	}
	return err
}

// notice says something once, however many runs there are.
func (o *output) notice(text string) {
	if !o.said[text] {
		o.said[text] = true
		o.say(text)
	}
}

// say prints a message. Among lines of CSV or JSON it is a comment, marked as perf marks its own.
func (o *output) say(text string) {
	f := o.flags
	if f.quiet {
		return
	}
	if (f.json || f.separator != "") && !o.toFile() && (f.logFD == 0 || f.logFD == 2) {
		o.cmd.SetErr(commenter{o.stderr})
		defer o.cmd.SetErr(o.stderr)
	}
	cli.Noticef(o.cmd, "%s", text)
}

// A commenter starts each line with "# ". It must be given whole lines.
type commenter struct{ io.Writer }

func (c commenter) Write(text []byte) (int, error) {
	var marked []byte
	for line := range strings.Lines(string(text)) {
		marked = append(marked, "# "+line...)
	}
	if _, err := c.Writer.Write(marked); err != nil {
		return 0, err
	}
	return len(text), nil
}

// explain prints what -v adds: each raw count with its times enabled and running, or why there is none.
func (o *output) explain(snapshot counting.Snapshot) {
	if o.flags.verbose > 1 {
		o.showAttrs(snapshot)
	}
	for _, c := range snapshot.Counts {
		if c.Err != nil {
			o.notice(c.Err.Error())
		} else if len(c.Readings) > 0 {
			total := perf.Total(c.Readings)
			o.say(fmt.Sprintf("%s: %d %d %d (%s)", c.Spec.Name, total.Value, total.Enabled, total.Running, c.Source))
		}
	}
}

// format returns the form of output that the flags ask for or, where they are silent, the configuration.
func (f *flags) format(cmd *cobra.Command, config *perfconfig.Config) (format counts.Options, err error) {
	format = counts.Options{
		Separator: f.separator,
		Split:     f.split(),
		Cgroups:   f.job.Events.HasCgroups(),
		Repeated:  f.repeat > 1,
		Thousands: f.bigNum,
		Table:     f.table,
		Clear:     f.clear,

		MetricOnly: f.metricOnly,
		Topdown:    f.topdown,
	}
	switch {
	case f.json:
		format.Format = counts.JSON
	case f.separator != "":
		format.Format = counts.CSV
	}
	if f.separator == `\t` {
		format.Separator = "\t"
	}
	if !cmd.Flags().Changed("big-num") {
		if format.Thousands, err = config.Bool("stat.big-num", localeGroupsDigits()); err != nil {
			return format, err
		}
	}
	bare := f.noCSVSummary
	if !cmd.Flags().Changed("no-csv-summary") {
		bare, err = config.Bool("stat.no-csv-summary", false)
	}
	format.Summary = f.summary && !bare
	return format, err
}

func localeGroupsDigits() bool {
	locale := cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_NUMERIC"), os.Getenv("LANG"), "C")
	locale, _, _ = strings.Cut(locale, ".")
	return locale != "C" && locale != "POSIX"
}
