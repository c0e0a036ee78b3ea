package aggregate

import (
	"math/rand/v2"
	"testing"
)

func TestNoise(t *testing.T) {
	const samples, trials = 2000, 1000
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(share float64) (w Weight) {
		for range samples {
			if random.Float64() < share {
				w.add(Weight{1, 1})
			}
		}
		return w
	}
	c := Comparison{Totals: [2]Weight{{samples, samples}, {samples, samples}}}
	for _, test := range []struct {
		was, is     float64
		least, most int
	}{{0.3, 0.3, 0, 8}, {0.001, 0.001, 0, 8}, {0.3, 0.4, trials - 8, trials}} {
		real := 0
		for range trials {
			if !c.Noise(&Change{Weights: [2]Weight{draw(test.was), draw(test.is)}}) {
				real++
			}
		}
		if real < test.least || real > test.most {
			t.Errorf("%+v: %d changes were more than noise", test, real)
		}
	}
	if !c.Noise(&Change{Weights: [2]Weight{{}, {1, samples / 2}}}) {
		t.Error("one sample with a huge period was more than noise")
	}
}
