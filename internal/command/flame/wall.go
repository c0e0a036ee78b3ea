package flame

import (
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/record"
)

// aimAtWall makes a job sample a clock: no other event's periods can be added to the time of waits.
func aimAtWall(job *capture.Job) error {
	if len(job.Events) > 0 {
		return cli.Usagef("--wall samples cpu-clock, and cannot be combined with -e")
	}
	job.Events = []capture.EventList{{Text: "cpu-clock"}}
	job.Sampling.Flags |= record.FlagExcludeIdle
	return nil
}

// joinWall leaves each recording one event, which has both its running and its waiting time.
func joinWall(recordings ...*reading.Recording) error {
	for _, r := range recordings {
		if r == nil {
			continue
		}
		if err := r.CheckWall(); err != nil {
			return err
		}
		r.Narrow(r.JoinWall())
	}
	return nil
}
