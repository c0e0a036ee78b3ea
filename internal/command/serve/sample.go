package serve

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/view/pprof"
	"github.com/sideband-perf/sideband/perfdata"
)

// take returns a profile in pprof's format. The samples wait in a file that has no name.
func (p *profiler) take(ctx context.Context, length time.Duration) ([]byte, error) {
	file, err := os.CreateTemp("", "sideband-profile")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	profile := &pprof.Profile{Clock: true}
	if err := p.record(ctx, length, file, profile); err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	r, err := perfdata.NewReader(file)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return p.encode(r, profile)
}

// record samples into file, and tells profile when that was.
func (p *profiler) record(ctx context.Context, length time.Duration, file *os.File, profile *pprof.Profile) error {
	if err := p.checkProcess(); err != nil {
		return err
	}
	job := p.job
	job.Duration = length
	job.Output.File = file
	result, err := job.Run(ctx)
	if err != nil {
		return err
	}
	profile.Event = profileEvent
	profile.Start = result.Start
	profile.Duration = result.Duration
	return ctx.Err()
}

// encode names the samples. What report would warn of becomes the profile's comments.
func (p *profiler) encode(r *perfdata.Reader, profile *pprof.Profile) ([]byte, error) {
	var quiet cobra.Command
	quiet.SetErr(io.Discard)
	warnings := cli.HoldNotices(&quiet)
	var flags reading.Flags
	flags.RegisterNames(&quiet)
	flags.Input.Path = "the profile"
	read, err := flags.Load(&quiet, r, reading.Needs{Keys: []aggregate.Key{aggregate.Comm, aggregate.TID}, Stacks: true, Names: true})
	if err != nil {
		return nil, err
	}
	p.add(read.Session.Loss.Account())
	profile.Contexts, profile.Cells, profile.Stacks, profile.Names = read.Contexts, read.Cells, read.Session.Stacks, read.Session
	profile.Comments = warnings.Notices()
	var encoded bytes.Buffer
	err = errors.Join(pprof.Write(&encoded, profile), read.Session.Close())
	return encoded.Bytes(), err
}
