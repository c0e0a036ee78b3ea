package recorder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// isTraceUnit reports whether a unit writes to an AUX area in place of samples.
func isTraceUnit(name string) bool {
	return slices.ContainsFunc([]string{"intel_pt", "intel_bts", "arm_spe", "cs_etm", "hisi_ptt"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// sampleBesideSlots moves the sampling of each top-down group from slots, which then may not sample, to the first
// event that can. It takes the specs as they were asked for, and changes those that were set up from them.
func (s Sampling) sampleBesideSlots(asked, specs []record.Spec) error {
	var end int
	for start := 0; start < len(specs); start = end {
		end = start + 1
		for end < len(specs) && specs[end].Member {
			end++
		}
		group := specs[start:end]
		share := slices.IndexFunc(group, isSlotShare)
		if share < 0 || !sys.IsSlots(group[0].Attr) {
			continue
		}
		sampler := 1 + slices.IndexFunc(group[1:], func(spec record.Spec) bool { return !isSlotShare(spec) })
		if sampler == 0 || group[0].Attr.SampleType&record.SampleRead == 0 {
			return fmt.Errorf("cannot sample %s: a top-down event can only be read in another event's samples.\n"+
				"Use: -e '{slots,cycles,%[1]s}:S'", group[share].Name)
		}
		spec := asked[start+sampler]
		spec.Attr.SampleType |= record.SampleRead
		spec.Attr.ReadFormat |= record.FormatGroup
		s.describe(&spec)
		s.pace(&spec.Attr)
		for i := range group {
			followLeader(&group[i], spec)
		}
		group[sampler] = spec
	}
	return nil
}

func isSlotShare(spec record.Spec) bool { return sys.IsSlotShare(spec.Attr) }
