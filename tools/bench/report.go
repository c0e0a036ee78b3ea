package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const leastSamples = 200_000

// profile records the calls workload with perf, once, and returns the file's name.
// perf makes it so that sideband gets no help from its own additions to the format.
func (b *bench) profile() (string, error) {
	const name = "calls.data"
	if _, err := os.Stat(filepath.Join(b.dir, name)); err == nil {
		return name, nil
	}
	calls, err := b.workload("calls")
	if err != nil {
		return "", err
	}
	for seconds := 11.0; ; seconds *= 2 {
		if _, err := output(b.command(b.perf, "record", "-e", "cpu-clock", "-F", "10000", "-g", "-o", name, calls, fmt.Sprint(seconds))); err != nil {
			return "", err
		}
		if samples, _, err := b.count(name); err != nil || samples >= leastSamples {
			return name, err
		}
		if seconds > 40 {
			return "", fmt.Errorf("%g seconds gave fewer than %d samples", seconds, leastSamples)
		}
	}
}

// count returns the samples that a recording has, and the records that it lost.
func (b *bench) count(name string) (samples, lost uint64, err error) {
	r, err := perfdata.Open(filepath.Join(b.dir, name))
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	tally := loss.NewTally(r)
	for raw, err := range r.Records() {
		if err != nil {
			return 0, 0, err
		}
		if raw.Type == record.TypeSample {
			samples++
		} else if decoded, err := r.Layout().Decode(raw); err == nil {
			tally.Add(decoded)
		}
	}
	return samples, tally.Account().LostSamples().N, nil
}

func (b *bench) report() error {
	name, err := b.profile()
	if err != nil {
		return err
	}
	samples, _, err := b.count(name)
	if err != nil {
		return err
	}
	err = b.race(fmt.Sprintf("Report on %d samples", samples),
		race{name: "report --no-children -g none", args: "report --stdio --no-children -g none -i " + name, runs: 11, faster: 5},
		race{name: "report with call graphs", args: "report --stdio -i " + name, runs: 3, faster: 30, memory: 0.5},
	)
	if err != nil {
		return err
	}
	if err := b.repeat(name, "tenfold.data", 10); err != nil {
		return err
	}
	costs, err := b.medians(3, []string{b.sideband, "report", "--stdio", "-i", name}, []string{b.sideband, "report", "--stdio", "-i", "tenfold.data"})
	if err != nil {
		return err
	}
	longer, larger := costs[1].wall.Seconds()/costs[0].wall.Seconds(), float64(costs[1].peak)/float64(costs[0].peak)
	fmt.Printf("  %-62s %v  %.1fx the time, %.2fx the memory  %s\n", "the same stacks, ten times the samples", costs[1], longer, larger,
		b.verdict("10x the time, 1.4x the memory", longer <= 10 && larger <= 1.4))
	return nil
}

// repeat copies a recording with each of its samples written several times.
func (b *bench) repeat(from, to string, times int) (err error) {
	r, err := perfdata.Open(filepath.Join(b.dir, from))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	f, err := os.Create(filepath.Join(b.dir, to))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	w, err := perfdata.NewWriter(f, r.Events(), *r.Header(), perfdata.Options{})
	if err != nil {
		return err
	}
	written := 0
	for raw, err := range record.Order(r.Records(), r.Layout()) {
		switch {
		case err != nil:
		case raw.Type == record.TypeSample:
			for _, raw := range slices.Repeat([]record.Raw{raw}, times) {
				err = errors.Join(err, w.WriteRaw(raw))
			}
			if written++; written%256 == 0 {
				err = errors.Join(err, w.EndRound())
			}
		case raw.Type < record.TypeAttr:
			err = w.WriteRaw(raw)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
