// Package change decides whether a new command is better or worse than an old one, from runs of both in turn.
// It runs nothing itself.
package change

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/statistics"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// Risk is the most often that any interval of a table misses the truth.
const Risk = 0.05

// The sides of a comparison, as indexes.
const (
	Old = iota
	New
)

// Verdict says which way a figure changed. Less is better.
type Verdict string

// The verdicts.
const (
	Better     Verdict = "better"
	Worse      Verdict = "worse"
	CannotTell Verdict = "cannot tell"
)

// Figure is one thing that was measured in one run.
type Figure struct {
	Name       string
	Unit       unit.Unit
	Value      float64
	UpperBound bool   // the true value may be any amount less
	Missing    string // why there is no value, if there is none
}

// Row is a figure over all runs.
type Row struct {
	Name       string
	Unit       unit.Unit
	Values     [2][]float64 // by side, and then by round
	UpperBound [2]bool      // some run of the side gave only that
	Missing    string

	// Change is a fraction of the old figure if Relative is set, and otherwise in the figure's unit.
	// It is nil if a value is missing or only a bound.
	Change   *statistics.Interval
	Relative bool

	ofBound Verdict // which a bound on one side proves, though the size of the change is unknown
}

// Median returns a side's middle value.
func (r *Row) Median(side int) float64 { return statistics.Median(r.Values[side]) }

// Bounded reports whether the change has an interval.
func (r *Row) Bounded() bool { return r.Change != nil && r.Change.Method != statistics.TooFew }

// Verdict says on which side of zero the whole interval lies.
func (r *Row) Verdict() Verdict { return cmp.Or(r.ofBound, r.Against(0)) }

// Against says on which side of a limit, a fraction of the old figure, the whole interval lies.
func (r *Row) Against(limit float64) Verdict {
	if !r.Bounded() {
		return CannotTell
	}
	if !r.Relative {
		limit *= r.Median(Old)
	}
	switch {
	case r.Change.Low > limit:
		return Worse
	case r.Change.High < limit:
		return Better
	}
	return CannotTell
}

func (r *Row) add(side int, f Figure) {
	r.Values[side] = append(r.Values[side], f.Value)
	r.UpperBound[side] = r.UpperBound[side] || f.UpperBound
	if f.Missing != "" {
		r.Missing = f.Missing
	}
}

// estimate compares the runs of each round by their ratio, or by their difference if a value is zero.
func (r *Row) estimate(risk float64) {
	r.Change = nil
	r.ofBound = ""
	if r.Missing != "" || r.UpperBound[Old] && r.UpperBound[New] {
		return
	}
	r.Relative = min(slices.Min(r.Values[Old]), slices.Min(r.Values[New])) > 0
	if r.Relative {
		r.Change = new(r.paired(math.Log, risk).Map(math.Expm1))
	} else {
		r.estimateDifference(risk)
	}
	if r.UpperBound[Old] || r.UpperBound[New] {
		// A side whose bound is below the other side's figure is surely the smaller.
		if verdict := r.Against(0); verdict == Worse && r.UpperBound[Old] || verdict == Better && r.UpperBound[New] {
			r.ofBound = verdict
		}
		r.Change = nil
	}
}

func (r *Row) estimateDifference(risk float64) {
	r.Change = new(r.paired(func(value float64) float64 { return value }, risk))
}

func (r *Row) paired(scale func(float64) float64, risk float64) statistics.Interval {
	differences := make([]float64, len(r.Values[Old]))
	for i := range differences {
		differences[i] = scale(r.Values[New][i]) - scale(r.Values[Old][i])
	}
	return statistics.Paired(differences, risk)
}

// Ending says why the runs ended.
type Ending string

// The endings.
const (
	AllRuns     Ending = "runs"
	Decided     Ending = "decided"
	OutOfTime   Ending = "time limit"
	Interrupted Ending = "interrupt"
)

// Report is the outcome of a comparison.
type Report struct {
	Commands [2]string
	Rounds   int // each ran both commands once
	Took     time.Duration
	Ending   Ending
	Rows     []Row
	Fewest   int // the rounds that an interval from ranks needs

	Deciding int      // the index of the row that can end the runs early, and that Limit applies to
	Limit    *float64 // by what fraction that row may be worse; nil if there is no limit

	Profile *Profile // nil if none was made
}

// Exceeded reports whether the deciding row is, with confidence, worse by more than the limit.
func (r *Report) Exceeded() bool {
	return r.Limit != nil && r.Rows[r.Deciding].Against(*r.Limit) == Worse
}

func (r *Report) decided() bool {
	row := &r.Rows[r.Deciding]
	switch {
	case !row.Bounded():
		return false
	case r.Limit != nil:
		return row.Against(*r.Limit) != CannotTell
	}
	return row.Verdict() != CannotTell
}

// estimate shares a risk equally among the rows.
func (r *Report) estimate(risk float64) {
	risk /= float64(len(r.Rows))
	r.Fewest = statistics.FewestForRanks(risk)
	for i := range r.Rows {
		r.Rows[i].estimate(risk)
	}
}
