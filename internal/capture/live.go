package capture

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/parallel"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// liveInterval is the time between the rounds of a live job. A reader that orders the
// records sees a sample two or three rounds after it was taken.
const liveInterval = 100 * time.Millisecond

// Live is a job whose records are read as they come. If the reader falls behind, the
// kernel drops samples, and Loss counts them.
//
// Call Start once, read Records, and call Close. Between Start and Close, any goroutine
// may call the other methods.
type Live struct {
	*run
	events  []perfdata.Event
	opening perfdata.Header
	stream  *recorder.Stream

	stopped context.Context // done once Stop is called
	stop    context.CancelFunc
	begun   bool          // Start has been called
	drained chan struct{} // closed when the stream has had its last record
	err     error         // set before drained is closed
	running sync.WaitGroup
}

// OpenLive opens the events, and holds the command short of its exec.
func (p *Plan) OpenLive() (*Live, error) {
	l := &Live{run: newRun(p), stream: recorder.NewStream(), drained: make(chan struct{})}
	if l.options.Waits != nil {
		l.options.Waits.Prompt = true
	}
	err := l.open()
	if err != nil {
		l.endCommand()
		return nil, err
	}
	l.stopped, l.stop = context.WithCancel(context.Background())
	l.events = describeEvents(l.recorder.Events())
	if l.opening, err = l.header(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Layout returns the layout of the records.
func (l *Live) Layout() *record.Layout { return l.recorder.Layout() }

// Events returns the sampled events, and then the one that brings metadata.
func (l *Live) Events() []perfdata.Event { return l.events }

// Header returns what a file's header would begin with: the machine, and the formats of tracepoints.
func (l *Live) Header() perfdata.Header { return l.opening }

// Start describes what already runs, starts sampling and lets the command run. The job
// then goes on by itself, and ends as [Recording.Run] does. Stop has the effect of ctx.
//
// The description waits in a buffer of 64 MiB, which a very large machine can fill. To
// sample whole CPUs, have another goroutine read Records before calling Start.
func (l *Live) Start(ctx context.Context) error {
	l.begun = true
	err := l.recorder.Start(l.stream)
	if err == nil {
		err = l.release()
	}
	if err != nil {
		l.endStream(err)
		l.endCommand()
		return err
	}
	detach := context.AfterFunc(ctx, l.stop)
	l.running.Go(l.hurry)
	l.running.Go(func() {
		defer detach()
		defer l.watch(l.stopped)()
		var err error
		panicked := parallel.Guard(func() { err = l.record() })
		l.endStream(cmp.Or(panicked, err))
		if l.err != nil {
			l.endCommand()
		} else {
			l.awaitCommand(l.stopped)
		}
	})
	return nil
}

func (l *Live) record() error {
	account, err := l.drain()
	if err != nil {
		return err
	}
	header := l.opening
	header.BPFCapture = storedCapture(account.BPF)
	l.summarize(account, &header)
	return nil
}

func (l *Live) endStream(err error) {
	if err != nil { // The BPF watcher or the unwinder may still be writing to the stream.
		l.err = errors.Join(err, l.recorder.Close())
	}
	l.stream.Close()
	close(l.drained)
}

// hurry starts rounds sooner than they would come by themselves.
func (l *Live) hurry() {
	ticks := time.NewTicker(liveInterval)
	defer ticks.Stop()
	for {
		select {
		case <-l.drained:
			return
		case <-ticks.C:
			l.recorder.Wake()
		}
	}
}

// Records yields the records in rounds, as a file would hold them, and last the error
// that ended the job, if one did. A record is borrowed until the loop advances. There is
// one pass: a reader that leaves early should call Stop or Close.
func (l *Live) Records() iter.Seq2[record.Raw, error] {
	return func(yield func(record.Raw, error) bool) {
		for raw, err := range l.stream.Records() {
			if !yield(raw, err) {
				return
			}
		}
		<-l.drained
		if l.err != nil {
			yield(record.Raw{}, l.err)
		}
	}
}

// TakeBPF returns the BPF programs, and their types, that have come since the last call.
func (l *Live) TakeBPF() ([]record.BPFProgram, []record.BTF) { return l.stream.TakeBPF() }

// Loss returns the account of samples and of loss so far. It leaves BPF programs to MissedBPF.
func (l *Live) Loss() loss.Account {
	losses, announced := l.recorder.LossSoFar()
	return loss.NewAccount(l.events, losses, &l.opening, announced)
}

// Rings returns the size of the rings, and how large they could be.
func (l *Live) Rings() outcome.Rings {
	return outcome.Rings{Bytes: l.recorder.RingSize(), Largest: l.recorder.LargestRing()}
}

// MissedBPF returns how many BPF programs could not be captured so far.
func (l *Live) MissedBPF() int { return l.recorder.MissedSoFar() }

// Stop ends the job, and sends SIGTERM to a command that still runs. Records goes on to
// yield what was sampled until then.
func (l *Live) Stop() { l.stop() }

// Wait returns once a job that was started, and its command, have ended. The job cannot
// end while its buffer is full, so read Records first, or call Close.
func (l *Live) Wait() (Result, error) {
	l.running.Wait()
	return l.result, l.err
}

// Close stops the job, drops the records that were not read, and releases everything.
// Wait still gives the result.
func (l *Live) Close() error {
	l.stop()
	if !l.begun {
		l.begun = true
		l.endStream(nil)
		l.endCommand()
	}
	for range l.stream.Records() { // The recorder may be waiting for room.
	}
	l.running.Wait()
	if l.err != nil { // The failure has closed the recorder.
		return nil
	}
	return l.recorder.Close()
}
