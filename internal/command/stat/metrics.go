package stat

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/view/header"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

const deepestLevel = 6

func (f *flags) defineMetrics(cmd *cobra.Command) {
	set := cmd.Flags()
	metrics := &f.job.Events.Metrics
	set.StringArrayVarP(&metrics.Names, "metrics", "M", nil,
		"compute these `metrics` or groups of them (see: sideband list metric)")
	set.StringArrayVar(&metrics.Files, "metrics-file", nil, "take more metrics from this JSON `file`")
	set.BoolVar(&f.metricOnly, "metric-only", false, "print only the metrics, on one line")
	set.BoolVar(&metrics.NoGroups, "metric-no-group", false, "let the events of a metric take turns on the counters")
	set.BoolVar(&f.topdown, "topdown", false, "show what the CPU's pipeline waits for")
	set.IntVar(&metrics.Topdown, "td-level", 0, "go down to this `level` with --topdown (default 1)")
	set.StringVar(&f.job.Events.CPUType, "cputype", "", "on a hybrid CPU, count only this `kind` of core, such as atom")
}

func (f *flags) setCacheLevel(text string) error {
	f.splits[result.PerCache] = true
	if text == lastCache {
		return nil
	}
	level, err := strconv.Atoi(strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "L"))
	if err != nil || level < 1 {
		return errors.New("it takes a level, such as L2")
	}
	f.job.CacheLevel = level
	return nil
}

// checkMetrics refuses what makes no sense, and settles the level of --topdown.
func (f *flags) checkMetrics(cmd *cobra.Command) error {
	metrics := &f.job.Events.Metrics
	if metrics.Topdown < 0 || metrics.Topdown > deepestLevel {
		return cli.Usagef("--td-level takes 1 to %d", deepestLevel)
	}
	f.topdown = f.topdown || cmd.Flags().Changed("td-level")
	if f.topdown {
		metrics.Topdown = max(1, metrics.Topdown)
	}
	switch {
	case len(metrics.Files) > 0 && len(metrics.Names) == 0:
		return cli.Usagef("--metrics-file only defines metrics: choose among them with -M")
	case metrics.Any() && f.job.Events.NoDefault:
		return cli.Usagef("--null counts nothing, and so computes no metrics")
	case metrics.Any() && len(f.job.Programs) > 0:
		return cli.Usagef("-b cannot be used with -M or --topdown")
	}
	return nil
}

// recordTarget returns the arguments that make record sample what is being counted.
func (f *flags) recordTarget(command []string) string {
	var words []string
	target := f.job.Target
	for _, flag := range [...][2]string{
		{"-p", strings.Join(target.PIDs, ",")}, {"-t", strings.Join(target.TIDs, ",")}, {"-C", target.CPUs},
	} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	if len(words) == 0 && (target.AllCPUs || len(command) == 0 || f.job.Events.HasCgroups()) {
		words = append(words, "-a")
	}
	if len(command) > 0 {
		words = slices.Concat(words, []string{"--"}, command)
	}
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n'\"\\$`&;|<>()*?[#~!{") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// caveats tells what the rows leave unsaid: why an event never ran and, where no row shows it, why a metric is
// unknown or only an estimate.
func (o *output) caveats(rows []result.Row) {
	hidesCounts := o.format.MetricOnly || o.format.Topdown
	showsReasons := !hidesCounts && o.flags.separator == ""
	starved := false
	for _, row := range rows {
		starved = starved || row.State == result.NotCounted && row.Enabled > 0 && row.Reason == ""
		if hidesCounts && row.State == result.Counted && row.Running < row.Enabled {
			o.notice("some events had a counter for only part of the time, so the metrics are estimates.")
		}
		if hidesCounts && row.AtLeast != "" {
			o.notice("some metrics rest on a count that is only a lower bound: " + row.AtLeast)
		}
		if row.Inexact == counting.Mixed {
			o.notice(counting.MixedNotice)
		}
		for _, m := range row.Metrics {
			if m.Unknown != "" && !showsReasons {
				o.notice(m.Name + " is unknown: " + m.Unknown + ".")
			}
		}
	}
	if starved && sys.WatchdogIsOn() {
		o.notice("some events never got a counter, perhaps because the NMI watchdog holds one.\n" +
			"To free it: sudo sysctl kernel.nmi_watchdog=0")
	}
}

// showAttrs prints what -vv adds: each event's attr, as perf prints it.
func (o *output) showAttrs(snapshot counting.Snapshot) {
	for _, c := range snapshot.Counts {
		if c.Spec.Tool == record.ToolNone {
			attr := header.Attr(perfdata.Event{Attr: c.Spec.Attr, AttrSize: c.Spec.Attr.Size()}, " ")
			o.notice("perf_event_attr of " + c.Spec.Name + ":\n  " + splitFields(attr))
		}
	}
}

// splitFields gives each field a line. The commas within braces part the names of one field.
func splitFields(attr string) string {
	var out strings.Builder
	inBraces := false
	for field := range strings.SplitSeq(attr, ", ") {
		inBraces = (inBraces || strings.Contains(field, "{")) && !strings.Contains(field, "}")
		if inBraces {
			out.WriteString(field + ", ")
		} else {
			out.WriteString(field + "\n  ")
		}
	}
	return strings.TrimSpace(out.String())
}
