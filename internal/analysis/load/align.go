package load

import (
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Align gives two profiles the same names for the same functions, and returns the
// events that both have samples of, as indexes into each.
func Align(before, after *Profile, notice func(string)) ([][2]int, error) {
	pairs, err := alignPair(before, after, notice)
	if err == nil {
		mergeRebuilt([]*Profile{before, after}, notice)
	}
	return pairs, err
}

func alignPair(before, after *Profile, notice func(string)) ([][2]int, error) {
	pairs := pairEvents(before, after)
	has := fmt.Sprintf("%s has %s, and %s has %s", before.Name, before.EventNames(), after.Name, after.EventNames())
	if len(pairs) == 0 {
		return nil, fmt.Errorf("the recordings have no event in common: %s.\nRecord both with the same -e", has)
	}
	if len(pairs) < max(len(before.Sampled()), len(after.Sampled())) {
		notice("comparing only the events that both recordings have: " + has)
	}
	for _, pair := range pairs {
		const modes = record.FlagExcludeUser | record.FlagExcludeKernel
		was, is := before.Event(pair[0]), after.Event(pair[1])
		if was.Attr.Flags&modes != is.Attr.Flags&modes {
			notice(fmt.Sprintf("%s and %s differ in whether they sample the kernel and user space, which shifts every share", was.Name, is.Name))
		}
	}
	if was, is := aggregate.Align(before.Profile, after.Profile); was != "" {
		notice(fmt.Sprintf("taking %s and %s for two builds of one program", was, is))
	}
	return pairs, nil
}

// pairEvents matches by name, and then by what is counted: cycles:P is cycles.
func pairEvents(before, after *Profile) (pairs [][2]int) {
	free, waiting := before.Sampled(), after.Sampled()
	for _, same := range []func(a, b perfdata.Event) bool{sameName, sameCount} {
		waiting = slices.DeleteFunc(waiting, func(is int) bool {
			i := slices.IndexFunc(free, func(was int) bool { return same(before.Event(was), after.Event(is)) })
			if i >= 0 {
				pairs = append(pairs, [2]int{free[i], is})
				free = slices.Delete(free, i, i+1)
			}
			return i >= 0
		})
	}
	sorting.Stable(pairs, func(a, b [2]int) int { return a[1] - b[1] })
	return pairs
}

func sameName(a, b perfdata.Event) bool { return a.Name == b.Name }

func sameCount(a, b perfdata.Event) bool {
	stable := a.Attr.Type == record.PMUHardware || a.Attr.Type == record.PMUSoftware // Other numbers change with the boot.
	clocks := unit.Of(&a.Attr) == unit.Nanoseconds && unit.Of(&b.Attr) == unit.Nanoseconds
	return clocks || stable && a.Attr.Type == b.Attr.Type && a.Attr.Config == b.Attr.Config
}
