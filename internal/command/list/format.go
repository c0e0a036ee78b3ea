package list

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/safe"
	"github.com/sideband-perf/sideband/pmu"
)

func kindName(kind pmu.Kind) string {
	return [...]string{
		pmu.Hardware:   "Hardware event",
		pmu.Software:   "Software event",
		pmu.Tool:       "Tool event",
		pmu.Cache:      "Hardware cache event",
		pmu.Sysfs:      "Kernel PMU event",
		pmu.Tracepoint: "Tracepoint event",
	}[kind]
}

// names returns an event's names in perf's order, where a PMU event's short one is first.
func names(e pmu.Entry) (first, second string) {
	if e.Kind == pmu.Sysfs && e.Alias != "" {
		return e.Alias, e.Name
	}
	return e.Name, e.Alias
}

func encoding(e pmu.Entry) string {
	if e.Terms == "" {
		return ""
	}
	return e.PMU + "/" + e.Terms + "/"
}

type table struct {
	heading bool
	forms   bool // show how to write the events that have no names
	details bool
}

func formatTable(entries []pmu.Entry, t table) []byte {
	var out []byte
	row := func(name, kind string) { out = fmt.Appendf(out, "  %-50s [%s]\n", safe.Text(name), kind) }
	rows := func(entries []pmu.Entry) {
		for _, e := range entries {
			name, other := names(e)
			if other != "" {
				name += " OR " + other
			}
			row(name, kindName(e.Kind))
			if t.details && e.Terms != "" {
				out = fmt.Appendf(out, "%8s%s\n", "", safe.Text(encoding(e)))
			}
		}
	}
	if t.heading && len(entries) > 0 {
		out = append(out, "\nList of pre-defined events (to be used in -e):\n\n"...)
	}
	split := slices.IndexFunc(entries, func(e pmu.Entry) bool { return e.Kind == pmu.Tracepoint })
	if split < 0 {
		split = len(entries)
	}
	rows(entries[:split])
	if t.forms {
		row("rNNN", "Raw hardware event descriptor")
		row("cpu/t1=v1[,t2=v2,t3 ...]/modifier", "Raw hardware event descriptor")
		row("mem:<addr>[/len][:access]", "Hardware breakpoint")
	}
	rows(entries[split:])
	return out
}

func formatNames(entries []pmu.Entry) []byte {
	var out []byte
	for _, e := range entries {
		out = append(out, safe.Text(e.Name)+" "...)
	}
	return append(out, '\n')
}

// formatJSON uses the field names of perf's JSON.
func formatJSON(entries []pmu.Entry) ([]byte, error) {
	type event struct {
		Unit       string `json:",omitempty"`
		EventName  string
		EventAlias string `json:",omitempty"`
		ScaleUnit  string `json:",omitempty"`
		EventType  string
		Encoding   string `json:",omitempty"`
	}
	events := make([]event, len(entries))
	for i, e := range entries {
		events[i] = event{Unit: e.PMU, EventType: kindName(e.Kind), Encoding: encoding(e)}
		events[i].EventName, events[i].EventAlias = names(e)
		if e.Scale != 0 || e.Unit != "" {
			events[i].ScaleUnit = fmt.Sprintf("%G%s", cmp.Or(e.Scale, 1), e.Unit)
		}
	}
	out, err := json.MarshalIndent(events, "", "\t")
	return append(out, '\n'), err
}
