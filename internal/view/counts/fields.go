package counts

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// csvRow writes a row, and under it a line for each further metric.
func (p *Printer) csvRow(stamp string, row result.Row) {
	var place []string
	if p.Split != result.Whole {
		place = append(place, placeLabel(row.Place, p.Split))
	}
	if p.Split.Pools() {
		place = append(place, strconv.Itoa(row.CPUs))
	}
	count := []string{roundValue(row), row.Unit, row.Event}
	if p.Cgroups {
		count = append(count, row.Cgroup)
	}
	if p.Repeated {
		count = append(count, fmt.Sprintf("%.2f%%", row.Noise))
	}
	count = append(count, strconv.FormatUint(row.Running, 10), fmt.Sprintf("%.2f", percentRunning(row)))
	var program []string
	if row.Program.ID != 0 {
		program = []string{strconv.FormatUint(uint64(row.Program.ID), 10), row.Program.Name}
	}
	if len(row.Metrics) == 0 {
		p.csvLine(stamp, slices.Concat(place, count, []string{"", ""}, program))
	}
	for _, m := range row.Metrics {
		p.csvLine(stamp, slices.Concat(place, count, []string{figure(m), label(m)}, program))
		clear(count)
		if p.Cgroups && m.Name != "" {
			count[3] = row.Cgroup
		}
	}
	// A comment, since scripts find perf's fields by their position.
	if caveats := describeCaveats(row); caveats != "" {
		p.printf("# %s\n", safe.Remark(row.Event+": "+caveats, p.Separator))
	}
}

// csvLine quotes by itself, because encoding/csv takes only one character as its separator.
func (p *Printer) csvLine(stamp string, fields []string) {
	for i, field := range fields {
		fields[i] = safe.Cell(field, p.Separator)
	}
	if stamp != "" {
		p.printf("%s%s", stamp, p.Separator)
	}
	p.printf("%s\n", strings.Join(fields, p.Separator))
}

// jsonRow writes a row with perf's spacing and decimals, which scripts match as text.
func (p *Printer) jsonRow(stamp string, row result.Row) {
	p.jsonOpen(stamp, row)
	p.printf(`"counter-value" : "%s", "unit" : %s, "event" : %s`,
		formatValue(row, 6), quote(row.Unit), quote(row.Event))
	if p.Cgroups {
		p.printf(`, "cgroup" : %s`, quote(row.Cgroup))
	}
	if p.Repeated {
		p.printf(`, "variance" : %.2f`, row.Noise)
	}
	p.printf(`, "event-runtime" : %d, "pcnt-running" : %.2f, `, row.Running, percentRunning(row))
	metrics := row.Metrics
	if len(metrics) == 0 {
		metrics = []metric.Metric{{}}
	}
	for i, m := range metrics {
		if i > 0 {
			p.jsonOpen(stamp, row)
		}
		p.printf(`"metric-value" : %s, "metric-unit" : %s, "source" : %s`,
			jsonValue(m), quote(label(m)), quote(row.Source))
		if m.Name != "" {
			p.printf(`, "metric-name" : %s`, quote(m.Name))
		}
		if m.Unknown != "" {
			p.printf(`, "metric-reason" : %s`, quote(m.Unknown))
		}
		if i > 0 && p.Cgroups {
			p.printf(`, "cgroup" : %s`, quote(row.Cgroup))
		}
		if row.Program.ID != 0 {
			p.printf(`, "bpf-prog-id" : %d, "bpf-prog" : %s`, row.Program.ID, quote(row.Program.Name))
		}
		if row.Reason != "" {
			p.printf(`, "reason" : %s`, quote(row.Reason))
		}
		if row.AtLeast != "" {
			p.printf(`, "at-least" : %s`, quote(row.AtLeast))
		}
		if row.Inexact != "" {
			p.printf(`, "inexact" : %s`, quote(row.Inexact))
		}
		if i == 0 {
			p.jsonFigure("probe-missed", row.ProbeMissed)
			p.jsonFigure("recursion-missed", row.RecursionMissed)
		}
		p.printf("}\n")
	}
}

func (p *Printer) jsonFigure(key string, f *record.Figure) {
	switch {
	case f == nil:
	case f.Known():
		p.printf(`, "%s" : %d`, key, f.N)
	default:
		p.printf(`, "%s" : null`, key)
	}
}

func (p *Printer) jsonOpen(stamp string, row result.Row) {
	p.printf("{")
	if stamp != "" {
		p.printf(`"interval" : %s, `, strings.TrimSpace(stamp))
	}
	switch p.Split {
	case result.Whole:
	case result.PerThread:
		p.printf(`"thread" : %s, `, quote(placeLabel(row.Place, p.Split)))
	case result.PerCPU:
		p.printf(`"cpu" : "%d", `, row.Place.ID)
	default:
		p.printf(`"%s" : %s, "aggregate-number" : %d, `, splitKey(p.Split), quote(row.Place.Name), row.CPUs)
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

func splitKey(split result.Split) string {
	return [...]string{
		result.PerThread:  "thread",
		result.PerCPU:     "cpu",
		result.PerCore:    "core",
		result.PerDie:     "die",
		result.PerSocket:  "socket",
		result.PerNode:    "node",
		result.PerCache:   "cache",
		result.PerCluster: "cluster",
	}[split]
}
