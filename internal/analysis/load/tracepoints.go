package load

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/record"
)

// Tracepoint is an event that a sink knows, with the fields that it reads.
type Tracepoint struct {
	Name   string // empty for an event that it does not know
	Fields []tracefmt.Field
}

// Int returns the field at an index as a signed number, or 0 if the sample is too short for it.
func (t *Tracepoint) Int(index int, e *replay.Event) int64 {
	n, _ := t.Fields[index].Int(e.Fields.Raw)
	return n
}

// Uint is like Int, for an address or flags.
func (t *Tracepoint) Uint(index int, e *replay.Event) uint64 {
	n, _ := t.Fields[index].Uint(e.Fields.Raw)
	return n
}

// Tracepoints finds the events that a sink knows among those of a recording.
type Tracepoints struct {
	// Wanted has the names of the fields, by the tracepoint's name.
	Wanted map[string][]string

	formats tracefmt.Formats
	byIndex []Tracepoint
	unknown Tracepoint
}

// follow takes in the events that are new in a batch.
func (t *Tracepoints) follow(b *replay.Batch) error {
	for _, event := range b.Recording.Events[len(t.byIndex):] {
		var found Tracepoint
		name := event.Name
		for wanted := range t.Wanted { // Terms and modifiers may follow the name.
			if strings.HasPrefix(name, wanted+"/") || strings.HasPrefix(name, wanted+":") {
				name = wanted
			}
		}
		if fields, ok := t.Wanted[name]; ok && event.Attr.Type == record.PMUTracepoint {
			if event.Attr.Flags&record.FlagFreq != 0 || event.Attr.SamplePeriod > 1 {
				return fmt.Errorf("the recording has only some hits of %s. Record without -F and -c", name)
			}
			format, err := t.formats.Of(b.Recording.Header.TracingData, event.Attr.Config)
			if format == nil {
				return fmt.Errorf("cannot read the fields of %s: %w", name, err)
			}
			found.Name = name
			for _, fieldName := range fields {
				field, ok := format.Field(fieldName)
				if !ok {
					return fmt.Errorf("the recording's %s has no field %s", name, fieldName)
				}
				found.Fields = append(found.Fields, field)
			}
		}
		t.byIndex = append(t.byIndex, found)
	}
	return nil
}

// Of returns a sample's tracepoint, which has no name if it is not wanted.
func (t *Tracepoints) Of(e *replay.Event) *Tracepoint {
	// A member of a group has the leader's sample, whose data is not its own.
	if int(e.Index) >= len(t.byIndex) || e.Fields.Event != int(e.Index) || len(e.Fields.Raw) == 0 {
		return &t.unknown
	}
	return &t.byIndex[e.Index]
}

// Has reports whether the recording has a tracepoint that is wanted.
func (t *Tracepoints) Has(name string) bool {
	return slices.ContainsFunc(t.byIndex, func(found Tracepoint) bool { return found.Name == name })
}

// Each passes every batch of a session to use, and then tells what the recording lacks. It
// stops at the first error of use.
func (t *Tracepoints) Each(r *Request, source Source, s *session.Session, use func(*replay.Batch) error) error {
	defer r.WarnOfDamage(source)
	for b, err := range s.Batches() {
		if err == nil {
			err = t.follow(b)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		if err := use(b); err != nil {
			return err
		}
	}
	r.WarnOfGaps(source, s)
	return nil
}
