package statistics

import "math"

// Unpaired returns by how much the mean of after exceeds that of before, with Student's interval, which misses with
// the probability risk. It takes both sides to vary equally, as they do if nothing has changed. Welch's interval
// does not, and is too wide to be of use for two or three values.
func Unpaired(before, after []float64, risk float64) Interval {
	oldMean, oldVariance := moments(before)
	newMean, newVariance := moments(after)
	oldCount, newCount := float64(len(before)), float64(len(after))
	difference := newMean - oldMean
	freedom := len(before) + len(after) - 2
	if freedom < 1 {
		return unbounded(difference)
	}
	variance := ((oldCount-1)*oldVariance + (newCount-1)*newVariance) / float64(freedom)
	margin := criticalT(freedom, risk) * math.Sqrt(variance*(1/oldCount+1/newCount))
	return Interval{difference, difference - margin, difference + margin, StudentT}
}

// moments returns the mean and the sample variance, which is 0 for one value.
func moments(values []float64) (mean, variance float64) {
	for _, value := range values {
		mean += value
	}
	mean /= float64(len(values))
	for _, value := range values {
		variance += (value - mean) * (value - mean)
	}
	return mean, variance / float64(max(1, len(values)-1))
}

// criticalT returns the size that Student's t exceeds with the probability risk.
func criticalT(freedom int, risk float64) float64 {
	low, high := 0.0, math.Pi/2
	for range 60 {
		if angle := (low + high) / 2; withinT(freedom, angle) < 1-risk {
			low = angle
		} else {
			high = angle
		}
	}
	return math.Sqrt(float64(freedom)) * math.Tan(high)
}

// withinT returns the probability that the size of t is below √freedom × tan(angle). For whole degrees of freedom
// that is a finite series in the cosine.
func withinT(freedom int, angle float64) float64 {
	sin, cos := math.Sincos(angle)
	odd := freedom % 2
	term := math.Pow(cos, float64(odd))
	sum := 0.0
	for power := odd; power <= freedom-2; power += 2 {
		sum += term
		term *= cos * cos * float64(power+1) / float64(power+2)
	}
	if odd == 0 {
		return sin * sum
	}
	return (angle + sin*sum) * 2 / math.Pi
}
