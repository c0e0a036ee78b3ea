// Package derive plans and computes named metrics: a vendor's, a user's own, and top-down analysis.
//
// A [Catalog] finds their definitions. [Catalog.Plan] turns a request into events to count, in groups, and into
// [Metric] values, which give a figure once those events have counts.
package derive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/formula"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/text/spelling"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// Catalog knows the metrics of this machine. It is for one goroutine.
type Catalog struct {
	events  *pmu.Catalog
	sysfs   fs.FS
	cores   []core
	own     []eventtable.Metric // from the user's files
	library eventtable.Library
	vendors []eventtable.Metric // nil until read
}

// A core is one kind of core. Its name is empty on a machine with only one kind.
type core struct {
	name, cpuid string
	cpu         int // one that is of this kind
}

// NewCatalog reads and checks the user's files of metrics.
func NewCatalog(events *pmu.Catalog, files []string) (*Catalog, error) {
	c := &Catalog{events: events, sysfs: os.DirFS(sys.Sysfs())}
	kinds, err := events.Parse("cycles")
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		k := core{name: kind.PMU}
		if len(kind.CPUs) > 0 {
			k.cpu = kind.CPUs[0]
		}
		k.cpuid = eventtable.CPUID(c.sysfs, k.cpu)
		c.cores = append(c.cores, k)
	}
	for _, path := range files {
		metrics, err := eventtable.OfFile(path).Metrics()
		if err != nil {
			return nil, err
		}
		if len(metrics) == 0 {
			return nil, fmt.Errorf("%s has no metrics. Write each as "+
				`[{"MetricName": "ipc", "MetricExpr": "instructions / cycles"}]`, path)
		}
		for _, m := range metrics {
			if _, err := parse(m); err != nil {
				return nil, err
			}
		}
		c.own = append(c.own, metrics...)
	}
	return c, nil
}

func parse(m eventtable.Metric) (*formula.Node, error) {
	n, err := formula.Parse(m.Formula)
	if err != nil {
		return nil, fmt.Errorf("%s: metric %s: %w", m.Source, m.Name, err)
	}
	return n, nil
}

// KindOfCore returns the unit of a spec that counts on only some of the cores, or "".
func KindOfCore(spec record.Spec) string {
	if spec.CPUOnly || spec.CPUs == nil {
		return ""
	}
	return spec.PMU
}

func (c *Catalog) vendorMetrics() ([]eventtable.Metric, error) {
	if c.vendors != nil {
		return c.vendors, nil
	}
	all := []eventtable.Metric{}
	for _, k := range c.cores {
		table, err := c.library.For(k.cpuid)
		if err != nil {
			return nil, err
		}
		metrics, err := table.Metrics()
		if err != nil {
			return nil, err
		}
		for _, m := range metrics {
			if m.Core == "" || m.Core == k.name {
				m.Core = k.name
				all = append(all, m)
			}
		}
	}
	c.vendors = all
	return all, nil
}

// All returns every metric. Of two with one name, the user's hides the vendor's, and that hides the built-in one.
func (c *Catalog) All() ([]eventtable.Metric, error) {
	vendors, err := c.vendorMetrics()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(c.own, vendors)
	for _, k := range c.cores {
		if len(topdownTree(vendors, k.name, 1)) == 0 {
			all = append(all, c.builtinTopdown(k)...)
		}
	}
	seen := map[[2]string]bool{}
	return slices.DeleteFunc(all, func(m eventtable.Metric) bool {
		name := strings.ToLower(m.Name)
		hidden := seen[[2]string{name, m.Core}] || seen[[2]string{name}]
		seen[[2]string{name, m.Core}] = true
		return hidden
	}), nil
}

func inGroup(m eventtable.Metric, group string) bool {
	return slices.ContainsFunc(m.Groups, func(g string) bool { return strings.EqualFold(g, group) })
}

// find returns the metrics of a name or a group. It reads no table for a name that the user has defined.
func (c *Catalog) find(name string) ([]eventtable.Metric, error) {
	other := func(m eventtable.Metric) bool { return !strings.EqualFold(m.Name, name) && !inGroup(m, name) }
	if own := slices.DeleteFunc(slices.Clone(c.own), other); len(own) > 0 {
		return own, nil
	}
	all, err := c.All()
	if err != nil {
		return nil, err
	}
	var known []string
	for _, m := range all {
		known = append(append(known, m.Name), m.Groups...)
	}
	if found := slices.DeleteFunc(all, other); len(found) > 0 {
		return found, nil
	}
	text := fmt.Sprintf("unknown metric or group %q\n", name)
	if near := spelling.Nearest(name, known); near != "" {
		text += fmt.Sprintf("Did you mean %s?\n", near)
	} else if len(c.vendors) == 0 {
		text += c.Advice() + "\n"
	}
	return nil, errors.New(text + "To see this machine's metrics: sideband list metric")
}

// Advice says how to get the vendor's metrics.
func (c *Catalog) Advice() string {
	cpuid := c.cores[0].cpuid
	if table, err := c.library.For(cpuid); err == nil && !table.Empty() {
		return "The table that was found for this CPU has no such metrics. To use a newer one, set " +
			eventtable.Variable + "."
	}
	return eventtable.Advice(cpuid)
}
