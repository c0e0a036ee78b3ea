package job

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/derive"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// Events says which events to count, in which cgroups, and with what counters.
type Events struct {
	Lists     []EventList // with none, perf's default events
	NoDefault bool        // count nothing in place of the default events
	Detail    int         // 1 to 3 add more and more cache events
	Metrics   Metrics     // with any, there are no default events
	CPUType   string      // the only kind of core to count on, if not empty

	// Either of these puts all events in cgroups. Neither goes with the other, or with a list's own Cgroups.
	Cgroups    []string // one cgroup for all events, or one for each
	EachCgroup []string // names and patterns: every event is counted in each cgroup that matches

	AllUser, AllKernel bool // count only there, whatever an event's modifier says

	Share         bool   // count through BPF where possible, so that other tools can use the same counters
	RequireShared bool   // fail where that is not possible
	Registry      string // the pinned map that lists shared counters; "" for perf's
}

// EventList is the events of one -e, with the --filter and -G that follow it.
type EventList struct {
	Text    string
	Filters []string // a tracepoint's hits must match them all
	Cgroups []string // for its events, and those of the lists before it that have none
}

// HasCgroups reports whether any cgroup is named.
func (e Events) HasCgroups() bool {
	inList := slices.ContainsFunc(e.Lists, func(list EventList) bool { return len(list.Cgroups) > 0 })
	return inList || len(e.Cgroups) > 0 || len(e.EachCgroup) > 0
}

// specBuilder turns Events into specs.
type specBuilder struct {
	catalog     *pmu.Catalog
	hierarchy   target.Cgroups
	specs       []record.Spec
	cgroupNames map[string]string // by path

	core       string // the unit that CPUType names
	wholeCores bool
	metrics    []derive.Metric
	notices    []string
}

func defaultEvents(wholeCPUs bool) string {
	names := []string{"task-clock", "context-switches", "cpu-migrations", "page-faults", "cycles"}
	if wholeCPUs {
		names[0] = "cpu-clock"
	}
	// As in perf, the stalls are counted only where the CPU's unit lists them.
	const pattern = "/bus/event_source/devices/cpu/events/stalled-cycles-*end"
	stalls, _ := filepath.Glob(sys.Sysfs() + pattern) // the pattern is sound
	for _, path := range slices.Backward(stalls) {
		names = append(names, filepath.Base(path))
	}
	return strings.Join(append(names, "instructions", "branches", "branch-misses"), ",")
}

func detailedEvents(level int) []string {
	levels := []string{
		"L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
		"L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
		"L1-dcache-prefetches,L1-dcache-prefetch-misses",
	}
	return levels[:min(level, len(levels))]
}

func (b *specBuilder) choose(events Events, wholeCPUs bool) (err error) {
	if events.HasCgroups() {
		if b.hierarchy, err = target.SystemCgroups(); err != nil {
			return err
		}
	}
	if err := b.chooseCore(events.CPUType); err != nil {
		return err
	}
	lists := slices.Clone(events.Lists)
	if len(lists) == 0 && !events.NoDefault && !events.Metrics.Any() {
		lists = append(lists, EventList{Text: defaultEvents(wholeCPUs)})
	}
	for _, names := range detailedEvents(events.Detail) {
		lists = append(lists, EventList{Text: names})
	}
	placed := 0 // the specs before this index have been given their cgroups
	for _, list := range lists {
		if err := b.add(list); err != nil {
			return err
		}
		if len(list.Cgroups) > 0 {
			if err := b.place(b.specs[placed:], list.Cgroups); err != nil {
				return err
			}
			placed = len(b.specs)
		}
	}
	if err := b.addMetrics(events); err != nil {
		return err
	}
	switch {
	case events.Metrics.Any() && (placed > 0 || strings.Contains(strings.Join(events.Cgroups, ","), ",")):
		return usagef("a metric's events must all be in one cgroup: use --for-each-cgroup")
	case len(events.Cgroups) > 0 && placed > 0:
		return usagef("each -G must follow the events that it is for")
	case len(events.Cgroups) > 0:
		return b.place(b.specs, events.Cgroups)
	case len(events.EachCgroup) > 0:
		return b.repeatForEach(strings.Join(events.EachCgroup, ","))
	}
	return nil
}

func (b *specBuilder) add(list EventList) error {
	specs, err := b.catalog.Parse(list.Text)
	if err != nil {
		return usagef("%w", err)
	}
	if specs, err = b.keepChosenCore(specs, list.Text); err != nil {
		return err
	}
	filter := strings.Join(list.Filters, ") && (")
	if len(list.Filters) > 1 {
		filter = "(" + filter + ")"
	}
	filtered := false
	for i := range specs {
		spec := &specs[i]
		counting.DropSampling(spec)
		if spec.Attr.Type == record.PMUTracepoint {
			spec.Filter = filter
			filtered = true
		}
	}
	if filter != "" && !filtered {
		return usagef("--filter must follow the -e of a tracepoint, and %s has none", list.Text)
	}
	b.specs = append(b.specs, specs...)
	return nil
}

func (b *specBuilder) place(specs []record.Spec, lists []string) error {
	cgroups, err := b.hierarchy.Assign(strings.Join(lists, ","), len(specs))
	for i, cgroup := range cgroups {
		b.confine(&specs[i], cgroup)
	}
	return err
}

func (b *specBuilder) confine(spec *record.Spec, cgroup target.Cgroup) {
	spec.Cgroup = cgroup.Path
	b.cgroupNames[cgroup.Path] = cmp.Or(b.cgroupNames[cgroup.Path], cgroup.Name)
}

func (b *specBuilder) repeatForEach(patterns string) error {
	cgroups, err := b.hierarchy.Expand(patterns)
	each := len(b.specs)
	b.specs = slices.Repeat(b.specs, len(cgroups))
	for i := range b.specs {
		b.confine(&b.specs[i], cgroups[i/each])
	}
	metrics := b.metrics
	b.metrics = nil
	for i := range cgroups {
		for _, m := range metrics {
			b.metrics = append(b.metrics, m.Shifted(i*each))
		}
	}
	return err
}

// shareConfigured marks the events that stat.bpf-counter-events lists. One file serves
// many machines, so a name that this one lacks is only worth a notice.
func (b *specBuilder) shareConfigured(config *perfconfig.Config, notice func(string)) {
	setting, _ := config.Lookup("stat.bpf-counter-events")
	for _, name := range splitEvents(setting.Value) {
		listed, err := b.catalog.Parse(name)
		if err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			notice(fmt.Sprintf("%s:%d: ignoring %s in %s: %s", setting.File, setting.Line, name, setting.Key, reason))
		}
		for i, spec := range b.specs {
			if slices.ContainsFunc(listed, func(other record.Spec) bool { return b.catalog.Same(spec, other) }) {
				b.specs[i].Shared = true
			}
		}
	}
}

// splitEvents splits at commas and spaces, but for those among the terms of unit/terms/.
func splitEvents(list string) []string {
	inTerms := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inTerms = inTerms != (r == '/')
		return !inTerms && (r == ',' || unicode.IsSpace(r))
	})
}

// applyToAll applies the choices that act on every event.
func (b *specBuilder) applyToAll(events Events, notice func(string)) {
	for i := range b.specs {
		spec := &b.specs[i]
		spec.Shared = spec.Shared || events.Share
		if events.AllUser && spec.Attr.Flags&record.FlagExcludeUser != 0 {
			notice(fmt.Sprintf("--all-user overrides the modifier of %s: its row counts user space.", spec.Name))
		}
		if events.AllKernel && spec.Attr.Flags&record.FlagExcludeKernel != 0 {
			notice(fmt.Sprintf("--all-kernel overrides the modifier of %s: its row counts the kernel.", spec.Name))
		}
		if events.AllUser {
			spec.Attr.Flags = spec.Attr.Flags&^record.FlagExcludeUser | record.FlagExcludeKernel
		}
		if events.AllKernel {
			spec.Attr.Flags = spec.Attr.Flags&^record.FlagExcludeKernel | record.FlagExcludeUser
		}
	}
}
