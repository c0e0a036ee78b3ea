package counting

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/record"
)

// Mixed is why a shared count is inexact once [bpf.Shared.Mixed] is true.
const Mixed = "the kernel did not report every context switch"

// MixedNotice says what [Mixed] means for the counts.
const MixedNotice = Mixed + ", so shared counts of tasks and cgroups " +
	"may hold some work of others, or lack some of their own. Plain counters are exact."

// A mixable is a counter that depends on the kernel's reports of context switches.
type mixable interface{ Mixed() bool }

// inexact returns why the line's last reading may be too high or too low, or "".
func (l *line) inexact() string {
	for _, counter := range l.counters {
		if shared, ok := counter.(mixable); ok && shared.Mixed() {
			return Mixed
		}
	}
	return ""
}

// A refusal says why BPF does not count a line.
type refusal struct {
	line   *line
	reason string
}

// describe returns one message for each reason among the refusals. The format takes the events and the reason.
func describe(format string, refused []refusal) []string {
	var reasons, messages []string
	events := make(map[string][]string)
	for _, r := range refused {
		if events[r.reason] == nil {
			reasons = append(reasons, r.reason)
		}
		if name := r.line.Spec.Name; !slices.Contains(events[r.reason], name) {
			events[r.reason] = append(events[r.reason], name)
		}
	}
	for _, reason := range reasons {
		names := strings.Join(events[reason], ", ")
		messages = append(messages, fmt.Sprintf(format, names, strings.TrimSuffix(reason, ".")))
	}
	return messages
}

// reasonOf returns the reason, if err says that BPF cannot serve where a plain counter may.
func reasonOf(err error) (string, bool) {
	if unavailable, ok := errors.AsType[*bpf.UnavailableError](err); ok {
		return unavailable.Reason, true
	}
	return "", false
}

// openShared opens the shared specs that BPF can serve, and returns the others.
func (s *Set) openShared(r Request) (refused []refusal, err error) {
	// The cgroups of one event are opened together, and then need only one BPF program.
	type key struct {
		attr   record.Attr
		name   string
		filter string
	}
	var batches [][]*line
	byEvent := make(map[key]int)
	for i, l := range s.lines {
		k := key{l.Spec.Attr, l.Spec.Name, l.Spec.Filter}
		batch, found := byEvent[k]
		switch {
		case !l.Spec.Shared || l.Source == SourceTool:
		case l.Spec.Member || i+1 < len(s.lines) && s.lines[i+1].Spec.Member:
			refused = append(refused, refusal{l, "shared counters cannot be scheduled as a group"})
		case l.Spec.Cgroup == "":
			batches = append(batches, []*line{l})
		case found:
			batches[batch] = append(batches[batch], l)
		default:
			byEvent[k] = len(batches)
			batches = append(batches, []*line{l})
		}
	}
	for _, batch := range batches {
		err := s.share(r, batch)
		if reason, ok := reasonOf(err); ok {
			for _, l := range batch {
				refused = append(refused, refusal{l, reason})
			}
		} else if err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// share opens lines that differ only in their cgroup: on every target, or on none.
func (s *Set) share(r Request, lines []*line) error {
	opened, err := openBatch(r, lines)
	for i, counter := range opened {
		if err != nil {
			err = errors.Join(err, counter.Close())
			continue
		}
		l := lines[i%len(lines)]
		l.Source = sourceBPF
		l.counters = append(l.counters, counter)
		s.parts = append(s.parts, counter)
	}
	return err
}

// openBatch returns what it has opened even if it fails.
func openBatch(r Request, lines []*line) (opened []*bpf.Shared, err error) {
	spec := lines[0].Spec
	options := bpf.SharedOptions{Registry: r.Registry, NoInherit: r.NoInherit, OnExec: r.OnExec}
	if spec.Cgroup != "" {
		cgroups := make([]string, len(lines))
		for i, l := range lines {
			cgroups[i] = l.Spec.Cgroup
		}
		return bpf.OpenSharedCgroups(r.Targets[0].CPUs, cgroups, spec, options)
	}
	for _, target := range r.Targets {
		counter, err := bpf.OpenShared(target, spec, options)
		if r.mayLeaveOut(err) {
			continue
		}
		if err != nil {
			return opened, err
		}
		opened = append(opened, counter)
	}
	return opened, nil
}
