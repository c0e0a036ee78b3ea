package aggregate

import (
	"math"

	"github.com/sideband-perf/sideband/internal/analysis/statistics"
)

// NoiseLimit is the number of standard errors from which a change is more than noise.
// The usual 2 would flag dozens of a profile's thousand rows by chance.
const NoiseLimit = 3

// Repeated reports whether a side has several recordings, so that it is known how much runs differ.
func (c *Comparison) Repeated() bool { return len(c.Runs[0])+len(c.Runs[1]) > 2 }

// FewRuns reports whether the spread is known so poorly that a change must be many times as large to count.
func (c *Comparison) FewRuns() bool { return c.Repeated() && len(c.Runs[0])+len(c.Runs[1]) < 6 }

// Noise reports whether chance alone could explain a change of share.
func (c *Comparison) Noise(change *Change) bool {
	direction := c.sampledShares(change)
	if direction == 0 || !c.Repeated() {
		return direction == 0
	}
	var shares [2][]float64
	for side, runs := range change.Runs {
		for run, weight := range runs {
			shares[side] = append(shares[side], share(weight, c.Runs[side][run]))
		}
	}
	return beyondSpread(shares) != direction
}

// CountNoise reports whether chance alone could explain a change of the event count.
func (c *Comparison) CountNoise(change *Change) bool { return c.countDirection(change, 1) == 0 }

// Exceeds reports whether an event count grew by more than a fraction, and chance could not explain that.
func (c *Comparison) Exceeds(change *Change, fraction float64) bool {
	return c.countDirection(change, 1+fraction) > 0
}

// countDirection returns 1 if the new count is surely above factor times the old, -1 if surely below, and otherwise 0.
func (c *Comparison) countDirection(change *Change, factor float64) int {
	scales := [2]float64{factor, 1}
	direction := c.sampledCounts(change, scales)
	if direction == 0 || !c.Repeated() {
		return direction
	}
	var counts [2][]float64
	for side, runs := range change.Runs {
		for _, weight := range runs {
			counts[side] = append(counts[side], scales[side]*float64(weight.Period))
		}
	}
	if beyondSpread(counts) != direction {
		return 0
	}
	return direction
}

// sampledShares is a two-proportion z-test with continuity correction. The change must show in the
// counts of samples as well as in the periods, since one sample can carry a huge period.
func (c *Comparison) sampledShares(change *Change) int {
	before, after := float64(c.Totals[0].Samples), float64(c.Totals[1].Samples)
	if before == 0 || after == 0 {
		return 0
	}
	was, is := float64(change.Weights[0].Samples), float64(change.Weights[1].Samples)
	pooled := (was + is) / (before + after)
	spread := 1/before + 1/after
	limit := NoiseLimit*math.Sqrt(pooled*(1-pooled)*spread) + spread/2
	return bothBeyond(is/after-was/before, c.Delta(change), limit)
}

// sampledCounts is a z-test of two Poisson counts with continuity correction, in which each sample stands for
// its side's mean period. As with shares, the change must show in the samples as well as in the periods.
func (c *Comparison) sampledCounts(change *Change, scales [2]float64) int {
	var counted, weighed [2]float64
	step := 0.0 // what one more sample on each side would add
	for side, weight := range change.Weights {
		scale := scales[side] / float64(len(change.Runs[side]))
		usual := meanPeriod(c.Totals[side])
		counted[side] = scale * usual * float64(weight.Samples)
		weighed[side] = scale * float64(weight.Period)
		step += scale * max(usual, meanPeriod(weight))
	}
	limit := NoiseLimit*math.Sqrt(step*(weighed[0]+weighed[1])/2) + step/2
	return bothBeyond(counted[1]-counted[0], weighed[1]-weighed[0], limit)
}

func meanPeriod(w Weight) float64 { return float64(w.Period) / float64(max(1, w.Samples)) }

// beyondSpread is Student's t-test, with the risk that NoiseLimit stands for.
func beyondSpread(values [2][]float64) int {
	interval := statistics.Unpaired(values[0], values[1], math.Erfc(NoiseLimit/math.Sqrt2))
	return bothBeyond(interval.Low, interval.High, 0)
}

// bothBeyond returns 1 if a and b are above limit, -1 if they are below its negative, and otherwise 0.
func bothBeyond(a, b, limit float64) int {
	switch {
	case min(a, b) > limit:
		return 1
	case max(a, b) < -limit:
		return -1
	}
	return 0
}
