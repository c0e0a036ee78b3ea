package metric

import "math"

// Series summarises the values of repeated runs, by Welford's method.
type Series struct {
	n             int
	mean, squares float64
}

// Add records a value.
func (s *Series) Add(value float64) {
	s.n++
	delta := value - s.mean
	s.mean += delta / float64(s.n)
	s.squares += delta * (value - s.mean)
}

// Mean returns the average value.
func (s *Series) Mean() float64 { return s.mean }

// StandardError returns the standard deviation of the mean, which is perf's "+-".
func (s *Series) StandardError() float64 {
	if s.n < 2 {
		return 0
	}
	return math.Sqrt(s.squares / float64(s.n-1) / float64(s.n))
}

// Noise returns the standard error as a percentage of the mean.
func (s *Series) Noise() float64 {
	if s.mean == 0 {
		return 0
	}
	return 100 * s.StandardError() / s.mean
}
