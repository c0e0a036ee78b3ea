package pmu

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

const leaderFlags = record.FlagPinned | record.FlagExclusive

// isSlotShare reports whether e is one of Intel's top-down events. Other CPUs use the same codes for other things.
func (m *machine) isSlotShare(e event) bool {
	if !sys.IsSlotShare(e.Attr) {
		return false
	}
	return slices.Contains(m.aliases(unitName(e)), "slots")
}

// unitName names the unit of an event of type raw, which need not have been resolved through it.
func unitName(e event) string {
	if e.PMU == "" {
		return "cpu"
	}
	return e.PMU
}

func isSlots(e event) bool { return sys.IsSlots(e.Attr) }

// groupTopdown puts each of Intel's top-down events in a group that slots leads, as the kernel demands. Those that
// were written outside any group join one another, and a lone slots, if they count the same privilege levels.
func (m *machine) groupTopdown(events []event) []event {
	if !slices.ContainsFunc(events, m.isSlotShare) {
		return events
	}
	var groups [][]event
	gathered := map[record.Flags]int{} // the index of the group that lone events join
	for i, e := range events {
		alone := !e.Member && (i+1 == len(events) || !events[i+1].Member)
		joins := alone && (m.isSlotShare(e) || isSlots(e))
		at, found := gathered[e.Attr.Flags&excludeLevels]
		switch {
		case e.Member:
			groups[len(groups)-1] = append(groups[len(groups)-1], e)
		case joins && found && !slices.ContainsFunc(groups[at], e.countsSameAs):
			groups[at] = append(groups[at], e)
		default:
			if joins {
				gathered[e.Attr.Flags&excludeLevels] = len(groups)
			}
			groups = append(groups, []event{e})
		}
	}
	for i, group := range groups {
		groups[i] = m.leadWithSlots(group)
	}
	return slices.Concat(groups...)
}

func (e event) countsSameAs(other event) bool { return identity(e.Attr) == identity(other.Attr) }

// leadWithSlots moves slots to the front of a group that has top-down events, or adds it there.
func (m *machine) leadWithSlots(group []event) []event {
	share := slices.IndexFunc(group, m.isSlotShare)
	if share < 0 {
		return group
	}
	leader := slotsLike(group[share])
	if i := slices.IndexFunc(group, isSlots); i >= 0 {
		leader = group[i]
		group = slices.Delete(group, i, i+1)
	}
	leader.Member = false
	for i := range group {
		leader.Attr.Flags |= group[i].Attr.Flags & leaderFlags
		group[i].Attr.Flags &^= leaderFlags
		group[i].Member = true
	}
	return slices.Insert(group, 0, leader)
}

// slotsLike returns slots with the unit and the modifiers of a top-down event.
func slotsLike(e event) event {
	e.Attr.Config = 0x400
	e.Scale = 0
	e.Unit = ""
	levels := ""
	if e.Attr.Flags&excludeLevels != 0 {
		for i, flag := range []record.Flags{record.FlagExcludeUser, record.FlagExcludeKernel} {
			if e.Attr.Flags&flag == 0 {
				levels += "uk"[i : i+1]
			}
		}
	}
	e.Name = strings.TrimSuffix("slots:"+levels, ":")
	if e.CPUs != nil {
		e.Name = e.PMU + "/slots/" + levels
	}
	return e
}
