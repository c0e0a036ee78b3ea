package counts

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// label names a figure as perf does: its unit, and then its name if it has one.
func label(m metric.Metric) string {
	text := m.Name
	if m.Core != "" {
		text += " [" + m.Core + "]"
	}
	if m.Name == "" || m.Unit == "" {
		return m.Unit + text
	}
	return m.Unit + "  " + text
}

// A sheet is the figures of one place, cgroup and program.
type sheet struct {
	row     result.Row // the first of them
	figures []metric.Metric
}

// sheetsOf gathers the rows' figures. If any has a name, it leaves out those without one.
func sheetsOf(rows []result.Row) []*sheet {
	named := slices.ContainsFunc(rows, func(r result.Row) bool { return len(r.Metrics) > 0 && r.Metrics[0].Name != "" })
	type key struct {
		place   result.Place
		cgroup  string
		program result.Program
	}
	var sheets []*sheet
	byKey := map[key]*sheet{}
	for _, row := range rows {
		for _, m := range row.Metrics {
			if named && m.Name == "" {
				continue
			}
			if m.Name == "" {
				m = nameByEvent(m, row)
			}
			k := key{row.Place, row.Cgroup, row.Program}
			if byKey[k] == nil {
				byKey[k] = &sheet{row: row}
				sheets = append(sheets, byKey[k])
			}
			byKey[k].figures = append(byKey[k].figures, m)
		}
	}
	for _, s := range sheets {
		sorting.Stable(s.figures, func(a, b metric.Metric) int { return cmp.Compare(a.Order, b.Order) })
	}
	return sheets
}

// nameByEvent gives a figure a label that makes sense without its row, and is the same in every interval.
func nameByEvent(m metric.Metric, row result.Row) metric.Metric {
	if prefix, isRate := strings.CutSuffix(m.Unit, "/sec"); isRate {
		m.Value *= map[string]float64{"": 1, "K": 1e3, "M": 1e6, "G": 1e9}[prefix]
		m.Unit = "/sec"
	}
	if m.Style == metric.Percent {
		m.Unit = "% " + m.Unit
	}
	m.Name = row.Event
	return m
}

// placeFields returns what tells a sheet from the others.
func (p *Printer) placeFields(row result.Row) (names, values []string) {
	add := func(name, value string) {
		names = append(names, name)
		values = append(values, value)
	}
	if p.Split != result.Whole {
		add(splitKey(p.Split), placeLabel(row.Place, p.Split))
	}
	if p.Split.Pools() {
		add("cpus", strconv.Itoa(row.CPUs))
	}
	if p.Cgroups {
		add("cgroup", row.Cgroup)
	}
	if row.Program.ID != 0 {
		add("bpf-prog", fmt.Sprintf("%s-%d", row.Program.Name, row.Program.ID))
	}
	return names, values
}

// metricRows writes a line for each sheet, with a column for each figure.
func (p *Printer) metricRows(stamp string, rows []result.Row) {
	sheets := sheetsOf(rows)
	inexact := whyInexact(rows)
	if p.Format == JSON {
		for _, s := range sheets {
			p.jsonSheet(stamp, s, inexact)
		}
		return
	}
	known := len(p.columns)
	for _, s := range sheets {
		for _, m := range s.figures {
			if !slices.Contains(p.columns, label(m)) {
				p.columns = append(p.columns, label(m))
			}
		}
	}
	var lines [][]string
	for _, s := range sheets {
		names, values := p.placeFields(s.row)
		if stamp != "" {
			names = slices.Insert(names, 0, "time")
			values = slices.Insert(values, 0, stamp)
		}
		if lines == nil {
			lines = append(lines, append(names, p.columns...))
		}
		lines = append(lines, append(values, p.cells(s)...))
	}
	repeats := p.Format == Text && (stamp == "" || p.Clear || p.intervals%headingIntervals == 1)
	p.table(lines, repeats || len(p.columns) > known)
	p.inexactLine(inexact)
}

// whyInexact returns the reason of the first row that is inexact. Any figure may rest on that row.
func whyInexact(rows []result.Row) string {
	for _, row := range rows {
		if row.Inexact != "" {
			return row.Inexact
		}
	}
	return ""
}

// inexactLine marks the figures above it, where their counts are not shown.
func (p *Printer) inexactLine(reason string) {
	if reason != "" {
		p.printf("# %s\n", safe.Remark("inexact: "+reason, p.Separator))
	}
}

func (p *Printer) cells(s *sheet) []string {
	cells := make([]string, len(p.columns)) // one stays empty where its metric does not apply
	for _, m := range s.figures {
		text := figure(m)
		if m.Bottleneck && p.Format == Text {
			text = "* " + text
		}
		cells[slices.Index(p.columns, label(m))] = text
	}
	return cells
}

// table writes lines, of which the first is the heading.
func (p *Printer) table(lines [][]string, heading bool) {
	if len(lines) == 0 {
		return
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], len(cell), 10)
		}
	}
	if !heading {
		lines = lines[1:]
	}
	for _, line := range lines {
		if p.Format == CSV {
			p.csvLine("", line)
			continue
		}
		for i, cell := range line {
			p.printf("  %*s", widths[i], safe.Text(cell))
		}
		p.printf("\n")
	}
}

func jsonValue(m metric.Metric) string {
	if m.Unknown != "" {
		return "null"
	}
	return fmt.Sprintf("%f", m.Value)
}

func (p *Printer) jsonSheet(stamp string, s *sheet, inexact string) {
	p.jsonOpen(stamp, s.row)
	var fields, bottlenecks []string
	if p.Cgroups {
		fields = append(fields, fmt.Sprintf(`"cgroup" : %s`, quote(s.row.Cgroup)))
	}
	if s.row.Program.ID != 0 {
		fields = append(fields, fmt.Sprintf(`"bpf-prog-id" : %d`, s.row.Program.ID))
	}
	for _, m := range s.figures {
		fields = append(fields, fmt.Sprintf("%s : %s", quote(label(m)), jsonValue(m)))
		if m.Bottleneck {
			bottlenecks = append(bottlenecks, string(quote(label(m))))
		}
	}
	if bottlenecks != nil {
		fields = append(fields, `"bottleneck" : [`+strings.Join(bottlenecks, ", ")+"]")
	}
	if inexact != "" {
		fields = append(fields, fmt.Sprintf(`"inexact" : %s`, quote(inexact)))
	}
	p.printf("%s}\n", strings.Join(fields, ", "))
}

// textTrees writes top-down analysis as a tree, with what its bottleneck means and how to find the code behind it.
func (p *Printer) textTrees(rows []result.Row) {
	for _, s := range sheetsOf(rows) {
		if _, place := p.placeFields(s.row); len(place) > 0 {
			p.printf(" %s:\n", safe.Text(strings.Join(place, " ")))
		}
		var bottleneck *metric.Metric
		for i, m := range s.figures {
			p.treeLine(m)
			if m.Bottleneck {
				bottleneck = &s.figures[i]
			}
			if i+1 < len(s.figures) && s.figures[i+1].Core == m.Core {
				continue
			}
			p.printf("\n")
			if bottleneck != nil {
				p.printf(" %s: %s\n To find the code: sideband record -g -e %s %s\n\n", safe.Text(bottleneck.Name),
					safe.Text(bottleneck.Node.Meaning), safe.Text(bottleneck.Node.Event), safe.Text(p.Target))
			}
			bottleneck = nil
		}
	}
	p.inexactLine(whyInexact(rows))
}

func (p *Printer) treeLine(m metric.Metric) {
	indent := 0
	if m.Node != nil {
		indent = 2 * (m.Node.Level - 1)
	}
	unit := m.Unit
	m.Unit = ""
	p.printf("%18s %s  %*s%s", figure(m), safe.Text(unit), indent, "", safe.Text(label(m)))
	switch {
	case m.Bottleneck:
		p.printf("  <== bottleneck")
	case m.Unknown != "":
		p.printf("  (%s)", safe.Text(m.Unknown))
	}
	p.printf("\n")
}
