package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/host/control"
	"github.com/sideband-perf/sideband/internal/host/workload"
)

// ErrEnded means that a session makes no more runs: a signal came, an order said stop, or its target has exited.
var ErrEnded = errors.New("counting has ended")

// A Session makes the runs of a plan, one after another. It is for one goroutine.
type Session struct {
	plan *Plan
	job  *Job

	control      *control.Channel
	interrupts   <-chan os.Signal
	targetExited <-chan struct{} // closed when the processes or threads that are counted have ended
	stopWatching context.CancelFunc

	runs      int       // how many have begun
	ended     bool      // no run is to follow
	interrupt os.Signal // the first that came
	status    int
}

// Open begins a session, which a signal on interrupts ends. The channel comes from [workload.Interrupts], or is nil.
// Call Close when done with the session.
func (p *Plan) Open(interrupts <-chan os.Signal) (*Session, error) {
	channel, err := control.Open(p.job.Control)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Session{plan: p, job: &p.job, control: channel, interrupts: interrupts, stopWatching: cancel}
	if !p.hasCommand() {
		s.targetExited = p.target.Exited(ctx)
	}
	return s, nil
}

// Close releases the channel of orders, and stops watching the target.
func (s *Session) Close() {
	s.stopWatching()
	s.control.Close()
}

// Status returns the exit status that the session calls for. That is the last command's, or 0 if the session itself
// ended the command. If the status stands for a signal that the session received, Status returns the signal too.
func (s *Session) Status() (status int, interrupt os.Signal) {
	if s.interrupt != nil && s.status == statusOf(s.interrupt) {
		return s.status, s.interrupt
	}
	return s.status, nil
}

// statusOf returns the status that a shell gives to a process that a signal has killed.
func statusOf(received os.Signal) int {
	number, _ := received.(unix.Signal)
	return 128 + int(number)
}

// Run makes one run. A command that fails is no error: see [Run.Status].
func (s *Session) Run() (*Run, error) {
	var finished *Run
	if err := s.run(func(r *Run) { finished = r }); err != nil {
		return nil, err
	}
	if finished == nil {
		return nil, ErrEnded
	}
	return finished, nil
}

// Repeat makes n runs, and reports their average. If a run fails or the session ends early, it reports the runs up
// to then, if there are any. With an n of 0 it goes on until the session ends, and reports each run by itself.
func (s *Session) Repeat(n int, report func(result.Total) error) error {
	if n != 1 && s.plan.awaited != "" {
		return usagef("no BPF program is named %q yet, and one that the command loads cannot be counted with -r",
			s.plan.awaited)
	}
	if n > 0 {
		return s.average(n, report)
	}
	for !s.ended {
		if err := s.average(1, report); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) average(n int, report func(result.Total) error) error {
	total := result.Total{Subject: s.plan.subject()}
	tally := counting.Tally{Rules: s.plan.rules}
	add := func(r *Run) {
		if r.Interrupted && len(total.Elapsed) > 0 {
			s.job.Observer.Status("leaving the interrupted run out of the averages.")
			return
		}
		tally.Add(r.snapshot)
		total.Elapsed = append(total.Elapsed, r.Elapsed)
		total.Usage = r.Usage
	}
	var runErr error
	for i := 0; i < n && runErr == nil && !s.ended; i++ {
		runErr = s.run(add)
	}
	if len(total.Elapsed) == 0 {
		return runErr
	}
	total.Rows = tally.Rows()
	reportErr := report(total)
	return cmp.Or(runErr, reportErr)
}

// run makes one run between its shell commands. It calls finished as soon as the counts are known, since they hold
// even if closing the counters or the Post command then fails. It does not call it if the session ends first.
func (s *Session) run(finished func(*Run)) error {
	if s.ended {
		return nil
	}
	if err := s.shell("--pre", s.job.Pre); err != nil || s.interrupted() {
		return err
	}
	if s.job.Sync {
		unix.Sync()
	}
	s.runs++
	m := measurement{Session: s}
	if err := m.measure(finished); err != nil {
		return err
	}
	return s.shell("--post", s.job.Post)
}

// interrupted takes a signal that came while no run was waiting for one, and reports whether any has ever come.
func (s *Session) interrupted() bool {
	select {
	case received := <-s.interrupts:
		s.interrupt = received
		s.status = statusOf(received)
		s.ended = true
	default:
	}
	return s.interrupt != nil
}

func (s *Session) shell(flag, command string) error {
	if command == "" {
		return nil
	}
	if err := runShell(command); err != nil && !s.interrupted() {
		// The cause is not wrapped, or a shell that cannot start would be taken for the measured command.
		return fmt.Errorf("the command of %s failed: %v", flag, err)
	}
	return nil
}

// runShell starts a command as a workload is started, so that it too keeps the signals that this process inherited.
func runShell(command string) error {
	shell, err := workload.Command{Args: []string{"/bin/sh", "-c", command}}.Hold()
	if err != nil {
		return err
	}
	defer shell.Close()
	if err := shell.Release(); err != nil {
		return err
	}
	<-shell.Done()
	switch exit, _ := shell.Exit(); {
	case exit.Signal != 0:
		return fmt.Errorf("signal: %v", exit.Signal)
	case exit.Status != 0:
		return fmt.Errorf("exit status %d", exit.Status)
	}
	return nil
}
