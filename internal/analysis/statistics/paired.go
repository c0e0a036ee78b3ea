// Package statistics gives confidence intervals for the difference between two sets of measurements.
//
// It is written by hand because golang.org/x/perf tests only unpaired samples, which throws away what interleaving
// gains, and because the package that has its distributions does work at start-up.
package statistics

import (
	"math"
	"slices"
)

// Method is how an interval was found.
type Method uint8

// The methods.
const (
	TooFew     Method = iota // there is no interval
	SignedRank               // assumes only that the noise is symmetric
	StudentT                 // assumes that the noise is normal
)

// Interval is an estimate with its bounds. With TooFew, the bounds are infinite.
type Interval struct {
	Estimate, Low, High float64
	Method              Method
}

// Map applies a rising function to the estimate and the bounds.
func (i Interval) Map(f func(float64) float64) Interval {
	i.Estimate = f(i.Estimate)
	if i.Method != TooFew {
		i.Low, i.High = f(i.Low), f(i.High)
	}
	return i
}

func unbounded(estimate float64) Interval {
	return Interval{Estimate: estimate, Low: math.Inf(-1), High: math.Inf(1)}
}

// Paired returns the centre of one or more differences, in an interval that misses the true centre with a probability
// of at most risk. It is the Hodges-Lehmann estimate, with the interval of Wilcoxon's signed-rank test.
//
// Ranks cannot reach a small risk with few differences. Student's t then stands in, unless there are under three,
// or two are equal: that shows values too coarse for their noise to be normal.
func Paired(differences []float64, risk float64) Interval {
	sorted := slices.Sorted(slices.Values(differences))
	n := len(sorted)
	pairs := n * (n + 1) / 2
	centre := (pairMean(sorted, (pairs+1)/2) + pairMean(sorted, pairs/2+1)) / 2
	if rank := criticalRank(n, risk); rank > 0 {
		return Interval{centre, pairMean(sorted, rank), pairMean(sorted, pairs+1-rank), SignedRank}
	}
	if n < 3 || len(slices.Compact(sorted)) < n {
		return unbounded(centre)
	}
	mean, variance := moments(differences)
	margin := criticalT(n-1, risk) * math.Sqrt(variance/float64(n))
	return Interval{mean, mean - margin, mean + margin, StudentT}
}

// FewestForRanks returns how many differences [Paired] needs to use ranks.
func FewestForRanks(risk float64) int { return int(math.Ceil(math.Log2(2 / risk))) }

// Median returns the middle of one or more values.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// criticalRank returns the greatest k for which the sum of n ranks with random signs is below k with a probability
// of at most half the risk.
func criticalRank(n int, risk float64) int {
	const exactUpTo = 50
	pairs := n * (n + 1) / 2
	if n > exactUpTo { // The normal curve has heavier tails than the sum, so it errs on the safe side.
		deviation := math.Sqrt(float64(pairs) * float64(2*n+1) / 12)
		return int(float64(pairs)/2 - math.Sqrt2*math.Erfcinv(risk)*deviation)
	}
	ways := make([]float64, pairs+1) // by sum
	ways[0] = 1
	for rank := 1; rank <= n; rank++ {
		for sum := pairs; sum >= rank; sum-- {
			ways[sum] += ways[sum-rank]
		}
	}
	allowed := math.Ldexp(risk/2, n)
	k := 0
	for ; k < pairs && ways[k] <= allowed; k++ {
		allowed -= ways[k]
	}
	return k
}

// pairMean returns the kth smallest, from 1, of the means of all pairs of values, each value with itself included.
// It halves the range of candidates, since thousands of values have too many pairs to list.
func pairMean(sorted []float64, k int) float64 {
	low, high := sorted[0], sorted[len(sorted)-1]
	for low < high {
		middle := min(low+(high-low)/2, math.Nextafter(high, low))
		if count, below, above := splitPairMeans(sorted, middle); count >= k {
			high = below
		} else {
			low = above
		}
	}
	return low
}

// splitPairMeans counts the means of pairs that are at most limit. It also returns the greatest of those, and the
// least of the others.
func splitPairMeans(sorted []float64, limit float64) (count int, below, above float64) {
	below, above = math.Inf(-1), math.Inf(1)
	j := len(sorted) - 1
	for i, value := range sorted {
		for j >= i && (value+sorted[j])/2 > limit {
			j--
		}
		if j >= i {
			count += j - i + 1
			below = max(below, (value+sorted[j])/2)
		}
		if next := max(i, j+1); next < len(sorted) {
			above = min(above, (value+sorted[next])/2)
		}
	}
	return count, below, above
}
