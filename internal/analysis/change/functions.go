package change

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/sorting"
)

// LeastShare is the share of both sides' samples below which a function is not tested. Each test widens the
// intervals of all the others.
const LeastShare = 0.005

// Function is a function's own part of an event. Its change is in the event's unit.
type Function struct {
	Row
	Object string
}

// Profile says which functions changed.
type Profile struct {
	Event     string
	Rounds    int
	Functions []Function // those that were tested, the greatest change first
}

// NewProfile takes a comparison by object and symbol, whose nth recordings of each side were made in one round.
func NewProfile(c *aggregate.Comparison, event string, u unit.Unit) *Profile {
	p := &Profile{Event: event, Rounds: len(c.Runs[Old])}
	least := LeastShare * float64(c.Totals[Old].Period+c.Totals[New].Period)
	for _, row := range c.Changes {
		if float64(row.Weights[Old].Period+row.Weights[New].Period) < least {
			continue
		}
		_, name, _ := strings.Cut(row.Labels[1], "] ") // after the level, such as [k]
		f := Function{Row: Row{Name: name, Unit: u}, Object: row.Labels[0]}
		for side, runs := range row.Runs {
			for _, weight := range runs {
				f.add(side, Figure{Value: float64(weight.Period)})
			}
		}
		p.Functions = append(p.Functions, f)
	}
	for i := range p.Functions {
		p.Functions[i].estimateDifference(Risk / float64(len(p.Functions)))
	}
	sorting.Stable(p.Functions, func(a, b Function) int {
		return cmp.Compare(math.Abs(b.Change.Estimate), math.Abs(a.Change.Estimate))
	})
	return p
}

// Changed returns the functions that have a verdict.
func (p *Profile) Changed() []Function {
	return slices.DeleteFunc(slices.Clone(p.Functions), func(f Function) bool { return f.Verdict() == CannotTell })
}
