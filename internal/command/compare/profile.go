package compare

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/change"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/flame"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/command/recordcmd"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/perfdata"
)

// These bound the rounds that are sampled. All their profiles are held in memory.
const (
	usualSampledRounds = 30
	mostSampledRounds  = 200
)

// sample records both commands in turn. These runs are apart from the measured ones, which sampling would slow.
func (c *comparison) sample(report *change.Report) (*change.Profile, error) {
	dir, err := os.MkdirTemp("", "sideband-compare")
	if err != nil {
		return nil, fmt.Errorf("%w. Name another folder in TMPDIR", err)
	}
	defer os.RemoveAll(dir)
	rounds := c.rounds
	if rounds == 0 {
		rounds = max(report.Rounds, usualSampledRounds)
	}
	schedule := c.schedule(min(rounds, mostSampledRounds))
	var round, first [2]*reading.Recording
	var sides [2][]*load.Profile
	runs, stop := c.showProgress("Sampling", schedule)
	_, err = schedule.Play(func(side int) (err error) {
		defer runs.Add(1)
		round[side], err = c.recordNamed(side, filepath.Join(dir, "perf.data"))
		return err
	}, func(rounds int) (bool, error) {
		if rounds == 1 {
			first = round
		}
		for side, r := range round {
			sides[side] = append(sides[side], r.Profile)
		}
		return false, nil
	})
	stop()
	if err != nil {
		return nil, err
	}
	return c.explain(report, sides, first)
}

// explain compares the sampled runs by function, and writes the page. first is the first run of each side.
func (c *comparison) explain(report *change.Report, sides [2][]*load.Profile, first [2]*reading.Recording) (*change.Profile, error) {
	var pools [2]*reading.Recording
	for side, line := range report.Commands {
		pool := load.Pool(fmt.Sprintf("%s (%d runs together)", line, len(sides[side])), sides[side])
		if len(pool.Cells) == 0 {
			return nil, fmt.Errorf("no run gave a sample, so there is no profile: %s", line)
		}
		pools[side] = &reading.Recording{Profile: pool, Reader: first[side].Reader}
	}
	events, err := load.Align(pools[change.Old].Profile, pools[change.New].Profile, c.notice)
	if err != nil {
		return nil, err
	}
	histograms := make([][]*aggregate.Histogram, len(sides))
	for side, profiles := range sides {
		shape := aggregate.Options{Events: []int{events[0][side]}, Keys: []aggregate.Key{aggregate.Object, aggregate.Symbol}}
		for _, p := range profiles {
			histograms[side] = append(histograms[side], aggregate.NewHistogram(p.Profile, shape))
		}
	}
	pool, event := pools[change.New], events[0][change.New]
	profile := change.NewProfile(aggregate.CompareAll(histograms)[0], pool.Event(event).Name, pool.Unit(event))
	if c.page != "" {
		err = flame.WriteComparison(c.cmd, c.page, pools[change.Old], pools[change.New])
	}
	return profile, err
}

// recordNamed samples one run. It does without stacks until a run shows that they are needed, and repeats that one.
func (c *comparison) recordNamed(side int, path string) (*reading.Recording, error) {
	if c.page != "" || c.hasRuntime {
		return c.record(side, path, c.notice)
	}
	var mu sync.Mutex
	var held []string
	r, err := c.record(side, path, func(text string) {
		mu.Lock()
		defer mu.Unlock()
		held = append(held, text)
	})
	if err == nil && slices.ContainsFunc(r.Frames, isRuntime) {
		c.hasRuntime = true
		return c.record(side, path, c.notice)
	}
	for _, text := range held {
		c.notice(text)
	}
	return r, err
}

func isRuntime(f stack.Frame) bool {
	return f.Object == "libjvm.so" || f.Symbol == "_PyEval_EvalFrameDefault"
}

// record samples one run. Its profile outlasts the files, which are closed.
func (c *comparison) record(side int, path string, notice func(string)) (*reading.Recording, error) {
	job := capture.Job{
		Events: []capture.EventList{{Text: "cpu-clock"}},
		NoBPF:  true,
		Output: capture.Output{Path: path},
		Notice: notice,
	}
	if len(c.events) > 0 {
		job.Events[0].Text = c.events[0]
	}
	needs := load.Needs{Keys: []aggregate.Key{aggregate.Symbol}}
	if c.page != "" || c.hasRuntime {
		job.Sampling = recorder.Sampling{CallGraph: true, StackMethod: recorder.Unwound}
	}
	if c.page != "" {
		needs = flame.Needs()
	}
	var err error
	if job.Command, err = c.trial.Command(side); err != nil {
		return nil, err
	}
	_, err = recordcmd.Record(c.cmd, job)
	select {
	case c.interrupt = <-c.interrupts:
		return nil, change.ErrInterrupted
	default:
	}
	if status, failed := errors.AsType[cli.Status](err); failed {
		return nil, c.trial.Failure(side, int(status))
	} else if err != nil {
		return nil, err
	}
	reader, err := perfdata.Open(path)
	if err != nil {
		return nil, err
	}
	profile, err := load.Request{Name: "a run", Notice: notice}.Load(reader, needs)
	if err != nil {
		return nil, errors.Join(err, reader.Close())
	}
	r := &reading.Recording{Profile: profile, Reader: reader}
	err = r.Close()
	profile.Names = nil // Its symbol tables may be large.
	return r, err
}
