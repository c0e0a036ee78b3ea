package perf

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// topdownPart returns the events of a group that cannot be counted apart: slots and its shares. Most groups have none.
func topdownPart(group []*Event) []*Event {
	if len(group) < 2 || !sys.IsSlots(group[0].spec.Attr) {
		return nil
	}
	part := []*Event{group[0]}
	for _, e := range group[1:] {
		if sys.IsSlotShare(e.spec.Attr) {
			part = append(part, e)
		}
	}
	if len(part) == 1 {
		return nil
	}
	return part
}

// armEvents are the Arm architecture's names for the generic hardware events, in the order of their configs.
const armEvents = "cpu_cycles inst_retired l1d_cache l1d_cache_refill br_retired br_mis_pred bus_cycles " +
	"stall_frontend stall_backend"

// useUnitsOwnEvent restates a generic event that names one kind of Arm core, which kernels before 6.6 refuse.
// The unit's own event counts the same thing, so there is nothing to announce.
func (o *opener) useUnitsOwnEvent(r refusal) bool {
	spec := &r.event.spec
	unit := spec.Attr.Config >> 32
	generic := spec.Attr.Config & math.MaxUint32
	if !isAny(r.err, unix.ENOENT) || spec.Attr.Type != record.PMUHardware || unit == 0 {
		return false
	}
	names := strings.Fields(armEvents)
	if generic >= uint64(len(names)) {
		return false
	}
	path := sys.Sysfs() + "/bus/event_source/devices/" + spec.PMU + "/events/" + names[generic]
	terms, _ := o.calls.ReadFile(path) // without the file there is no number below
	config, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(string(terms)), "event="), 0, 16)
	if err != nil {
		return false
	}
	spec.Attr.Type = record.PMUType(unit)
	spec.Attr.Config = config
	return true
}

// A domain is a set of CPUs that may share one unit, with the file that lists them.
type domain struct{ name, file string }

// domains are in order of falling size.
var domains = [...]domain{
	{"package", "topology/package_cpus_list"},
	{"die", "topology/die_cpus_list"},
	{"last-level cache", "cache/index3/shared_cpu_list"},
	{"cluster", "topology/cluster_cpus_list"},
	{"core", "topology/core_cpus_list"},
}

// unitCPUs returns the target's CPUs on which to open an event whose unit has a list of its own. The list of a shared
// unit names one CPU of each domain, but the kernel takes any other in its place.
func (o *opener) unitCPUs(e *Event, target, own CPUs) CPUs {
	chosen := target.Intersect(own)
	if !e.spec.CPUOnly || chosen.Equal(own) || chosen.Equal(target) {
		return chosen
	}
	for _, d := range domains {
		sets, ok := o.domainsOf(own, d)
		if !ok {
			continue
		}
		for _, set := range sets {
			if in := set.Intersect(target); in.Len() > 0 && in.Intersect(own).Len() == 0 {
				chosen = chosen.Union(NewCPUs(in.sorted[0]))
				e.took(FallbackWholeCPU, fmt.Sprintf(
					"some events belong to a unit that a whole %s shares. They count all of its CPUs.", d.name))
			}
		}
		break
	}
	return chosen
}

// domainsOf returns the domain of each of the CPUs. It reports false if two of them share one.
func (o *opener) domainsOf(cpus CPUs, d domain) (sets []CPUs, ok bool) {
	for _, cpu := range cpus.sorted {
		list, _ := o.calls.ReadFile(fmt.Sprintf("%s/devices/system/cpu/cpu%d/%s", sys.Sysfs(), cpu, d.file))
		set, err := ParseCPUs(string(list)) // a missing file gives an empty set
		if err != nil || !slices.Equal(set.Intersect(cpus).sorted, []int{cpu}) {
			return nil, false
		}
		sets = append(sets, set)
	}
	return sets, true
}
