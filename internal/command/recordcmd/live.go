package recordcmd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/litter"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/parallel"
)

// Follow starts a live job, and has read take its records to their end. As with [Record], a signal
// ends only the job, and the failure of its command is a [cli.Status]. The caller closes the job.
func Follow(cmd *cobra.Command, job capture.Job, live *capture.Live, read func() error) (capture.Result, error) {
	var received atomic.Int32
	interrupts := workload.Interrupts()
	defer stopSignals(interrupts)
	defer litter.Pause()()
	go relayInterrupts(interrupts, live.Interrupt, &received)

	reading := make(chan error, 1)
	go func() {
		var err error
		panicked := parallel.Guard(func() { err = read() })
		reading <- errors.Join(panicked, err)
	}()
	startErr := live.Start(context.Background())
	readErr := <-reading
	if startErr != nil {
		return capture.Result{}, StartStatus(cmd, startErr)
	}
	if readErr != nil {
		return capture.Result{}, abandon(job, live, readErr)
	}
	result, err := live.Wait()
	if err != nil {
		return result, err
	}
	return result, commandStatus(job, result)
}

// abandon ends a job whose records can no longer be read, and says so if that ends its command.
func abandon(job capture.Job, live *capture.Live, cause error) error {
	live.Stop()
	for range live.Records() { // The job cannot end while its buffer is full.
	}
	result, _ := live.Wait()
	if !result.Terminated {
		return cause
	}
	// Wrapped, a broken pipe would pass for a reader that has seen enough.
	return fmt.Errorf("%v. %s was sent SIGTERM", cause, job.Command.Args[0])
}
