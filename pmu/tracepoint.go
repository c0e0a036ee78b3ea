package pmu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/record"
)

// tracepoints resolves system:name, where either part may have wildcards.
func (m *machine) tracepoints(ph phrase) ([]event, error) {
	trace, err := m.tracing()
	if err != nil {
		return nil, fmt.Errorf("cannot look up tracepoint %q: %w", ph.head.text+":"+ph.second.text, err)
	}
	var events []event
	add := func(point tracefs.Tracepoint) error {
		id, err := point.ID(trace)
		if errors.Is(err, fs.ErrNotExist) { // ftrace's own events have none
			return nil
		} else if err != nil {
			return err
		}
		e := newEvent(ph.spell(point.String()), record.PMUTracepoint, id)
		err = e.setTerms(ph.terms)
		events = append(events, e)
		return err
	}
	if err := add(tracefs.Tracepoint{System: ph.head.text, Name: ph.second.text}); err != nil || events != nil {
		return events, err
	}
	all, err := m.allTracepoints()
	if err != nil {
		return nil, err
	}
	for _, point := range all {
		if matchFold(ph.head.text, point.System) && matchFold(ph.second.text, point.Name) {
			if err := add(point); err != nil {
				return nil, err
			}
		}
	}
	if events == nil {
		return nil, m.unknownTracepoint(ph, all)
	}
	return events, nil
}

func (m *machine) allTracepoints() ([]tracefs.Tracepoint, error) {
	if m.points != nil {
		return m.points, nil
	}
	trace, err := m.tracing()
	if err != nil {
		return nil, err
	}
	m.points, err = tracefs.Tracepoints(trace)
	return m.points, err
}

func (m *machine) unknownTracepoint(ph phrase, all []tracefs.Tracepoint) error {
	typed := token{ph.head.text + ":" + ph.second.text, ph.head.offset}
	names := make([]string, len(all))
	for i, point := range all {
		names[i] = point.String()
		if matchFold(ph.head.text, point.System) {
			typed.offset = ph.second.offset
		}
	}
	const advice = "\nTo see this machine's tracepoints: sideband list tracepoint"
	if strings.ContainsAny(typed.text, "*?[") {
		return typed.errorf("no tracepoint matches %q"+advice, typed.text)
	}
	err := typed.unknownf(names, "unknown tracepoint %q"+advice, typed.text)
	err.Suggestion = cmp.Or(m.tracepointCalled(ph.second.text), err.Suggestion)
	return err
}

// tracepointCalled returns the full name of a tracepoint whose system was left out
// or mistaken, or "".
func (m *machine) tracepointCalled(name string) string {
	all, _ := m.allTracepoints() // a suggestion is not worth an error
	for _, point := range all {
		if strings.EqualFold(point.Name, name) {
			return point.String()
		}
	}
	return ""
}
