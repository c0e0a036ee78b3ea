package serve

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/view/pprof"
	"github.com/sideband-perf/sideband/perfdata"
)

// take returns a profile in pprof's format. The samples wait in a file that has no name.
func (p *profiler) take(ctx context.Context, request *profileRequest) ([]byte, error) {
	file, err := os.CreateTemp("", "sideband-profile")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	profile := &pprof.Profile{Unit: unit.Nanoseconds}
	if err := p.record(ctx, request, file, profile); err != nil {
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
	return p.encode(r, request.kind, profile)
}

// record samples into file, and tells profile when that was.
func (p *profiler) record(ctx context.Context, request *profileRequest, file *os.File, profile *pprof.Profile) error {
	if err := p.checkProcess(); err != nil {
		return err
	}
	job := p.job
	request.apply(&job)
	job.Notice = commenter(profile, p.notice)
	job.Duration = time.Duration(request.seconds) * time.Second
	job.Output.File = file
	result, err := job.Run(ctx)
	if err != nil {
		return err
	}
	profile.Event = request.kind.event
	profile.Start = result.Start
	profile.Duration = result.Duration
	return ctx.Err()
}

// encode names the samples. What report would warn of becomes the profile's comments.
func (p *profiler) encode(r *perfdata.Reader, kind profileKind, profile *pprof.Profile) ([]byte, error) {
	request := load.Request{Name: "the profile", Inline: true, Notice: commenter(profile, func(string) {})}
	needs := load.Needs{Keys: []aggregate.Key{aggregate.Comm, aggregate.TID}, Stacks: true, Lines: true, Labels: true}
	needs.Wall = kind.wall
	read, err := request.Load(r, needs)
	if err != nil {
		return nil, err
	}
	p.add(read.Loss)
	kind.narrow(read)
	profile.Profile = read.Profile
	var encoded bytes.Buffer
	err = errors.Join(pprof.Write(&encoded, profile), read.Close())
	return encoded.Bytes(), err
}

// commenter returns a function that adds a notice to the profile's comments, and passes it on.
// Any goroutine may call it.
func commenter(profile *pprof.Profile, next func(string)) func(string) {
	var mu sync.Mutex
	return func(text string) {
		mu.Lock()
		defer mu.Unlock()
		profile.Comments = append(profile.Comments, forServe(text))
		next(text)
	}
}
