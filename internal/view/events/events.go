// Package events writes lists of events as perf list does: as a table, as names, or as JSON.
package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/eventlist"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/pmu"
)

// Marker is the kind of a USDT probe, whose Terms are its arguments. It belongs to a program, so no catalog lists it.
const Marker pmu.Kind = 255

func kindName(kind pmu.Kind) string {
	if kind == Marker {
		return "SDT event"
	}
	return eventlist.KindName(kind)
}

// names returns an event's names in perf's order, where a PMU event's short one is first.
func names(e pmu.Entry) (first, second string) {
	if e.Kind == pmu.Sysfs && e.Alias != "" {
		return e.Alias, e.Name
	}
	return e.Name, e.Alias
}

func encoding(e pmu.Entry) string {
	if e.Terms == "" || e.Kind == Marker {
		return e.Terms
	}
	return e.PMU + "/" + e.Terms + "/"
}

// Layout says what a table shows besides the events.
type Layout struct {
	Heading bool
	Forms   bool // how to write the events that have no names
	Details bool // the terms that each PMU event stands for
}

// Table returns a line for each event.
func Table(entries []pmu.Entry, layout Layout) []byte {
	var out []byte
	row := func(name, kind string) { out = fmt.Appendf(out, "  %-50s [%s]\n", safe.Text(name), kind) }
	rows := func(entries []pmu.Entry) {
		for _, e := range entries {
			name, other := names(e)
			if other != "" {
				name += " OR " + other
			}
			if e.Kind == pmu.Vendor {
				row(name, eventlist.KindName(e.Kind)+", "+safe.Text(e.PMU))
			} else {
				row(name, kindName(e.Kind))
			}
			out = appendDescription(out, e.Description)
			if layout.Details && e.Terms != "" {
				out = fmt.Appendf(out, "%8s%s\n", "", safe.Text(encoding(e)))
			}
		}
	}
	if layout.Heading && len(entries) > 0 {
		out = append(out, "\nList of pre-defined events (to be used in -e):\n\n"...)
	}
	split := slices.IndexFunc(entries, func(e pmu.Entry) bool { return e.Kind == pmu.Tracepoint })
	if split < 0 {
		split = len(entries)
	}
	rows(entries[:split])
	if layout.Forms {
		row("rNNN", "Raw hardware event descriptor")
		row("cpu/t1=v1[,t2=v2,t3 ...]/modifier", "Raw hardware event descriptor")
		row("mem:<addr>[/len][:access]", "Hardware breakpoint")
	}
	rows(entries[split:])
	return out
}

func appendDescription(out []byte, text string) []byte {
	if text == "" {
		return out
	}
	return fmt.Appendf(out, "%7s[%s]\n", "", safe.Text(strings.Join(strings.Fields(text), " ")))
}

// Names returns the events' names, on one line.
func Names(entries []pmu.Entry) []byte {
	var out []byte
	for _, e := range entries {
		out = append(out, safe.Text(e.Name)+" "...)
	}
	return append(out, '\n')
}

// JSON returns an array of the events, with the field names of perf's JSON.
func JSON(entries []pmu.Entry) ([]byte, error) {
	type event struct {
		Unit       string `json:",omitempty"`
		EventName  string
		EventAlias string `json:",omitempty"`
		ScaleUnit  string `json:",omitempty"`
		EventType  string
		Encoding   string `json:",omitempty"`

		BriefDescription string `json:",omitempty"`
	}
	events := make([]event, len(entries))
	for i, e := range entries {
		events[i] = event{Unit: e.PMU, EventType: kindName(e.Kind), Encoding: encoding(e)}
		events[i].EventName, events[i].EventAlias = names(e)
		events[i].BriefDescription = e.Description
		if e.Scale != 0 || e.Unit != "" {
			events[i].ScaleUnit = fmt.Sprintf("%G%s", cmp.Or(e.Scale, 1), e.Unit)
		}
	}
	out, err := json.MarshalIndent(events, "", "\t")
	return append(out, '\n'), err
}
