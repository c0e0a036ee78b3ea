package list

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/host/eventtable/fetch"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/view/events"
	"github.com/sideband-perf/sideband/pmu"
)

// mirrorVariable names a copy of the publisher's files to download from.
const mirrorVariable = "SIDEBAND_EVENT_TABLES_URL"

func isMetricCategory(arg string) bool {
	categories := []string{"metric", "metrics", "metricgroup", "metricgroups"}
	return slices.Contains(categories, strings.ToLower(strings.TrimSpace(arg)))
}

// listMetrics lists the metrics whose name or group contains one of the words after the category, or else all.
func (o *options) listMetrics(cmd *cobra.Command, names *pmu.Catalog, args []string) ([]byte, error) {
	catalog, err := derive.NewCatalog(names, o.metricFiles)
	if err != nil {
		return nil, err
	}
	metrics, err := catalog.All()
	if err != nil {
		return nil, err
	}
	if len(metrics) == 0 {
		cli.Noticef(cmd, "this machine has no metrics. %s", catalog.Advice())
	}
	words := slices.DeleteFunc(slices.Clone(args), isMetricCategory)
	metrics = slices.DeleteFunc(metrics, func(m eventtable.Metric) bool {
		text := strings.ToLower(m.Name + " " + strings.Join(m.Groups, " "))
		has := func(word string) bool { return strings.Contains(text, strings.ToLower(word)) }
		return len(words) > 0 && !slices.ContainsFunc(words, has)
	})
	sorting.Stable(metrics, func(a, b eventtable.Metric) int { return cmp.Compare(a.Name, b.Name) })
	byGroup := slices.ContainsFunc(args, func(arg string) bool {
		return isMetricCategory(arg) && strings.Contains(strings.ToLower(arg), "group")
	})
	switch {
	case o.json:
		return events.MetricsJSON(metrics)
	case byGroup:
		return events.MetricGroups(metrics, o.raw), nil
	}
	return events.Metrics(metrics, o.raw, o.details), nil
}

func fetchTables(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return cli.Usagef("--fetch takes no arguments: it downloads the tables of this CPU")
	}
	cpuid := eventtable.CPUID(os.DirFS(sys.Sysfs()), 0)
	if !eventtable.IsIntel(cpuid) {
		return cli.Usagef("--fetch knows only Intel's tables, and this CPU is %q.\n"+
			"Install perf, or set %s to tools/perf/pmu-events in Linux's source.", cpuid, eventtable.Variable)
	}
	folder, err := eventtable.CacheFolder()
	if err != nil {
		return err
	}
	files, err := fetch.Tables(cmd.Context(), cmp.Or(os.Getenv(mirrorVariable), fetch.Intel), cpuid, folder)
	if err == nil {
		cli.Noticef(cmd, "saved %d tables for %s in %s", files, cpuid, folder)
	}
	return err
}
