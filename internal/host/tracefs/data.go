package tracefs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// TracingData returns the formats of the tracepoints among specs, packed as
// perf.data's header feature 1 holds them, or nil if there are none. perf does not
// open a recording of tracepoints without it. A probe's spec must be that of its open event.
func TracingData(specs []record.Spec) ([]byte, error) {
	if !slices.ContainsFunc(specs, func(s record.Spec) bool { return s.Attr.Type == record.PMUTracepoint }) {
		return nil, nil
	}
	trace, err := Open()
	if err != nil {
		return nil, err
	}
	defer trace.Close()
	probes, _ := trace.listed(uprobeList) // these are only guesses
	kprobes, _ := trace.listed(kprobeList)
	points, err := identify(trace, specs, append(probes, kprobes...)...)
	if err != nil {
		return nil, err
	}
	return pack(trace, points)
}

// identify finds the tracepoint of each id. It tries the guesses and the spec's name
// first, since reading every id takes tens of milliseconds.
func identify(trace fs.FS, specs []record.Spec, guesses ...Tracepoint) ([]Tracepoint, error) {
	missing := map[uint64]bool{}
	var found []Tracepoint
	for _, spec := range specs {
		if spec.Attr.Type != record.PMUTracepoint {
			continue
		}
		missing[spec.Attr.Config] = true
		if parts := strings.FieldsFunc(spec.Name, func(r rune) bool { return r == ':' || r == '/' }); len(parts) > 1 {
			guesses = append(guesses, Tracepoint{parts[0], parts[1]})
		}
	}
	try := func(points []Tracepoint) error {
		for _, point := range points {
			if len(missing) == 0 {
				break
			}
			id, err := point.ID(trace)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err == nil && missing[id] {
				delete(missing, id)
				found = append(found, point)
			}
		}
		return nil
	}
	if err := try(guesses); err != nil || len(missing) == 0 {
		return found, err
	}
	all, err := Tracepoints(trace)
	if err == nil {
		err = try(all)
	}
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("tracefs has no tracepoint with id %d", slices.Min(slices.Collect(maps.Keys(missing))))
	}
	return found, err
}

// pack writes version 0.6 of the format, in this machine's byte order.
func pack(trace fs.FS, points []Tracepoint) ([]byte, error) {
	order := binary.NativeEndian
	bigEndian := byte(order.Uint16([]byte{0, 1}))
	out := append([]byte("\x17\x08\x44tracing0.6\x00"), bigEndian, strconv.IntSize/8)
	out = order.AppendUint32(out, uint32(os.Getpagesize()))
	for _, name := range []string{"header_page", "header_event"} {
		text, err := fs.ReadFile(trace, "events/"+name)
		if err != nil {
			return nil, err
		}
		out = append(order.AppendUint64(append(out, name+"\x00"...), uint64(len(text))), text...)
	}

	formats := map[string][][]byte{}
	for _, point := range points {
		text, err := point.read(trace, "format")
		if err != nil {
			return nil, fmt.Errorf("cannot read the format of %s: %w", point, err)
		}
		formats[point.System] = append(formats[point.System], text)
	}
	appendFormats := func(system string) {
		out = order.AppendUint32(out, uint32(len(formats[system])))
		for _, text := range formats[system] {
			out = append(order.AppendUint64(out, uint64(len(text))), text...)
		}
	}
	appendFormats("ftrace") // its own events come apart from the rest, and unnamed
	delete(formats, "ftrace")
	out = order.AppendUint32(out, uint32(len(formats)))
	for _, system := range slices.Sorted(maps.Keys(formats)) {
		out = append(out, system+"\x00"...)
		appendFormats(system)
	}

	out = order.AppendUint32(out, 0) // kallsyms: readers find symbols elsewhere
	// Without these, a field that points to a constant string prints as an address.
	// Lockdown withholds them, and the recording is still good.
	constants, _ := fs.ReadFile(trace, "printk_formats")
	out = append(order.AppendUint32(out, uint32(len(constants))), constants...)
	return order.AppendUint64(out, 0), nil // saved_cmdlines: it names other people's processes
}
