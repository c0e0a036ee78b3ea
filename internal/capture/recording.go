package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/sideband-perf/sideband/internal/capture/carry"
	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/perfdata"
)

// Recording is a job that goes into files, or into a pipe.
type Recording struct {
	*run
	out     *output
	series  Series
	opening perfdata.Header     // what every file's header begins with
	file    *file               // the one being written
	kernel  *carry.Kernel       // for the first file
	watcher *runtimeenv.Watcher // nil if runtimes are left alone
	switching
}

// Create opens the output, which for a named pipe waits for a reader. Call Run next: it
// releases everything.
func (p *Plan) Create() (*Recording, error) {
	out, err := createOutput(p.job.Output)
	if err != nil {
		return nil, err
	}
	r := &Recording{run: newRun(p), out: out, series: p.job.Output.Series}
	r.requests = make(chan struct{}, 1)
	r.options.AfterRound = r.afterRound
	r.startRuntimes()
	if !p.job.NoSymbols {
		r.readKernel(p.specs)
	}
	if out.path == Stdout && r.job.Command.Stdout == nil { // The command must not write into the recording.
		r.job.Command.Stdout = os.Stderr
	}
	return r, nil
}

// Run records until the command or the target ends, a limit of the job is reached, ctx is
// done or Interrupt is called. None of those is an error, and each leaves whole files. Run
// then waits for the command. If a limit, ctx or an error ended the recording, the command
// is sent SIGTERM first.
//
// A job that fails to start leaves the previous recording as it was. If the command cannot
// be run, the error is a [*workload.StartError].
func (r *Recording) Run(ctx context.Context) (Result, error) {
	err := r.checkOutput()
	if err == nil {
		err = r.open()
	}
	if err == nil {
		defer r.watch(ctx)()
		err = r.record()
	}
	r.out.discard()
	if err != nil {
		r.endCommand()
	} else {
		r.awaitCommand(ctx)
	}
	r.result.JITExplained = r.watcher.Close()
	return r.result, err
}

func (r *Recording) record() error {
	defer func() {
		_ = r.recorder.Close() // Whatever matters has been reported by Finish.
		r.file.abandon()
	}()
	defer r.watchForSwitches()()
	stopTriggers, err := r.watchTriggers()
	if err != nil {
		return err
	}
	defer stopTriggers()
	if err := r.start(); err != nil {
		return err
	}
	if started := r.job.Progress.Started; started != nil {
		started(describeEvents(r.recorder.Events()), r.recorder.Capacity())
	}
	account, err := r.drain()
	if err == nil {
		account, err = r.finishLast(account)
	}
	if err != nil {
		return r.cutShort(err)
	}
	r.summarize(account, r.file.writer.Header())
	files := &r.result.Files
	files.Path = r.out.path
	files.LastStamped = r.series.StampLast
	files.Compressed = r.job.Output.Compression > 0
	if written := r.job.Progress.Written; written != nil {
		written(r.result.Summary)
	}
	return nil
}

func (r *Recording) start() (err error) {
	if r.opening, err = r.header(); err != nil {
		return err
	}
	if r.file, err = r.openFile(r.out); err != nil {
		return r.explain(err)
	}
	if err := r.recorder.Start(r.sink()); err != nil {
		return r.explain(err)
	}
	if err := r.out.install(); err != nil {
		return err
	}
	if err := r.release(); err != nil {
		return err
	}
	r.out.keep()
	return nil
}

// explain replaces the temporary name in an error of the output.
func (r *Recording) explain(err error) error {
	failed, ok := errors.AsType[*os.PathError](err)
	if ok && (failed.Path == r.out.Name() || failed.Path == r.out.path) {
		if errors.Is(failed, syscall.EPIPE) { // Wrapped, it would pass for a reader that has seen enough.
			return fmt.Errorf("cannot write to %s: its reader has gone (broken pipe)", r.out.label())
		}
		return fmt.Errorf("cannot write to %s: %w", r.out.label(), failed.Err)
	}
	return err
}

// cutShort adds to an error what can still be done with the recording that it ended.
func (r *Recording) cutShort(err error) error {
	previous := r.awaitPrevious()
	err = cmp.Or(previous, r.explain(err))
	ends := "The recording ends here"
	if _, ended := r.command.Exit(); r.command != nil && !ended {
		ends += ", and " + r.job.Command.Args[0] + " was sent SIGTERM"
	}
	if !r.out.named {
		return fmt.Errorf("%w. %s", err, ends)
	}
	return fmt.Errorf("%w. %s.\nsideband report reads what was written; for perf, run sideband repair", err, ends)
}
