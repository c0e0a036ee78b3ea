package recordcmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perfdata"
)

// patience is how long after a first signal another one ends the process at once.
// Some tools, such as timeout, send two together.
const patience = time.Second

// runRecord is record itself: it ends as its command did, or by the signal that interrupted it.
func runRecord(cmd *cobra.Command, plan *capture.Plan) error {
	result, received, err := carryOut(cmd, plan)
	switch {
	case err != nil:
		return err
	case received != 0:
		return cli.Status(workload.Raise(received))
	}
	return commandStatus(plan.Job(), result)
}

// Record carries out a job for a command that goes on to read the file, so a signal ends
// only the recording. The failure of the job's command is a [cli.Status].
func Record(cmd *cobra.Command, job capture.Job) (capture.Result, error) {
	plan, err := job.Check()
	if err != nil {
		return capture.Result{}, err
	}
	result, _, err := carryOut(cmd, plan)
	if err != nil {
		return result, err
	}
	return result, commandStatus(job, result)
}

// carryOut records while it handles this process's signals. It returns the first that
// asked for the end, or 0.
func carryOut(cmd *cobra.Command, plan *capture.Plan) (capture.Result, syscall.Signal, error) {
	job := plan.Job()
	tuneRuntime(job, smallHeapGCPercent)
	// Signals are caught only afterwards, so that Ctrl-C ends the wait for a named pipe's reader.
	recording, err := plan.Create()
	if err != nil {
		return capture.Result{}, 0, err
	}
	defer litter.OnExit(recording.Abandon)()
	var received atomic.Int32
	interrupts := workload.Interrupts()
	defer stopSignals(interrupts)
	defer litter.Pause()()
	go relayInterrupts(interrupts, recording.Interrupt, &received)
	if job.Output.Series.OnRequest {
		switches := make(chan os.Signal, 1)
		signal.Notify(switches, syscall.SIGUSR2)
		defer stopSignals(switches)
		go func() {
			for range switches {
				recording.Switch()
			}
		}()
	}
	result, err := recording.Run(context.Background())
	if result.StillRunning != 0 {
		name := job.Command.Args[0]
		cli.Noticef(cmd, "%s was sent SIGTERM, and is still running as process %d.", name, result.StillRunning)
	}
	return result, syscall.Signal(received.Load()), StartStatus(cmd, err)
}

// StartStatus prints why a command could not start, and returns the status that a shell would.
// It returns any other error as it is.
func StartStatus(cmd *cobra.Command, err error) error {
	if start, ok := errors.AsType[*workload.StartError](err); ok {
		if start.Signal != 0 { // Nothing was recorded, and nothing is left to do.
			litter.Exit(start.Signal)
		}
		cli.Noticef(cmd, "%v", err)
		return cli.Status(start.Status())
	}
	return err
}

func stopSignals(signals chan os.Signal) {
	signal.Stop(signals)
	close(signals)
}

// relayInterrupts ends the recording at the first signal. A later one gets the user out
// if the output has stalled, or the command will not end.
func relayInterrupts(signals <-chan os.Signal, interrupt func(os.Signal), received *atomic.Int32) {
	first, ok := <-signals
	if !ok {
		return
	}
	number, _ := first.(syscall.Signal)
	received.Store(int32(number))
	interrupt(first)
	since := time.Now()
	for later := range signals {
		if time.Since(since) > patience {
			litter.Exit(later)
		}
	}
}

// commandStatus passes on how the job's command ended. Like a shell, it names an unusual signal.
func commandStatus(job capture.Job, result capture.Result) error {
	exit := result.Exit
	if exit == nil || result.Terminated || exit.Status == 0 {
		return nil
	}
	if exit.Signal != 0 && exit.Signal != syscall.SIGINT && exit.Signal != syscall.SIGPIPE {
		job.Notice(job.Command.Args[0] + ": " + exit.Signal.String())
	}
	return cli.Status(exit.Status)
}

const (
	// minProcs leaves a turn for a lookup beside a round, a delivery and the collector.
	minProcs = 6

	smallHeapGCPercent = 400 // The heap of a recording into files is mostly symbol tables.
	largeHeapGCPercent = 100
)

// TuneForLive sets the runtime up for a live job, whose reader has a large heap.
func TuneForLive(job capture.Job) { tuneRuntime(job, largeHeapGCPercent) }

// tuneRuntime keeps the runtime out of the way of the BPF watcher. Its lookup of a new
// program comes too late if it meets the collector, or waits for a turn to run Go code.
func tuneRuntime(job capture.Job, gcPercent int) {
	if job.NoBPF {
		return
	}
	debug.SetGCPercent(gcPercent)
	if runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
}

// calmOnceStarted is for a job whose command is the last that this process starts.
func calmOnceStarted(job *capture.Job) {
	started := job.Progress.Started
	job.Progress.Started = func(events []perfdata.Event, ringBytes int) {
		sys.CalmMonitor()
		if started != nil {
			started(events, ringBytes)
		}
	}
}
