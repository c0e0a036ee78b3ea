package header

import (
	"fmt"
	"strings"

	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// ListStyle says what [List] shows besides names. The first field that is set counts.
type ListStyle struct{ Groups, Attrs, Rates bool }

// List returns the events as perf evlist prints them, one a line.
func List(events []perfdata.Event, style ListStyle) string {
	var out strings.Builder
	if style.Groups {
		for _, g := range Groups(events) {
			out.WriteString(safe.Text(g.String()) + "\n")
		}
		return out.String()
	}
	for _, e := range events {
		line := e.Name
		switch {
		case style.Attrs:
			line += ": " + Attr(e, ": ")
		case style.Rates && e.Attr.Flags&record.FlagFreq != 0:
			line += fmt.Sprintf(": sample_freq=%d", e.Attr.SamplePeriod)
		case style.Rates:
			line += fmt.Sprintf(": sample_period=%d", e.Attr.SamplePeriod)
		}
		out.WriteString(safe.Text(line) + "\n")
	}
	return out.String()
}
