package counts

import (
	"math"
	"strings"
	"time"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

const (
	metricWidth      = 35
	headingIntervals = 25 // headings come again after this many
	clearScreen      = "\x1b[H\x1b[2J"
)

func (p *Printer) columnHeadings() {
	if p.Clear {
		p.printf(clearScreen)
	} else if p.intervals%headingIntervals != 0 {
		return
	}
	if p.MetricOnly || p.Topdown {
		return
	}
	place := [...]string{
		result.Whole:      "",
		result.PerThread:  "             comm-pid     ",
		result.PerCPU:     " CPU       ",
		result.PerCore:    " core            cpus",
		result.PerDie:     " die          cpus",
		result.PerSocket:  " socket cpus",
		result.PerNode:    " node   cpus",
		result.PerCache:   " cache           cpus",
		result.PerCluster: " cluster         cpus",
	}[p.Split]
	p.printf("#           time%s             counts unit events\n", place)
}

func (p *Printer) textTotal(total result.Total) {
	p.printf("\n Performance counter stats for %s", safe.Text(total.Subject))
	if len(total.Elapsed) > 1 {
		p.printf(" (%d runs)", len(total.Elapsed))
	}
	p.printf(":\n\n")
	if p.Topdown && !p.MetricOnly {
		p.textTrees(total.Rows)
	} else if len(total.Rows) > 0 {
		p.rows("", total.Rows)
		p.printf("\n")
	}
	if len(total.Elapsed) != 1 {
		p.repeatedTimes(total.Elapsed)
		return
	}
	p.printf(" %17.9f seconds time elapsed\n\n", total.Elapsed[0].Seconds())
	if usage := total.Usage; usage != nil {
		p.printf(" %17.9f seconds user\n %17.9f seconds sys\n\n\n", usage.User.Seconds(), usage.System.Seconds())
	}
}

func (p *Printer) repeatedTimes(runs []time.Duration) {
	var seconds metric.Series
	for _, run := range runs {
		seconds.Add(run.Seconds())
	}
	// Show three digits of the error, and no digit finer than the clock's.
	mean := seconds.Mean()
	spread := seconds.StandardError()
	decimals := int(max(0, min(9, math.Ceil(-math.Log10(spread))+2)))
	if p.Table {
		indent := 16 - decimals
		p.printf("%*s# Table of individual measurements:\n", indent, "")
		for _, run := range runs {
			off := run.Seconds() - mean
			marks := 1 + int(min(100, math.Abs(20*off)/max(run.Seconds(), 1e-9)))
			p.printf(" %17.*f (%+.*f) %s\n", decimals, run.Seconds(), decimals, off, strings.Repeat("#", marks))
		}
		p.printf("\n%*s# Final result:\n", indent, "")
	}
	p.printf(" %17.*f +- %.*f seconds time elapsed", decimals, mean, decimals, spread)
	p.textNoise(seconds.Noise())
	p.printf("\n\n")
}

func (p *Printer) textRows(stamp string, rows []result.Row) {
	unitWidth := len("unit")
	for _, row := range rows {
		unitWidth = max(unitWidth, len(row.Unit))
	}
	for i, row := range rows {
		if row.Program.ID != 0 && stamp == "" && (i == 0 || rows[i-1].Program != row.Program) {
			if i > 0 {
				p.printf("\n")
			}
			p.printf(" Program %d, %s:\n", row.Program.ID, safe.Text(row.Program.Name))
		}
		p.textRow(stamp, row, unitWidth)
	}
}

func (p *Printer) textRow(stamp string, row result.Row, unitWidth int) {
	start := p.out.Len()
	if stamp != "" {
		p.printf("%s ", stamp)
	}
	p.textPlace(row)
	value := roundValue(row)
	nameWidth := 32
	if row.State != result.Counted {
		nameWidth = 25
	} else if p.Thousands {
		value = groupDigits(value)
	}
	p.printf("%18s %-*s %-*s", value, unitWidth, safe.Text(row.Unit), nameWidth, safe.Text(row.Event))
	if p.Cgroups {
		p.printf(" %s", safe.Text(row.Cgroup))
	}
	if row.Program.ID != 0 && stamp != "" {
		p.printf(" %s-%d", safe.Text(row.Program.Name), row.Program.ID)
	}
	if caveats := describeCaveats(row); caveats != "" {
		p.printf(" (%s)", caveats)
	}
	indent := p.out.Len() - start
	for i, m := range row.Metrics {
		if i > 0 {
			p.printf("\n%*s", indent, "")
		}
		suffix := map[metric.Style]string{metric.Ratio: " ", metric.Percent: "%"}[m.Style]
		p.printf(" # %8s %-*s", figure(m)+suffix, metricWidth-12, safe.Text(label(m)))
		if m.Unknown != "" {
			p.printf(" (%s)", safe.Text(m.Unknown))
		}
	}
	if row.Reason != "" {
		p.printf("        # %s", safe.Text(row.Reason))
	} else if len(row.Metrics) == 0 {
		p.printf("%*s", metricWidth, "")
	}
	p.textNoise(row.Noise)
	if row.Running < row.Enabled {
		p.printf("  (%.2f%%)", percentRunning(row))
	}
	p.printf("\n")
}

func (p *Printer) textPlace(row result.Row) {
	switch p.Split {
	case result.Whole:
	case result.PerThread:
		p.printf("%16s-%-8d ", safe.Text(row.Place.Name), row.Place.ID)
	case result.PerCPU:
		p.printf("CPU%-7d ", row.Place.ID)
	case result.PerCore, result.PerCache, result.PerCluster:
		p.printf("%-15s %4d ", row.Place.Name, row.CPUs)
	case result.PerDie:
		p.printf("%-12s %4d ", row.Place.Name, row.CPUs)
	case result.PerSocket, result.PerNode:
		p.printf("%-6s %4d ", row.Place.Name, row.CPUs)
	}
}

func (p *Printer) textNoise(percent float64) {
	if percent != 0 {
		p.printf("  ( +-%6.2f%% )", percent)
	}
}

func groupDigits(number string) string {
	end := strings.IndexByte(number+".", '.')
	for end -= 3; end > 0; end -= 3 {
		number = number[:end] + "," + number[end:]
	}
	return number
}
