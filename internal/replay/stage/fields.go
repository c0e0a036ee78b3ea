package stage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// FieldUse says what to make of tracepoints' fields. A field is named as FIELD,
// EVENT.FIELD or SYSTEM:EVENT.FIELD.
type FieldUse struct {
	Labels  []string         // each field becomes the label of that name; [label.Trace] is the whole text
	Weight  string           // if set, the field that replaces the period
	Symbols tracefmt.Symbols // all cores call it
}

// Fields is a parallel stage that turns fields into labels and weights. A negative weight,
// which is mostly an error, counts as 0. An event without the field keeps its periods.
func Fields(use FieldUse) func() replay.Stage {
	return func() replay.Stage {
		f := &fields{FieldUse: use, printer: tracefmt.NewPrinter(use.Symbols)}
		return f.process
	}
}

type fields struct {
	FieldUse
	formats tracefmt.Formats
	printer *tracefmt.Printer
	events  []eventFields
	text    []byte
}

// eventFields are the wanted fields that one event has.
type eventFields struct {
	format *tracefmt.Format
	labels []labelField
	weight tracefmt.Field
	unit   unit.Unit
}

type labelField struct {
	name  string
	field tracefmt.Field
}

func (f *fields) process(b *replay.Batch) {
	for _, event := range b.Recording.Events[min(len(f.events), len(b.Recording.Events)):] {
		f.events = append(f.events, f.find(event, b.Recording.Header.TracingData))
	}
	for i := range b.Events {
		e := &b.Events[i]
		if e.Other == nil && int(e.Index) < len(f.events) {
			f.apply(e, &f.events[e.Index])
		}
	}
}

func (f *fields) find(event perfdata.Event, tracingData []byte) eventFields {
	found := eventFields{format: formatOf(&f.formats, event, tracingData)}
	for _, name := range f.Labels {
		field, ok := fieldOf(found.format, event.Name, name)
		if ok || name == label.Trace && found.format != nil {
			found.labels = append(found.labels, labelField{name, field})
		}
	}
	found.weight, _ = fieldOf(found.format, event.Name, f.Weight)
	if countsBytes(event.Name, found.weight.Name()) {
		found.unit = unit.Bytes
	}
	return found
}

func (f *fields) apply(e *replay.Event, found *eventFields) {
	for _, l := range found.labels {
		ok := true
		if l.name == label.Trace {
			f.text, _ = f.printer.Append(f.text[:0], found.format, e.Fields.Raw)
		} else {
			f.text, ok = f.printer.AppendField(f.text[:0], found.format, l.field, e.Fields.Raw)
		}
		if ok {
			e.Labels = e.Labels.With(l.name, string(f.text))
		}
	}
	if found.weight.Kind() != tracefmt.Missing {
		value, _ := found.weight.Uint(e.Fields.Raw)
		e.Weight *= value // With -c N, a sample stands for N hits.
		e.Unit = found.unit
	}
}

// formatOf returns nil for an event that is no tracepoint, or whose format the recording lacks.
func formatOf(formats *tracefmt.Formats, event perfdata.Event, tracingData []byte) *tracefmt.Format {
	if event.Attr.Type != record.PMUTracepoint {
		return nil
	}
	format, _ := formats.Of(tracingData, event.Attr.Config)
	return format
}

// fieldOf returns the field that a name means in an event, whose format may be nil.
func fieldOf(format *tracefmt.Format, event, name string) (tracefmt.Field, bool) {
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		if !strings.Contains(strings.ToLower(":"+event+":"), strings.ToLower(":"+name[:dot]+":")) {
			return tracefmt.Field{}, false
		}
		name = name[dot+1:]
	}
	if format == nil {
		return tracefmt.Field{}, false
	}
	if field, ok := format.Field(name); ok {
		return field, true
	}
	for field := range format.Fields() {
		if strings.EqualFold(field.Name(), name) {
			return field, true
		}
	}
	return tracefmt.Field{}, false
}

// countsBytes reports whether a field is known to be a size.
func countsBytes(event, field string) bool {
	call := event[strings.LastIndexByte(event, '_')+1:]
	transfers := slices.Contains([]string{"read", "write", "pread64", "pwrite64", "sendto", "recvfrom"}, call)
	size := slices.Contains([]string{"count", "len", "size", "ret"}, field)
	return strings.Contains(field, "bytes") || strings.HasPrefix(event, "syscalls:") && transfers && size
}

// FieldError reports a name that is of no use in a recording.
type FieldError string

func (e FieldError) Error() string { return string(e) }

// IsUsage makes a command treat the error as a wrong command line.
func (FieldError) IsUsage() bool { return true }

// FindField returns the field that a name means in each event, or the zero Field where it
// means none. It fails if no event has it, and then lists the fields that there are.
func FindField(events []perfdata.Event, tracingData []byte, name string) ([]tracefmt.Field, error) {
	var formats tracefmt.Formats
	var others []string
	found := make([]tracefmt.Field, len(events))
	some := false
	for i, event := range events {
		format := formatOf(&formats, event, tracingData)
		if format == nil {
			continue
		}
		field, ok := fieldOf(format, event.Name, name)
		found[i] = field
		some = some || ok || name == label.Trace
		for other := range format.Fields() {
			others = append(others, other.Name())
		}
	}
	slices.Sort(others)
	others = slices.Compact(others)
	const listed = 40
	switch {
	case some:
		return found, nil
	case len(others) == 0:
		return nil, FieldError("the recording has no tracepoint with fields")
	case len(others) > listed:
		others = append(others[:listed], "and more")
	}
	return nil, FieldError(fmt.Sprint("the tracepoints' fields are ", strings.Join(others, ", ")))
}
