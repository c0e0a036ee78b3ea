package recorder

import (
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Feed is a BPF program that writes a recording's samples, to its one bpf-output event.
// The samples that its methods return are recorded too.
type Feed interface {
	// Start begins to write. The rings are enabled by then.
	Start(FeedTarget) ([]record.Sample, error)
	// Stop ends the writing, before the last round.
	Stop() ([]record.Sample, error)
}

// FeedTarget says whom a feed follows, and where it writes.
type FeedTarget struct {
	perf.Target
	Held, NoInherit bool              // as in [Options]
	Rings           []perf.Descriptor // one for each CPU
}

// sampledTarget returns where to open the samples' events. A program can write only to an
// event that is active, which an inherited one's parent is not.
func (r *Recorder) sampledTarget() perf.Target {
	if r.options.Feed == nil {
		return r.target
	}
	return perf.Target{CPUs: r.target.CPUs}
}

func (r *Recorder) startFeed() error {
	if err := r.Enable(); err != nil {
		return err
	}
	target := FeedTarget{r.target, r.options.Held, r.options.NoInherit, r.events[0].Descriptors}
	target.Cgroup = r.events[0].Spec.Cgroup
	samples, err := r.options.Feed.Start(target)
	if err != nil {
		return err
	}
	return r.writeFed(samples)
}

func (r *Recorder) stopFeed() error {
	if r.options.Feed == nil {
		return nil
	}
	samples, err := r.options.Feed.Stop()
	if err != nil {
		return err
	}
	return r.writeFed(samples)
}

func (r *Recorder) writeFed(samples []record.Sample) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range samples {
		s := &samples[i]
		s.ID = r.events[0].Descriptors[0].ID
		if err := r.write(s); err != nil {
			return err
		}
		r.countSample(r.scratch)
	}
	return nil
}
