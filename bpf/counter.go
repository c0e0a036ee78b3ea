//go:build linux

package bpf

import (
	"errors"
	"fmt"

	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// ErrInexact is matched by the error of a shared counter that has missed something, such
// as a task for which it had no room. From then on the counter gives no count.
var ErrInexact = errors.New("the count is no longer exact")

// UnavailableError says why BPF cannot count an event. A plain counter may be able to.
type UnavailableError struct {
	Event  string
	Reason string // one line, which does not name the event
	Err    error  // the cause, if there is one besides the reason
}

func (e *UnavailableError) Error() string {
	return fmt.Sprintf("cannot count %s through BPF: %s", e.Event, e.Reason)
}

// Unwrap returns Err.
func (e *UnavailableError) Unwrap() error { return e.Err }

func unavailable(spec record.Spec, cause error) error {
	event := spec.Name
	if event == "" {
		event = "the event"
	}
	return &UnavailableError{Event: event, Reason: cause.Error(), Err: cause}
}

// checkPerCPU refuses what a free-running counter on each CPU cannot stand in for.
func checkPerCPU(spec record.Spec, online perf.CPUs) error {
	switch {
	case spec.Tool != record.ToolNone:
		return errors.New("it is not a kernel event")
	case spec.Member:
		return errors.New("BPF cannot count a group together")
	case spec.Filter != "":
		return errors.New("BPF cannot apply a filter")
	case spec.Attr.Type == record.PMUBreakpoint || spec.Probe != nil || spec.PMU == "kprobe" || spec.PMU == "uprobe":
		return errors.New("a breakpoint or probe would fire in every task")
	case spec.CPUOnly || spec.Snapshot || spec.PerPackage:
		return errors.New("the event does not belong to a single CPU")
	case spec.CPUs != nil && !perf.NewCPUs(spec.CPUs...).Intersect(online).Equal(online):
		return errors.New("only some CPUs have the event")
	}
	return nil
}

// tally enables and disables totals that themselves never stop, by noting their values.
type tally struct {
	enabled bool
	closed  bool
	// sum is what was counted up to the last update, and seen the totals at that time.
	sum, seen []meter.Total
}

// update reads the totals, unless the tally is and stays disabled, and then sets the state.
func (t *tally) update(enable bool, read func() ([]meter.Total, error)) error {
	if t.closed {
		return perf.ErrClosed
	}
	if !t.enabled && !enable {
		return nil
	}
	now, err := read()
	if err != nil {
		return err
	}
	if t.enabled {
		for i := range t.sum {
			t.sum[i] = t.sum[i].Plus(now[i].Minus(t.seen[i]))
		}
	}
	t.enabled, t.seen = enable, now
	return nil
}

func totalOf(readings []perf.Reading, err error) (perf.Count, error) {
	if err != nil {
		return perf.Count{}, err
	}
	return perf.Total(readings), nil
}
