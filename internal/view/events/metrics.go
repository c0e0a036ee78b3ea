package events

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// Metrics returns each metric with its description, and with details its formula. Raw gives only the names.
func Metrics(metrics []eventtable.Metric, raw, details bool) []byte {
	var out []byte
	for _, m := range metrics {
		if raw {
			out = append(out, safe.Text(m.Name)+" "...)
			continue
		}
		kind := strings.TrimSuffix("Metric, "+m.Core, ", ")
		out = fmt.Appendf(out, "  %-50s [%s]\n", safe.Text(m.Name), safe.Text(kind))
		out = appendDescription(out, m.Description)
		if details {
			out = appendDescription(out, m.Formula)
		}
	}
	if raw {
		out = append(out, '\n')
	}
	return out
}

// MetricGroups returns each group with the names of its metrics. Raw gives only the groups' names.
func MetricGroups(metrics []eventtable.Metric, raw bool) []byte {
	members := map[string][]string{}
	for _, m := range metrics {
		for _, group := range m.Groups {
			members[group] = append(members[group], safe.Text(m.Name))
		}
	}
	groups := slices.Sorted(maps.Keys(members))
	if raw {
		return []byte(safe.Text(strings.Join(groups, " ")) + "\n")
	}
	var out []byte
	for _, group := range groups {
		out = fmt.Appendf(out, "%s:\n  %s\n", safe.Text(group), strings.Join(slices.Compact(members[group]), "\n  "))
	}
	return out
}

// MetricsJSON returns an array of the metrics in perf's format, which --metrics-file reads.
func MetricsJSON(metrics []eventtable.Metric) ([]byte, error) {
	type metric struct {
		MetricName, MetricGroup, MetricExpr, ScaleUnit string
		Unit, BriefDescription                         string `json:",omitempty"`
	}
	list := make([]metric, len(metrics))
	for i, m := range metrics {
		list[i] = metric{
			MetricName:       m.Name,
			MetricGroup:      strings.Join(m.Groups, ";"),
			MetricExpr:       m.Formula,
			ScaleUnit:        fmt.Sprint(m.Scale, m.Unit),
			Unit:             m.Core,
			BriefDescription: m.Description,
		}
	}
	out, err := json.MarshalIndent(list, "", "\t")
	return append(out, '\n'), err
}
