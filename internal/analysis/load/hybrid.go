package load

import (
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/label"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// kinds joins the events that a hybrid CPU has one of for each kind of core, so that a view shows the whole program.
type kinds struct {
	source Source
	apart  bool // only label the samples
	events []perfdata.Event
	first  []int    // by event: the one that its samples are counted under
	units  []string // by event: its kind of core, or ""
}

// isKindOfCore tells a unit from an event, such as cpu_clk_unhalted.thread, which may also stand before a slash.
func isKindOfCore(name string) bool {
	return name == "cpu_core" || name == "cpu_atom" || name == "cpu_lowpower" ||
		strings.HasPrefix(name, "armv") || strings.HasPrefix(name, "apple_")
}

// splitKind splits a name such as cpu_atom/cycles/P into its kind of core and the rest, cycles:P.
// Any other name has no kind.
func splitKind(name string) (unit, event string) {
	unit, rest, found := strings.Cut(name, "/")
	if !found || !isKindOfCore(unit) {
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
	name, _, _ = strings.Cut(name, ",")
	digits, isRaw := strings.CutPrefix(name, "r")
	isRaw = isRaw && strings.Trim(digits, "0123456789abcdefABCDEFx") == ""
	return isRaw || strings.Contains(event, "event=") || strings.Contains(event, "config=")
}

// update takes in the source's events, which may grow as it is read.
func (k *kinds) update() { k.take(k.source.Events()) }

func (k *kinds) take(events []perfdata.Event) {
	type twin struct {
		name string
		turn int // an event that is named twice stays two
	}
	k.events = slices.Clone(events)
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
			if attr := &k.events[first].Attr; attr.Type == record.PMUHardware || attr.Type == record.PMUCache {
				attr.Config &= math.MaxUint32 // The upper half names the kind of core.
			}
		} else {
			firsts[key] = i
		}
	}
}

// join moves a context to its event's first twin, and if the label is wanted, says which kind of core it was.
func (k *kinds) join(c *aggregate.Context, labelled bool) {
	if c.Event >= len(k.first) {
		k.update()
	}
	k.move(c, labelled)
}

func (k *kinds) move(c *aggregate.Context, labelled bool) {
	if c.Event >= len(k.first) {
		return
	}
	if unit := k.units[c.Event]; unit != "" {
		c.Event = k.first[c.Event]
		if labelled {
			c.Labels = c.Labels.With(label.CPUType, unit)
		}
	}
}

// Joined is a stream's events, with the kinds of core counted as one.
type Joined struct {
	Events []perfdata.Event // as from [Profile.Events]
	Kept   []int            // the events that samples are counted under
	Move   func(aggregate.Context) aggregate.Context
}

// JoinKinds does for a stream what loading does for a recording. If labelled, Move also adds the kind of core.
// With apart, as with [Request.KindsApart], that is all that it does.
func JoinKinds(events []perfdata.Event, labelled, apart bool) Joined {
	k := kinds{apart: apart}
	k.take(events)
	move := func(c aggregate.Context) aggregate.Context {
		k.move(&c, labelled)
		return c
	}
	return Joined{Events: k.events, Kept: slices.Compact(slices.Sorted(slices.Values(k.first))), Move: move}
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
