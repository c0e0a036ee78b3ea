package serve

import (
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/pmu"
)

// addMetrics plans the metrics of -M. Their events form no groups, which shared counters cannot have.
func (f *flags) addMetrics() error {
	if len(f.metrics) == 0 {
		if len(f.metricFiles) > 0 {
			return cli.Usagef("--metrics-file only defines metrics: choose among them with -M")
		}
		return nil
	}
	catalog, err := derive.NewCatalog(pmu.System(), f.metricFiles)
	if err != nil {
		return err
	}
	plan, err := catalog.Plan(derive.Request{Names: f.metrics, WholeCores: len(f.cgroups) == 0, NoGroups: true})
	if err == nil {
		err = f.fleet.AddMetrics(plan)
	}
	if err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}
