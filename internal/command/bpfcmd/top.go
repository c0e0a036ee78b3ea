package bpfcmd

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/bpfstat"
	"github.com/sideband-perf/sideband/internal/view/programs"
	"github.com/sideband-perf/sideband/internal/view/terminal"
)

const shortestInterval = 10 * time.Millisecond

type topFlags struct {
	interval, sort string
	count          int
	json, stdio    bool
}

func newTop() *cobra.Command {
	var flags topFlags
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show BPF programs by the CPU time they take",
		Long: `Show each BPF program's share of one CPU, runs a second, time per run and recursion misses.
Programs that came and went between two refreshes are included, with the state "brief".

On a terminal the table is live: c, r, t and m sort it, and q quits. Otherwise one
table follows another. While this runs, the kernel reads the clock twice in every run of a program.`,
		Example: `  sideband bpf top
  sideband bpf top --interval 5 --count 1 --json`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.run(cmd) },
	}
	f := cmd.Flags()
	f.StringVarP(&flags.interval, "interval", "i", "1", "`time` between refreshes: seconds, or with a unit as in 250ms")
	f.IntVarP(&flags.count, "count", "n", 0, "stop after `n` refreshes")
	f.StringVarP(&flags.sort, "sort", "s", string(programs.ByShare), "sort by this `column`: cpu, runs, time or misses")
	f.BoolVarP(&flags.json, "json", "j", false, "print a line of JSON for each refresh")
	f.BoolVar(&flags.stdio, "stdio", false, "print plain text even on a terminal")
	return cmd
}

func parseInterval(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	interval, err := time.ParseDuration(text)
	if err != nil || interval < shortestInterval {
		return 0, cli.Usagef("--interval takes seconds or a time such as 250ms, and at least %v", shortestInterval)
	}
	return interval, nil
}

func (f *topFlags) run(cmd *cobra.Command) error {
	interval, err := parseInterval(f.interval)
	if err != nil {
		return err
	}
	order := programs.Order(strings.ToLower(strings.TrimSpace(f.sort)))
	if !slices.Contains(programs.Orders(), order) {
		return cli.Usagef("cannot sort by %q: expected cpu, runs, time or misses", f.sort)
	}
	if f.count < 0 {
		return cli.Usagef("--count cannot be negative")
	}
	if f.count == 0 {
		f.count = math.MaxInt
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	monitor, err := bpfstat.Start()
	if err != nil {
		return err
	}
	defer monitor.Close()
	if err := monitor.Fallback(); err != nil {
		cli.Noticef(cmd, "programs that come and go between two refreshes will be missing: %v", err)
	}
	if ctx.Err() != nil {
		return nil // A signal came while the monitor was starting.
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	if !f.json && !f.stdio && canDraw(cmd.OutOrStdout()) {
		err := live(cmd.OutOrStdout(), monitor, ticker.C, &programs.Live{Order: order, Remaining: f.count})
		if !errors.Is(err, terminal.ErrUnavailable) {
			return err
		}
		cli.Noticef(cmd, "%v. Printing text", err)
	}
	for range f.count {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := f.print(cmd, monitor, order); err != nil {
			return err
		}
	}
	return nil
}

func (f *topFlags) print(cmd *cobra.Command, monitor *bpfstat.Monitor, order programs.Order) error {
	latest, err := monitor.Refresh()
	if err != nil {
		return err
	}
	if f.json {
		return programs.JSON(cmd.OutOrStdout(), latest, order)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n\n", strings.Join(programs.Lines(latest, order), "\n"))
	return err
}

// live redraws the terminal. A run that ends by its count leaves its last table behind.
func live(out io.Writer, monitor *bpfstat.Monitor, ticks <-chan time.Time, view *programs.Live) error {
	refresh := func() error {
		interval, err := monitor.Refresh()
		if err == nil {
			view.Show(interval)
		}
		return err
	}
	err := terminal.Run(view, terminal.Clock{Ticks: ticks, Tick: refresh})
	if _, interrupted := errors.AsType[terminal.Interrupted](err); interrupted {
		return nil
	}
	if err == nil && view.Remaining == 0 {
		_, err = fmt.Fprintln(out, strings.Join(view.Lines(), "\n"))
	}
	return err
}

// canDraw reports whether out is a terminal that can move its cursor.
func canDraw(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}
