package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/workload"
	"github.com/sideband-perf/sideband/internal/replay/session"
)

// Target says what [Start] samples, and how. It needs either Command or PIDs.
type Target struct {
	// Command is a program to run and its arguments. Its children are sampled too.
	// The calling program must be one that [perf.Hold] can work in.
	Command []string
	// These are the command's. What is left nil is as in this process.
	Env                   []string
	Stdin, Stdout, Stderr *os.File

	// PIDs are running processes. The threads and children that they start are sampled too.
	PIDs []int

	// Events are as sideband record -e takes them. The default is cycles, or cpu-clock on
	// a machine without counters.
	Events string
	// At most one of these is set. By default a tracepoint takes every hit, and other
	// events take 4,000 samples a second.
	Frequency, Period uint64
	// Stacks is the method that finds a sample's callers.
	Stacks StackMethod
	// DumpSize is how many bytes of the stack Unwind copies: a multiple of 8, up to 65528.
	// Raise it if the warnings say that the dump is too small. 0 is as in sideband record.
	DumpSize uint32
}

// StackMethod is a way to find a sample's callers in user space.
type StackMethod uint8

// The methods.
const (
	// Unwind copies the top of the stack, and follows the binaries' unwind tables through it.
	Unwind StackMethod = iota
	// FramePointers costs the least, and is whole only through code that keeps them.
	FramePointers
	// NoStacks gives only the sampled address.
	NoStacks
)

// Start begins to sample, and returns a profile whose samples come some tenths of a second
// after they are taken. They end when the target does, or when ctx is done, which also
// sends SIGTERM to a command that still runs. The caller closes the profile.
//
// If the caller falls behind, the kernel drops samples, and [Profile.Loss] counts them.
func Start(ctx context.Context, target Target, options Options) (*Profile, error) {
	job, err := target.job()
	if err != nil {
		return nil, err
	}
	p := newProfile("the profile", options)
	job.Notice = p.warn
	plan, err := job.Check()
	if err != nil {
		return nil, err
	}
	if p.job, err = plan.OpenLive(); err != nil {
		return nil, err
	}
	p.session = session.NewLive(p.job, p.sessionOptions())
	if err := p.job.Start(cmp.Or(ctx, context.Background())); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (t *Target) job() (capture.Job, error) {
	job := capture.Job{
		Command:      workload.Command{Args: t.Command, Env: t.Env, Stdin: t.Stdin, Stdout: t.Stdout, Stderr: t.Stderr},
		Sampling:     recorder.Sampling{Frequency: t.Frequency, Period: t.Period, CallGraph: t.Stacks != NoStacks},
		MaxMissedBPF: 1,
	}
	switch {
	case (len(t.Command) > 0) == (len(t.PIDs) > 0):
		return job, errors.New("a target needs either a Command or PIDs")
	case t.Frequency != 0 && t.Period != 0:
		return job, errors.New("a target takes a Frequency or a Period, not both")
	case t.Stacks > NoStacks:
		return job, fmt.Errorf("there is no stack method %d", t.Stacks)
	case t.Stacks == Unwind:
		job.Sampling.StackMethod = recorder.Unwound
		job.Sampling.DumpSize = t.DumpSize
	case t.DumpSize != 0:
		return job, errors.New("a DumpSize is only for the stack method Unwind")
	}
	for _, pid := range t.PIDs {
		job.Target.PIDs = append(job.Target.PIDs, strconv.Itoa(pid))
	}
	if t.Events != "" {
		job.Events = []capture.EventList{{Text: t.Events}}
	}
	return job, nil
}

// ExitStatus waits for a live profile's command, and returns its status as a shell gives it:
// 128 plus the signal, if one killed it. Call it after the loop over Samples, or after Close.
// It reports false if there is no command, or if that has outlasted Close's SIGTERM by five seconds.
func (p *Profile) ExitStatus() (status int, ok bool) {
	if p == nil || p.job == nil {
		return 0, false
	}
	p.mu.Lock()
	done := p.state == read
	p.mu.Unlock()
	if done {
		p.discardRest()
	}
	result, _ := p.job.Wait() // Samples has given the error.
	if result.Exit == nil {
		return 0, false
	}
	return result.Exit.Status, true
}

// discardRest reads a live job to its end, which it cannot reach while its buffer is full.
// It then keeps the account of loss, which is unknown once the events are closed.
func (p *Profile) discardRest() {
	p.discarding.Do(func() {
		for range p.job.Records() {
		}
		p.settle(p.job.Loss())
	})
}
