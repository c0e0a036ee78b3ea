package job

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/record"
)

// Metrics says which named metrics to compute. Their events are counted after those of the lists.
type Metrics struct {
	Names    []string // lists of metrics and groups
	Files    []string // the user's own definitions
	Topdown  int      // how many levels of top-down analysis; 0 for none
	NoGroups bool     // count the events of a metric singly
}

// Any reports whether any metric is asked for.
func (m Metrics) Any() bool { return len(m.Names) > 0 || m.Topdown > 0 }

func (b *specBuilder) addMetrics(events Events) error {
	if !events.Metrics.Any() {
		return nil
	}
	catalog, err := derive.NewCatalog(b.catalog, events.Metrics.Files)
	if err != nil {
		return err
	}
	plan, err := catalog.Plan(derive.Request{
		Names:      events.Metrics.Names,
		Topdown:    events.Metrics.Topdown,
		Core:       b.core,
		WholeCores: b.wholeCores,
		NoGroups:   events.Metrics.NoGroups || events.Share,
	})
	if err != nil {
		return usagef("%w", err)
	}
	for _, m := range plan.Metrics {
		b.metrics = append(b.metrics, m.Shifted(len(b.specs)))
	}
	b.specs = append(b.specs, plan.Specs...)
	b.notices = plan.Notices
	return nil
}

// chooseCore finds the kind of core that --cputype names, with or without its cpu_.
func (b *specBuilder) chooseCore(name string) error {
	if name == "" {
		return nil
	}
	kinds, err := b.catalog.Parse("cycles")
	if err != nil {
		return err
	}
	if len(kinds) == 1 {
		return usagef("--cputype needs a CPU with several kinds of core, and this one has one")
	}
	var names []string
	for _, kind := range kinds {
		if strings.EqualFold(kind.PMU, name) || strings.EqualFold(kind.PMU, "cpu_"+name) {
			b.core = kind.PMU
			return nil
		}
		names = append(names, kind.PMU)
	}
	return usagef("--cputype takes %s, not %q", strings.Join(names, " or "), name)
}

// keepChosenCore drops the events of other kinds of core.
func (b *specBuilder) keepChosenCore(specs []record.Spec, text string) ([]record.Spec, error) {
	if b.core == "" {
		return specs, nil
	}
	var kept []record.Spec
	hasLeader := false
	for _, spec := range specs {
		hasLeader = hasLeader && spec.Member
		if slices.Contains([]string{"", b.core}, derive.KindOfCore(spec)) {
			spec.Member = hasLeader
			hasLeader = true
			kept = append(kept, spec)
		}
	}
	if len(kept) == 0 {
		return nil, usagef("--cputype leaves nothing of %s: %s has no such event", text, b.core)
	}
	return kept, nil
}
