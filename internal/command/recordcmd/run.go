package recordcmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/internal/workload"
	"github.com/sideband-perf/sideband/perfdata"
)

// patience is how long after a first signal another one ends the process at once.
// Some tools, such as timeout, send two together.
const patience = time.Second

// commandPatience is how long a command gets to end, once its recording has.
const commandPatience = 5 * time.Second

// minProcs leaves a turn for a lookup beside a round, a delivery and the collector.
const minProcs = 6

// session is a plan that is being carried out.
type session struct {
	*plan
	out      *output
	work     *workload.Workload // nil without a command
	released bool               // the command has been started
	recorder *recorder.Recorder
	opening  perfdata.Header // what every file's header begins with
	file     *file           // the one being written
	received atomic.Int32    // the first signal
	switching
}

func (p *plan) run() error {
	if !p.noBPF {
		favourLookups()
	}
	out, err := createOutput(p.output, os.Stdout)
	if err != nil {
		return err
	}
	if p.output == "" && out.path == stdoutName {
		p.notice("standard output is a pipe, so the recording goes there. For a file, add -o perf.data")
	}
	signals := workload.Interrupts()
	defer signal.Stop(signals)
	s := &session{plan: p, out: out}
	err = s.record(signals)
	out.discard()
	if err == nil {
		return s.status()
	}
	s.work.Close()
	if start, ok := errors.AsType[*workload.StartError](err); ok {
		cli.Noticef(p.cmd, "%v", err)
		return cli.Status(start.Status())
	}
	if s.released {
		s.endCommand()
	}
	return err
}

// favourLookups keeps the runtime out of the way of the BPF watcher, whose lookup
// comes too late if it meets the collector or waits for a turn to run Go code.
func favourLookups() {
	debug.SetGCPercent(400) // the heap is small, mostly symbol tables
	if runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
}

func (s *session) record(signals <-chan os.Signal) (err error) {
	if err := s.checkOutput(); err != nil {
		return err
	}
	if err := s.open(); err != nil {
		return err
	}
	defer func() {
		_ = s.recorder.Close()
		s.file.abandon()
	}()
	go s.relaySignals(signals)
	defer s.watchForSwitches()()
	if err := s.start(); err != nil {
		return err
	}
	go func() {
		<-s.work.Done()
		s.recorder.Stop()
	}()
	if err := s.drain(); err != nil {
		return s.interrupted(err)
	}
	account, err := s.recorder.Finish()
	if err == nil {
		account, err = s.finishLast(account)
	}
	if err != nil {
		return s.interrupted(err)
	}
	if !s.embedded {
		s.summarize(account)
	}
	return nil
}

func (s *session) open() (err error) {
	sampled := s.target.Target
	if len(s.argv) > 0 {
		stdout := os.Stdout
		if s.out.path == stdoutName {
			stdout = os.Stderr
		}
		if s.work, err = workload.Hold(s.argv, stdout); err != nil {
			return err
		}
		if s.options.Held {
			sampled = s.work.Target()
		}
	}
	s.options.AfterRound = s.afterRound
	s.recorder, err = recorder.Open(sampled, s.specs, s.options)
	return err
}

func (s *session) start() (err error) {
	if s.opening, err = s.header(); err != nil {
		return err
	}
	if s.file, err = s.openFile(s.out); err == nil {
		err = s.recorder.Start(s.sink())
	}
	if err != nil {
		return s.explain(err)
	}
	if err := s.out.install(); err != nil {
		return err
	}
	if s.work != nil {
		if err := s.work.Release(); err != nil {
			return err
		}
		s.released = true
	}
	s.out.keep()
	return nil
}

// drain records until the end, and starts sampling once -D has passed.
func (s *session) drain() error {
	if s.delay == 0 {
		return s.recorder.Run()
	}
	enabled := make(chan error, 1)
	timer := time.AfterFunc(s.delay, func() {
		err := s.recorder.Enable()
		if enabled <- err; err != nil {
			s.recorder.Stop()
		}
	})
	err := s.recorder.Run()
	if timer.Stop() {
		s.notice("the recording ended within the %v of -D, so nothing was sampled.", s.delay)
		return err
	}
	return errors.Join(err, <-enabled)
}

// relaySignals ends the recording at the first signal. A later one gets the user out
// if the output has stalled, or the command will not end.
func (s *session) relaySignals(signals <-chan os.Signal) {
	first := <-signals
	number, _ := first.(syscall.Signal)
	s.received.Store(int32(number))
	s.recorder.Stop()
	if s.work != nil {
		s.work.Forward(first)
	}
	since := time.Now()
	for later := range signals {
		if time.Since(since) > patience {
			os.Exit(workload.Raise(later))
		}
	}
}

// status waits for the command, and ends as it did or as a signal asked.
func (s *session) status() error {
	if s.work == nil {
		return s.raise()
	}
	if s.limited {
		s.work.Close()
		s.endCommand()
		return nil
	}
	if _, ended := s.work.Exit(); !ended && s.target.Kind != target.Command && s.received.Load() == 0 {
		s.work.Close() // it was only to set the time, and the target has gone
		return nil
	}
	<-s.work.Done()
	if err := s.raise(); err != nil {
		return err
	}
	exit, _ := s.work.Exit()
	if exit.Signal != 0 && exit.Signal != syscall.SIGINT && exit.Signal != syscall.SIGPIPE {
		s.notice("%s: %v", s.argv[0], exit.Signal)
	}
	if exit.Status != 0 {
		return cli.Status(exit.Status)
	}
	return nil
}

// endCommand waits for a command that has been sent SIGTERM, so that it is not left
// running unnoticed. It is never killed: it may be saving its own work.
func (s *session) endCommand() {
	select {
	case <-s.work.Done():
	case <-time.After(commandPatience):
		cli.Noticef(s.cmd, "%s was sent SIGTERM, and is still running as process %d.", s.argv[0], s.work.PID())
	}
}

func (s *session) raise() error {
	if number := s.received.Load(); number != 0 && !s.embedded {
		return cli.Status(workload.Raise(syscall.Signal(number)))
	}
	return nil
}

// explain replaces the temporary name in an error of the output.
func (s *session) explain(err error) error {
	if path, ok := errors.AsType[*os.PathError](err); ok && (path.Path == s.out.Name() || path.Path == s.out.path) {
		return fmt.Errorf("cannot write to %s: %w", s.out.label(), path.Err)
	}
	return err
}

func (s *session) interrupted(err error) error {
	err = cmp.Or(s.awaitPrevious(), s.explain(err))
	if s.out.stream {
		return err
	}
	ends := "The recording ends here"
	if s.work != nil {
		if _, ended := s.work.Exit(); !ended {
			ends += ", and " + s.argv[0] + " was sent SIGTERM"
		}
	}
	return fmt.Errorf("%w. %s.\nsideband report reads what was written; for perf, run sideband repair", err, ends)
}
