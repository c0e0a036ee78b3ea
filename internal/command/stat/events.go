package stat

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/perfconfig"
	"github.com/sideband-perf/sideband/internal/target"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// events turns the flags that choose events into specs.
type events struct {
	catalog     *pmu.Catalog
	hierarchy   target.Cgroups
	specs       []record.Spec
	cgroupNames map[string]string // by path
}

func defaultEvents(wholeCPUs bool) string {
	names := []string{"task-clock", "context-switches", "cpu-migrations", "page-faults", "cycles"}
	if wholeCPUs {
		names[0] = "cpu-clock"
	}
	// As in perf, the stalls are counted only where the CPU's unit lists them.
	stalls, _ := filepath.Glob("/sys/bus/event_source/devices/cpu/events/stalled-cycles-*end") // the pattern is sound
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

func (e *events) choose(f *flags, wholeCPUs bool) (err error) {
	if f.hasCgroups() {
		if e.hierarchy, err = target.SystemCgroups(); err != nil {
			return err
		}
	}
	selections := slices.Clone(f.selections)
	if len(selections) == 0 && !f.null {
		selections = append(selections, selection{events: defaultEvents(wholeCPUs)})
	}
	for _, names := range detailedEvents(f.detailed) {
		selections = append(selections, selection{events: names})
	}
	placed := 0 // the specs before this have had their -G
	for _, s := range selections {
		if err := e.add(s); err != nil {
			return err
		}
		if len(s.cgroups) > 0 {
			if err := e.place(e.specs[placed:], s.cgroups); err != nil {
				return err
			}
			placed = len(e.specs)
		}
	}
	switch {
	case len(f.leadingCgroups) > 0 && placed > 0:
		return cli.Usagef("each -G must follow the events that it is for")
	case len(f.leadingCgroups) > 0:
		return e.place(e.specs, f.leadingCgroups)
	case len(f.eachCgroup) > 0:
		return e.repeatForEach(strings.Join(f.eachCgroup, ","))
	}
	return nil
}

func (e *events) add(s selection) error {
	specs, err := e.catalog.Parse(s.events)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	filter, filtered := strings.Join(s.filters, ") && ("), false
	if len(s.filters) > 1 {
		filter = "(" + filter + ")"
	}
	for i := range specs {
		spec := &specs[i]
		// Terms that are about sampling have no bearing on a count, but a period would throttle it.
		spec.Attr.SamplePeriod, spec.Attr.SampleType = 0, 0
		spec.Attr.Flags &^= record.FlagFreq
		if spec.Attr.Type == record.PMUTracepoint {
			spec.Filter, filtered = filter, true
		}
	}
	if filter != "" && !filtered {
		return cli.Usagef("--filter must follow the -e of a tracepoint, and %s has none", s.events)
	}
	e.specs = append(e.specs, specs...)
	return nil
}

func (e *events) place(specs []record.Spec, lists []string) error {
	cgroups, err := e.hierarchy.Assign(strings.Join(lists, ","), len(specs))
	for i, cgroup := range cgroups {
		e.confine(&specs[i], cgroup)
	}
	return err
}

func (e *events) confine(spec *record.Spec, cgroup target.Cgroup) {
	spec.Cgroup, e.cgroupNames[cgroup.Path] = cgroup.Path, cmp.Or(e.cgroupNames[cgroup.Path], cgroup.Name)
}

func (e *events) repeatForEach(patterns string) error {
	cgroups, err := e.hierarchy.Expand(patterns)
	each := len(e.specs)
	e.specs = slices.Repeat(e.specs, len(cgroups))
	for i := range e.specs {
		e.confine(&e.specs[i], cgroups[i/each])
	}
	return err
}

// shareConfigured marks the events that stat.bpf-counter-events lists. One file serves
// many machines, so a name that this one lacks is only worth a notice.
func (e *events) shareConfigured(config *perfconfig.Config, notice func(string)) {
	setting, _ := config.Lookup("stat.bpf-counter-events")
	for _, name := range splitEvents(setting.Value) {
		listed, err := e.catalog.Parse(name)
		if err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			notice(fmt.Sprintf("%s:%d: ignoring %s in %s: %s", setting.File, setting.Line, name, setting.Key, reason))
		}
		for i, spec := range e.specs {
			if slices.ContainsFunc(listed, func(other record.Spec) bool { return e.catalog.Same(spec, other) }) {
				e.specs[i].Shared = true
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

// applyToAll applies the flags that act on every event.
func (e *events) applyToAll(f *flags, notice func(string)) {
	for i := range e.specs {
		spec := &e.specs[i]
		spec.Shared = spec.Shared || f.bpfCounters != ""
		if f.allUser && spec.Attr.Flags&record.FlagExcludeUser != 0 {
			notice(fmt.Sprintf("--all-user overrides the modifier of %s: its row counts user space.", spec.Name))
		}
		if f.allKernel && spec.Attr.Flags&record.FlagExcludeKernel != 0 {
			notice(fmt.Sprintf("--all-kernel overrides the modifier of %s: its row counts the kernel.", spec.Name))
		}
		if f.allUser {
			spec.Attr.Flags = spec.Attr.Flags&^record.FlagExcludeUser | record.FlagExcludeKernel
		}
		if f.allKernel {
			spec.Attr.Flags = spec.Attr.Flags&^record.FlagExcludeKernel | record.FlagExcludeUser
		}
	}
}
