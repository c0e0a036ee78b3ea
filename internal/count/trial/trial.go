// Package trial runs and measures the two commands of a comparison.
package trial

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/analysis/change"
	"github.com/sideband-perf/sideband/internal/count/job"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// These are indexes into the figures of a run.
const (
	CPUTime    = 1
	FirstEvent = 3
)

// A Trial is two commands that are ready to run. They read nothing, and their output is dropped.
type Trial struct {
	lines    [2]string
	commands [2]workload.Command
	sessions [2]*job.Session
	null     *os.File
	stderr   *os.File // of the latest run, to show if it fails
}

// Open prepares two command lines, and lists of events to count for them. Call Close when done.
func Open(lines [2]string, events []string, interrupts <-chan os.Signal, notice func(string)) (*Trial, error) {
	t := &Trial{lines: lines}
	if err := t.open(events, interrupts, notice); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Trial) open(events []string, interrupts <-chan os.Signal, notice func(string)) (err error) {
	if t.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
		return err
	}
	if t.stderr, err = os.CreateTemp("", "sideband-compare"); err != nil {
		return fmt.Errorf("%w. Name another folder in TMPDIR", err)
	}
	if err := os.Remove(t.stderr.Name()); err != nil {
		return err
	}
	j := job.Job{Events: job.Events{NoDefault: true}, Observer: job.Observer{Notice: notice}}
	for _, list := range events {
		j.Events.Lists = append(j.Events.Lists, job.EventList{Text: list})
	}
	// If one command needs a shell both get one, so that its cost falls on both.
	direct := isPlain(t.lines[change.Old]) && isPlain(t.lines[change.New])
	for side, line := range t.lines {
		j.Command = workload.Command{Args: []string{"/bin/sh", "-c", line}, Stdin: t.null, Stdout: t.null, Stderr: t.stderr}
		if direct {
			j.Command.Args = strings.Fields(line)
		}
		t.commands[side] = j.Command
		plan, err := j.Plan()
		if err != nil {
			return err
		}
		if t.sessions[side], err = plan.Open(interrupts); err != nil {
			return err
		}
	}
	return nil
}

// isPlain reports whether a line is a program and words that a shell would pass on as they are.
func isPlain(line string) bool {
	words := strings.Fields(line)
	if len(words) == 0 || strings.ContainsAny(line, "|&;<>()$`\\\"'*?[#~{!\n") || strings.Contains(words[0], "=") {
		return false
	}
	_, err := exec.LookPath(words[0])
	return err == nil
}

// Close releases everything.
func (t *Trial) Close() {
	for _, session := range t.sessions {
		if session != nil {
			session.Close()
		}
	}
	_ = t.null.Close() // Neither holds anything to keep, and either may be nil.
	_ = t.stderr.Close()
}

// Command returns a side's command, for one run by other means. Pass its exit status to Failure.
func (t *Trial) Command(side int) (workload.Command, error) {
	_, err := t.stderr.Seek(0, io.SeekStart)
	return t.commands[side], errors.Join(err, t.stderr.Truncate(0))
}

// Failure describes the latest run, which ended with a status other than 0.
func (t *Trial) Failure(side, status int) error {
	text := fmt.Sprintf("the %s command failed with status %d: %s", [...]string{"old", "new"}[side], status, t.lines[side])
	tail := make([]byte, 2048)
	end, _ := t.stderr.Seek(0, io.SeekEnd) // The failure is worth telling even without its output.
	n, _ := t.stderr.ReadAt(tail, max(0, end-int64(len(tail))))
	return errors.New(strings.TrimSpace(text + "\n" + string(tail[:n])))
}

// Interrupt returns the signal that interrupted a run. It is SIGINT if the command hid which it was.
func (t *Trial) Interrupt() os.Signal {
	_, before := t.sessions[change.Old].Status()
	_, after := t.sessions[change.New].Status()
	return cmp.Or[os.Signal](before, after, unix.SIGINT)
}

// Measure runs a side's command once.
func (t *Trial) Measure(side int) ([]change.Figure, error) {
	if _, err := t.Command(side); err != nil {
		return nil, err
	}
	run, err := t.sessions[side].Run()
	switch {
	case errors.Is(err, job.ErrEnded), err == nil && run.Interrupted:
		return nil, change.ErrInterrupted
	case err != nil:
		return nil, err
	case run.Status != 0:
		return nil, t.Failure(side, run.Status)
	case run.Usage == nil:
		return nil, errors.New("the kernel did not give the command's CPU time")
	}
	peak, exact := run.PeakMemory()
	figures := []change.Figure{
		{Name: "elapsed time", Unit: unit.Nanoseconds, Value: float64(run.Elapsed)},
		{Name: "CPU time", Unit: unit.Nanoseconds, Value: float64(run.Usage.User + run.Usage.System)},
		{Name: "peak memory", Unit: unit.Bytes, Value: float64(peak), UpperBound: !exact},
	}
	for _, row := range run.Rows() {
		figures = append(figures, figureOf(row))
	}
	return figures, nil
}

func figureOf(row result.Row) change.Figure {
	f := change.Figure{Name: row.Event, Value: row.Value}
	switch row.Unit {
	case "":
	case "msec":
		f.Unit = unit.Nanoseconds
		f.Value *= 1e6
	case "ns":
		f.Unit = unit.Nanoseconds
	default:
		f.Name += " (" + row.Unit + ")"
	}
	switch row.State {
	case result.NotSupported:
		f.Missing = cmp.Or(row.Reason, "this machine does not support it")
	case result.NotCounted:
		f.Missing = cmp.Or(row.Reason, "it was not counted in every run")
	}
	return f
}
