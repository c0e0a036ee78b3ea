package load

import (
	"errors"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// EventComparison is one event of a baseline, compared with each of the other sides.
type EventComparison struct {
	Event string
	Unit  unit.Unit
	Sides []*aggregate.Comparison
}

// Compare aligns two or more sides, each of one or more profiles, and compares the events that all profiles have.
// Names are those of the last profile.
func Compare(sides [][]*Profile, shape aggregate.Options, notice func(string)) ([]EventComparison, error) {
	profiles := slices.Concat(sides...)
	last := profiles[len(profiles)-1]
	matches := map[int]map[*Profile]int{} // by an event of the last profile, that event in each
	for _, event := range last.Sampled() {
		matches[event] = map[*Profile]int{last: event}
	}
	told := map[string]bool{}
	for _, p := range profiles[:len(profiles)-1] {
		pairs, err := alignPair(p, last, func(text string) {
			if !told[text] {
				told[text] = true
				notice(text)
			}
		})
		if err != nil {
			return nil, err
		}
		for _, pair := range pairs {
			matches[pair[1]][p] = pair[0]
		}
	}
	mergeRebuilt(profiles, notice)
	widenFilters(profiles, notice)
	var all []EventComparison
	for _, event := range slices.Sorted(maps.Keys(matches)) {
		if len(matches[event]) < len(profiles) {
			continue
		}
		histograms := make([][]*aggregate.Histogram, len(sides))
		for i, side := range sides {
			for _, p := range side {
				shape.Events = []int{matches[event][p]}
				histograms[i] = append(histograms[i], aggregate.NewHistogram(p.Profile, p.Filtered(shape)))
			}
		}
		all = append(all, EventComparison{last.Event(event).Name, last.Unit(event), aggregate.CompareAll(histograms)})
	}
	if len(all) == 0 {
		return nil, errors.New("no event is in all the recordings. Record them with the same -e")
	}
	return all, nil
}
