package load

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/perfdata"
)

// kinds joins the events that a hybrid CPU has one of for each kind of core, so that a view shows the whole program.
type kinds struct {
	source Source
	apart  bool // only label the samples
	events []perfdata.Event
	first  []int    // by event: the one that its samples are counted under
	units  []string // by event: its kind of core, or ""
}

// splitKind splits a name such as cpu_atom/cycles/P into its kind of core and the rest, cycles:P.
// Any other name has no kind.
func splitKind(name string) (unit, event string) {
	unit, rest, found := strings.Cut(name, "/")
	isCore := slices.ContainsFunc([]string{"cpu_", "armv", "apple_"},
		func(prefix string) bool { return strings.HasPrefix(unit, prefix) })
	if !found || !isCore {
		return "", name
	}
	event, modifiers, _ := strings.Cut(rest, "/")
	if modifiers != "" {
		event += ":" + strings.TrimPrefix(modifiers, ":")
	}
	return unit, event
}

// isCode reports whether an event is given by its number, which each kind of core may use for something else.
func isCode(event string) bool {
	name, _, _ := strings.Cut(event, ":")
	digits, isRaw := strings.CutPrefix(name, "r")
	isRaw = isRaw && strings.Trim(digits, "0123456789abcdefABCDEFx") == ""
	return isRaw || strings.Contains(event, "event=") || strings.Contains(event, "config=")
}

// update takes in the source's events, which may grow as it is read.
func (k *kinds) update() {
	type twin struct {
		name string
		turn int // an event that is named twice stays two
	}
	k.events = slices.Clone(k.source.Events())
	k.first = make([]int, len(k.events))
	k.units = make([]string, len(k.events))
	turns := map[[2]string]int{}
	firsts := map[twin]int{}
	for i, e := range k.events {
		unit, name := splitKind(e.Name)
		k.first[i] = i
		k.units[i] = unit
		if unit == "" || k.apart || isCode(name) {
			continue
		}
		key := twin{name, turns[[2]string{unit, name}]}
		turns[[2]string{unit, name}]++
		if first, found := firsts[key]; found {
			k.first[i] = first
			k.events[first].Name = name
		} else {
			firsts[key] = i
		}
	}
}

// join moves a context to its event's first twin, and if the label is wanted, says which kind of core it was.
func (k *kinds) join(c *aggregate.Context, labelled bool) {
	if c.Event >= len(k.first) {
		k.update()
		if c.Event >= len(k.first) {
			return
		}
	}
	if unit := k.units[c.Event]; unit != "" {
		c.Event = k.first[c.Event]
		if labelled {
			c.Labels = c.Labels.With(label.CPUType, unit)
		}
	}
}

// Events returns the recording's events. One that stands for several kinds of core has a name without any.
func (p *Profile) Events() []perfdata.Event {
	if p.kinds.events == nil {
		return p.Source.Events()
	}
	return p.kinds.events
}

// NamesKindOfCore reports whether the name of an event asks for one kind of core, as cpu_atom/cycles/ does.
func NamesKindOfCore(event string) bool {
	unit, _ := splitKind(strings.ToLower(event) + "/")
	return unit != ""
}

// WithoutJoined drops from sets of events those whose samples are counted under another. They would read as 0.
func (p *Profile) WithoutJoined(sets [][]int) [][]int {
	for i := range sets {
		sets[i] = slices.DeleteFunc(sets[i], func(event int) bool {
			return event < len(p.kinds.first) && p.kinds.first[event] != event
		})
	}
	return slices.DeleteFunc(sets, func(set []int) bool { return len(set) == 0 })
}
