package serve

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/capture/offcpu"
	"github.com/sideband-perf/sideband/internal/replay/waits"
)

// A profileKind is what a profile weighs.
type profileKind struct {
	event  string             // names the profile's values
	adjust func(*capture.Job) // if set, it turns the job of a CPU profile into this kind's
	wall   bool               // it has running time beside the waits
}

func kinds() map[string]profileKind {
	return map[string]profileKind{
		"cpu":     {event: profileEvent},
		"off-cpu": {event: waits.EventName, adjust: addWaits},
		"wall":    {event: load.WallTitle, adjust: addWaits, wall: true},
	}
}

// addWaits only sums the short waits, so that a request cannot cost a busy service much.
func addWaits(job *capture.Job) { job.Waits = &offcpu.Options{Threshold: time.Millisecond} }

// narrow leaves a profile only the time that is of this kind.
func (k profileKind) narrow(p *load.Profile) {
	switch {
	case k.wall:
		p.Narrow(p.JoinWall())
	case p.WaitEvent() >= 0:
		p.Narrow(p.WaitEvent())
	}
}

func setKind(_ profileFlags, value string, request *profileRequest) error {
	kind, ok := kinds()[strings.ToLower(value)]
	if !ok {
		return fmt.Errorf("kind takes %s", strings.Join(slices.Sorted(maps.Keys(kinds())), ", "))
	}
	request.kind = kind
	return nil
}
