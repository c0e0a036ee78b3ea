package derive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// A group is events that are counted together. Many have only one.
type group []record.Spec

func sameEvent(a, b record.Spec) bool {
	a.Attr.Flags |= record.FlagExcludeGuest // a modifier turns it off as a side effect
	b.Attr.Flags |= record.FlagExcludeGuest
	return a.Attr == b.Attr && a.Tool == b.Tool && a.Probe == b.Probe
}

func (g group) index(spec record.Spec) int {
	return slices.IndexFunc(g, func(s record.Spec) bool { return sameEvent(s, spec) })
}

func (g group) holds(other group) bool {
	return !slices.ContainsFunc(other, func(s record.Spec) bool { return g.index(s) < 0 })
}

// unitOf names the hardware whose counters an event competes for, or returns "" if it never waits for one.
func unitOf(spec record.Spec) string {
	switch spec.Attr.Type {
	case record.PMUSoftware, record.PMUTracepoint, record.PMUBreakpoint:
		return ""
	case record.PMUHardware, record.PMUCache, record.PMURaw:
		return "core"
	}
	switch {
	case KindOfCore(spec) != "" || !spec.CPUOnly && (strings.HasPrefix(spec.PMU, "arm") || spec.PMU == "cpu"):
		return "core"
	case spec.CPUOnly:
		return spec.PMU
	}
	return ""
}

// arrange puts the events of each metric in one group for each unit. A metric uses another's group if that has all
// that it needs, so the largest are placed first.
func (p *planner) arrange() *Plan {
	needs := make([][]group, len(p.drafts))
	var wanted []group
	for i, d := range p.drafts {
		needs[i] = p.groupsOf(d)
		wanted = append(wanted, needs[i]...)
	}
	sorting.Stable(wanted, func(a, b group) int { return cmp.Compare(len(b), len(a)) })
	plan := &Plan{Notices: p.notices}
	starts := map[int]int{} // into the specs, by index into wanted
	for i, d := range p.drafts {
		for _, input := range d.inputs {
			var indexes []int
			for _, spec := range input {
				need := needs[i][slices.IndexFunc(needs[i], func(g group) bool { return g.index(spec) >= 0 })]
				at := slices.IndexFunc(wanted, func(g group) bool { return g.holds(need) })
				if _, placed := starts[at]; !placed {
					starts[at] = len(plan.Specs)
					plan.Specs = append(plan.Specs, wanted[at].specs()...)
				}
				indexes = append(indexes, starts[at]+wanted[at].index(spec))
			}
			d.Inputs = append(d.Inputs, indexes)
		}
		plan.Metrics = append(plan.Metrics, d.Metric)
	}
	return plan
}

func (g group) specs() []record.Spec {
	specs := slices.Clone(g)
	for i := range specs {
		specs[i].Member = i > 0
		specs[i].Weak = len(g) > 1
	}
	return specs
}

func (p *planner) groupsOf(d draft) []group {
	var groups []group
	for _, spec := range slices.Concat(d.inputs...) {
		i := slices.IndexFunc(groups, func(g group) bool {
			sameCores := len(p.cores) == 1 || g[0].PMU == spec.PMU
			return g.index(spec) >= 0 || unitOf(spec) != "" && unitOf(g[0]) == unitOf(spec) && sameCores
		})
		if i < 0 {
			groups = append(groups, group{spec})
		} else if groups[i].index(spec) < 0 {
			groups[i] = append(groups[i], spec)
		}
	}
	var final []group
	for _, g := range groups {
		g = p.leadWithSlots(g)
		if len(g) == 1 || !p.request.NoGroups && p.canGroup(g, d) {
			final = append(final, g)
		} else {
			final = append(final, p.split(g)...)
		}
	}
	return final
}

// slotsFor returns the event that must lead spec, if it is one of Intel's top-down events.
func (p *planner) slotsFor(spec record.Spec) (record.Spec, bool) {
	if !sys.IsSlotShare(spec.Attr) {
		return record.Spec{}, false
	}
	specs, _ := p.events.Parse(spec.Name) // it has been parsed before, and the parser adds the leader
	if len(specs) != 2 || !specs[1].Member {
		return record.Spec{}, false
	}
	return specs[0], true
}

func (p *planner) leadWithSlots(g group) group {
	for _, spec := range g {
		if slots, ok := p.slotsFor(spec); ok {
			return append(group{slots}, slices.DeleteFunc(g, func(s record.Spec) bool { return sameEvent(s, slots) })...)
		}
	}
	return g
}

// split leaves together only what the kernel will not count apart. That part gets the top-down events of all the
// metrics, so that none is counted twice.
func (p *planner) split(g group) []group {
	var groups []group
	var shares group
	if slices.ContainsFunc(g, p.isShare) {
		shares = group{g[0]}
		for _, d := range p.drafts {
			for _, spec := range slices.Concat(d.inputs...) {
				if shares.index(spec) < 0 && p.isShare(spec) {
					shares = append(shares, spec)
				}
			}
		}
		groups = append(groups, shares)
	}
	for _, spec := range g {
		if shares.index(spec) < 0 {
			groups = append(groups, group{spec})
		}
	}
	return groups
}

func (p *planner) isShare(spec record.Spec) bool {
	_, ok := p.slotsFor(spec)
	return ok
}

// canGroup reports whether a group may be counted as one. If not, it says so.
func (p *planner) canGroup(g group, d draft) bool {
	if unitOf(g[0]) != "core" {
		return true
	}
	smt, _ := p.constant("smt_on", p.cores[0]) // this one is always known
	watchdog := sys.WatchdogIsOn()
	var why string
	switch {
	case d.constraint == "NO_GROUP_EVENTS" || d.constraint == "NO_GROUP_EVENTS_SMT" && smt != 0:
		why = "its table says that they cannot be counted together."
	case watchdog && (strings.Contains(d.constraint, "NMI") || !p.fitsBesideWatchdog(g)):
		why = "they do not fit on the counters beside the NMI watchdog.\nTo free its counter: " +
			"sudo sysctl kernel.nmi_watchdog=0"
	default:
		return true
	}
	notice := fmt.Sprintf("the events of a metric take turns, which makes it an estimate: %s", why)
	if !slices.Contains(p.notices, notice) {
		p.notices = append(p.notices, notice)
	}
	return false
}

// fitsBesideWatchdog opens a group with one more counter of cycles. The kernel admits a group as if it had all the
// counters to itself, and then never runs one that needs the watchdog's.
func (p *planner) fitsBesideWatchdog(g group) bool {
	kinds, _ := p.events.Parse("cycles") // it has been parsed before
	kind := max(0, slices.IndexFunc(kinds, func(s record.Spec) bool { return s.PMU == g[0].PMU }))
	specs := append(slices.Clone(g), kinds[kind]).specs()
	for i := range specs {
		specs[i].Attr.Flags = record.FlagExcludeKernel | record.FlagExcludeHypervisor // which any user may count
	}
	self := perf.Target{Threads: perf.NewThreads(unix.Getpid())}
	list, err := perf.Open(self, specs, perf.Options{NoInherit: true, KeepUnsupported: true})
	if err != nil {
		return true // counting will meet the same refusal, and report it
	}
	defer list.Close()
	return !slices.ContainsFunc(list.Fallbacks(), func(f perf.Fallback) bool { return f.Kind == perf.FallbackWeakGroup })
}
