// Package counting opens the counters of one stat run, plain, shared and per BPF
// program, and turns what they read into rows.
package counting

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/meter"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// Request says what to count.
type Request struct {
	Specs []record.Spec
	// Targets are counted together. Of several, those that have exited are left out.
	Targets   []perf.Target
	OnExec    bool // start at the exec of the target, which is a held command
	NoInherit bool

	Registry      string // of shared counters; "" for perf's
	RequireShared bool   // fail where a shared spec would fall back to a plain counter

	// Programs, if there are any, are counted in place of Targets.
	Programs []bpf.ProgramID
}

// DropSampling removes an event's terms about sampling. They add nothing to a count, and a period would throttle it.
func DropSampling(spec *record.Spec) {
	spec.Attr.SamplePeriod = 0
	spec.Attr.SampleType = 0
	spec.Attr.Flags &^= record.FlagFreq
}

// The values of a row's source.
const (
	// SourcePlain marks the count of an ordinary counter.
	SourcePlain = "perf_event"
	sourceBPF   = "bpf"

	// SourceTool marks a figure that is measured without the kernel.
	SourceTool = "tool"
)

// Event is a spec as it was opened.
type Event struct {
	Spec    record.Spec
	Source  string
	Program result.Program
	Err     error  // why there is no count
	AtLeast string // why the count is only a lower bound
	Inexact string // why it may be too high or too low

	raw *rawCounter // if set, it gives the values, and the plain counters only the times
}

// A line is an event with the counters behind it, one for each target.
type line struct {
	Event
	asked    string // the name before any fallback
	counters []perf.Counter
	// measure, if set, gives the count in place of counters.
	measure func() (uint64, error)
}

// A part is something that is switched and closed as one.
type part interface {
	Enable() error
	Disable() error
	Close() error
}

// Set is the open counters of a request. It starts disabled.
type Set struct {
	// Notices tell of each fallback that was taken. Show them to the user.
	Notices []string
	// Baselines tell what measuring adds to the counts of each BPF program. They differ from run to run.
	Baselines []string

	lines []*line
	parts []part

	programs  []*measuredProgram
	tailCalls meter.TailCalls

	enabled time.Duration // up to the last Disable
	since   time.Time     // zero while disabled
}

// Open opens the counters. An event that the machine lacks is kept, with its Err set.
func Open(r Request) (*Set, error) {
	s := new(Set)
	open := s.openTargets
	if len(r.Programs) > 0 {
		open = s.openPrograms
	}
	if err := open(r); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Set) add(spec record.Spec, source string) *line {
	if spec.Tool != record.ToolNone {
		source = SourceTool
	}
	l := &line{Event: Event{Spec: spec, Source: source}, asked: spec.Name}
	s.lines = append(s.lines, l)
	return l
}

func (s *Set) openTargets(r Request) error {
	for _, spec := range r.Specs {
		s.add(spec, SourcePlain)
	}
	refused, err := s.openShared(r)
	if err != nil {
		return err
	}
	plainErr := s.openPlain(r)
	// An event that no counter can count has not fallen back.
	refused = slices.DeleteFunc(refused, func(r refusal) bool { return r.line.Err != nil })
	if r.RequireShared && len(refused) > 0 {
		first := describe("cannot count %s through BPF: %s", refused)[0]
		return fmt.Errorf("%s.\nTo fall back to plain counters, leave out =require", first)
	}
	s.Notices = append(describe("cannot count %s through BPF: %s. Using plain counters.", refused), s.Notices...)
	return plainErr
}

// openPlain opens the events that BPF does not serve. If there are none it opens nothing.
func (s *Set) openPlain(r Request) error {
	var lines []*line
	var specs []record.Spec
	for _, l := range s.lines {
		if l.Source == SourcePlain {
			lines = append(lines, l)
			specs = append(specs, l.Spec)
		}
	}
	if len(specs) == 0 {
		return nil
	}
	options := perf.Options{NoInherit: r.NoInherit, OnExec: r.OnExec, KeepUnsupported: true}
	for _, target := range r.Targets {
		list, err := perf.Open(target, specs, options)
		if r.mayLeaveOut(err) {
			continue
		}
		if err != nil {
			return err
		}
		s.parts = append(s.parts, list)
		for _, fallback := range list.Fallbacks() {
			s.notice(fallback.Message)
		}
		for i, event := range list.Events() {
			// A unit that follows no task counts the same for every target.
			if l := lines[i]; len(l.counters) == 0 || !l.Spec.CPUOnly {
				asked := l.Spec.Attr
				l.Spec = event.Spec()
				// A generic event may be opened as its unit's own, and still has the same ratios to its peers.
				if asked.Type == record.PMUHardware {
					l.Spec.Attr.Type = asked.Type
					l.Spec.Attr.Config = asked.Config
				}
				l.Err = event.Err()
				l.counters = append(l.counters, event)
			}
		}
	}
	s.openRaw(r, lines)
	return nil
}

func (r Request) mayLeaveOut(err error) bool { return len(r.Targets) > 1 && errors.Is(err, unix.ESRCH) }

func (s *Set) notice(text string) {
	if !slices.Contains(s.Notices, text) {
		s.Notices = append(s.Notices, text)
	}
}

// Begin notes that counting starts now. Enable calls it; for counters that start at an exec, the caller does.
func (s *Set) Begin() {
	if s.since.IsZero() {
		s.since = time.Now()
	}
}

// Enable starts every counter.
func (s *Set) Enable() error {
	s.Begin()
	return s.each(part.Enable)
}

// Disable stops every counter, in the order of Enable, so that all cover spans of one length.
func (s *Set) Disable() error {
	s.enabled = s.span()
	s.since = time.Time{}
	return s.each(part.Disable)
}

func (s *Set) span() time.Duration {
	if s.since.IsZero() {
		return s.enabled
	}
	return s.enabled + time.Since(s.since)
}

// ErrNoEvent reports a name that none of the events has.
var ErrNoEvent = errors.New("no such event is being counted")

// Switch starts or stops the events of one name, each with its group.
func (s *Set) Switch(name string, on bool) error {
	act := perf.Counter.Disable
	if on {
		act = perf.Counter.Enable
	}
	var errs []error
	for _, l := range s.lines {
		if l.Spec.Name == name || l.asked == name {
			for _, counter := range l.counters {
				errs = append(errs, act(counter))
			}
			if l.raw != nil {
				errs = append(errs, l.raw.hits.Switch(on))
			}
		}
	}
	if len(errs) == 0 {
		return ErrNoEvent
	}
	if on {
		s.Begin()
	}
	return join(errs)
}

// Close releases the counters, the newest first: to detach the oldest BPF program from
// a tracepoint while others remain makes the kernel wait for RCU each time.
func (s *Set) Close() error {
	slices.Reverse(s.parts)
	return s.each(part.Close)
}

func (s *Set) each(act func(part) error) error {
	var errs []error
	for _, p := range s.parts {
		errs = append(errs, act(p))
	}
	return join(errs)
}

// join joins errors, but for those that say a counter is no longer exact. That counter's row shows the reason.
func join(errs []error) error {
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, bpf.ErrInexact) })...)
}
