package statistics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCriticalValuesMatchTheTables(t *testing.T) {
	for freedom, want := range map[int]float64{1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 9: 2.262, 30: 2.042} {
		if got := criticalT(freedom, 0.05); math.Abs(got-want) > 0.001 {
			t.Errorf("t with %d degrees: got %v, want %v", freedom, got, want)
		}
	}
	// The tables give the greatest sum that is rejected, which is one less than the rank.
	for n, want := range map[int]int{5: -1, 6: 0, 10: 8, 20: 52, 30: 137, 50: 434} {
		if got := criticalRank(n, 0.05) - 1; got != want {
			t.Errorf("%d ranks: got %d, want %d", n, got, want)
		}
	}
	for _, risk := range []float64{0.05, 0.01, 0.0001} {
		if n := FewestForRanks(risk); criticalRank(n, risk) == 0 || criticalRank(n-1, risk) > 0 {
			t.Errorf("%d is not the fewest for %v", n, risk)
		}
	}
}

func TestPairMeanEqualsAFullList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for n := 1; n < 25; n++ {
		var values, means []float64
		for range n {
			values = append(values, []float64{random.NormFloat64(), float64(random.IntN(3))}[n%2])
		}
		slices.Sort(values)
		for i, a := range values {
			for _, b := range values[i:] {
				means = append(means, (a+b)/2)
			}
		}
		slices.Sort(means)
		for k, want := range means {
			if got := pairMean(values, k+1); got != want {
				t.Fatalf("mean %d of %v: got %v, want %v", k+1, values, got, want)
			}
		}
	}
}

func TestIntervalsHoldTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	draw := func(n int, mean, deviation float64) (values []float64) {
		for range n {
			values = append(values, mean+deviation*random.NormFloat64())
		}
		return values
	}
	for name, interval := range map[string]func() Interval{
		"4 pairs":        func() Interval { return Paired(draw(4, 3, 1), 0.05) },
		"30 pairs":       func() Interval { return Paired(draw(30, 3, 1), 0.05) },
		"60 pairs":       func() Interval { return Paired(draw(60, 3, 1), 0.05) },
		"5 and 8 values": func() Interval { return Unpaired(draw(5, 1, 1), draw(8, 4, 1), 0.05) },
		"one new value":  func() Interval { return Unpaired(draw(5, 1, 1), draw(1, 4, 1), 0.05) },
	} {
		random = rand.New(rand.NewPCG(2, 2))
		missed := 0
		for range 4000 {
			if i := interval(); i.Low > 3 || i.High < 3 {
				missed++
			}
		}
		if missed < 140 || missed > 245 {
			t.Errorf("%s: missed %d times in 4000, want about 200", name, missed)
		}
	}
}

func TestTooFew(t *testing.T) {
	for _, i := range []Interval{
		Paired([]float64{1}, 0.05), Paired([]float64{1, 1, 1}, 0.05), Unpaired([]float64{1}, []float64{2}, 0.05),
	} {
		if i != unbounded(1) {
			t.Errorf("got %+v", i)
		}
	}
}
