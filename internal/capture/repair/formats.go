package repair

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Formats says where the formats of a repaired file's tracepoints come from.
type Formats int

// The sources of formats.
const (
	Recorded     Formats = iota // or there are no tracepoints
	Borrowed                    // from the running kernel
	Placeholders                // made up, with no fields
)

// findFormats returns tracing data for events that have lost theirs, which perf writes
// last and cannot do without. It clears the names that this data will improve on.
func findFormats(events []perfdata.Event, layout *record.Layout, opening []record.Raw) ([]byte, Formats, error) {
	var specs []record.Spec
	var ids []uint64
	for i, e := range events {
		if e.Attr.Type != record.PMUTracepoint {
			continue
		}
		specs, ids = append(specs, record.Spec{Name: e.Name, Attr: e.Attr}), append(ids, e.Attr.Config)
		if e.Name == fmt.Sprint("unknown tracepoint ", e.Attr.Config) {
			events[i].Name = ""
		}
	}
	if len(specs) == 0 {
		return nil, Recorded, nil
	}
	if sameBoot(layout, opening) {
		if data, err := tracefs.TracingData(specs); err == nil {
			return data, Borrowed, nil
		}
	}
	data, err := tracefs.Placeholders(ids)
	return data, Placeholders, err
}

// sameBoot reports whether the recorded kernel had the running one's size and place. The
// place is usually chosen at random at each boot, and tracepoints keep their ids until the next.
func sameBoot(layout *record.Layout, opening []record.Raw) bool {
	system := synth.New(synth.Options{})
	return slices.ContainsFunc(opening, func(raw record.Raw) bool {
		decoded, _ := layout.Decode(raw)
		m, ok := decoded.(*record.Mmap)
		return ok && strings.HasPrefix(m.Path, synth.KernelName) && system.IsKernel(m)
	})
}
