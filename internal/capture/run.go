package capture

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/control"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/perf"
)

// commandPatience is how long a command gets to end, once it has been sent SIGTERM.
const commandPatience = 5 * time.Second

// run is a plan that is being carried out. It holds what a recording into files and a live
// one have in common: the recorder, and the life of the command.
type run struct {
	Plan
	recorder *recorder.Recorder
	command  *workload.Workload // nil without one
	result   Result

	control *control.Channel // open from the start until the rings have been drained
	ended   bool             // by an order, or by the last of the job's ranges

	interrupts  chan os.Signal // holds the first signal until the command exists
	interrupted atomic.Bool
}

func newRun(p *Plan) *run { return &run{Plan: *p, interrupts: make(chan os.Signal, 1)} }

// Interrupt ends the recording because this process has received a signal. The command
// gets the signal too, and the job waits for as long as the command takes to end. Only the
// first call counts. Any goroutine may call it, at any time.
func (r *run) Interrupt(signal os.Signal) {
	if !r.interrupted.Swap(true) {
		r.interrupts <- signal
	}
}

// open starts the command as far as its exec, and opens the events.
func (r *run) open() (err error) {
	if r.control, err = control.Open(r.job.Control); err != nil {
		return err
	}
	if len(r.job.Command.Args) > 0 {
		if r.command, err = r.job.Command.Hold(); err != nil {
			return err
		}
	}
	if r.command != nil && r.options.Held {
		r.options.Unfollowed = r.command.Unfollowed()
	}
	if r.recorder, err = recorder.Open(r.sampled(), r.specs, r.options); err != nil {
		return cmp.Or(r.command.Interrupted(), err)
	}
	if r.options.Unfollowed != "" {
		r.job.notice("%s, so it gets no samples.\n%s", r.options.Unfollowed, workload.UnfollowedAdvice)
	}
	return nil
}

// sampled returns the target of the events.
func (r *run) sampled() perf.Target {
	if r.options.Held {
		return r.command.Target()
	}
	return r.target.Target
}

// watch stops the recorder at an interrupt, or when ctx is done. It goes on forwarding an
// interrupt to the command until stop is called.
func (r *run) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-ctx.Done():
			r.recorder.Stop()
		case signal := <-r.interrupts:
			r.recorder.Stop()
			if r.command != nil {
				r.command.Forward(signal)
			}
		}
	}()
	return cancel
}

// release lets the command run. Its end will stop the recorder.
func (r *run) release() error {
	if r.command != nil {
		if err := r.command.Release(); err != nil {
			return err
		}
		go func() {
			<-r.command.Done()
			r.recorder.Stop()
		}()
	}
	r.result.Started = true
	r.result.Start = time.Now()
	return nil
}

// drain empties the rings until the recording ends, and returns its account.
func (r *run) drain() (recorder.Account, error) {
	if r.job.Duration > 0 {
		defer time.AfterFunc(r.job.Duration, r.recorder.Stop).Stop()
	}
	err := r.runSteered()
	r.control.Close()
	r.result.Duration = time.Since(r.result.Start)
	if err != nil {
		return recorder.Account{}, err
	}
	r.checkEscaped()
	return r.recorder.Finish()
}

// checkEscaped finds out afterwards that the kernel detached the events, as from a command's child.
func (r *run) checkEscaped() {
	if !r.options.Held || r.options.NoInherit || r.options.Unfollowed != "" {
		return
	}
	const reason = "part of the command was not followed"
	if r.recorder.HungUp() && r.command.Alive() {
		r.job.notice("the events ended while %s ran on. %s.", r.job.Command.Args[0], workload.Detachment)
		r.recorder.MarkUnfollowed(reason)
		return
	}
	if r.recorder.HungUp() { // The command is ending, which takes a moment.
		select {
		case <-r.command.Done():
		case <-time.After(time.Second):
		}
	}
	exit, _ := r.command.Exit()
	followed, known := r.recorder.Followed()
	if warning := exit.Escaped(followed); known && warning != "" {
		r.job.notice("%s.", warning)
		r.recorder.MarkUnfollowed(reason)
	}
}

// awaitCommand deals with the command of a recording that has ended well.
func (r *run) awaitCommand(ctx context.Context) {
	if r.command == nil {
		return
	}
	_, ended := r.command.Exit()
	timeIsUp := r.ended || r.job.Duration > 0 && r.result.Duration >= r.job.Duration
	onlySetsTime := r.target.Kind != target.Command
	switch {
	case r.result.Files.SizeReached, timeIsUp && !ended:
		r.endCommand()
	case ended:
		r.noteExit()
	case onlySetsTime && !r.interrupted.Load() && ctx.Err() == nil: // The target has gone.
		r.command.Close()
		r.result.Terminated = true
	default:
		select {
		case <-r.command.Done():
			r.noteExit()
		case <-ctx.Done():
			r.endCommand()
		}
	}
}

func (r *run) noteExit() {
	exit, _ := r.command.Exit()
	r.result.Exit = &exit
}

// endCommand drops a command that is still held. One that runs is sent SIGTERM and waited
// for, so that it is not left running unnoticed. It is never killed: it may be saving its work.
func (r *run) endCommand() {
	r.control.Close()
	r.command.Close()
	if r.command == nil || !r.result.Started {
		return
	}
	r.result.Terminated = true
	select {
	case <-r.command.Done():
		r.noteExit()
	case <-time.After(commandPatience):
		r.result.StillRunning = r.command.PID()
	}
}
