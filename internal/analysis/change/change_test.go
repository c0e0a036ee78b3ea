package change

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/unit"
)

// A machine runs a program of 100 ms, on a clock of its own.
type machine struct {
	random *rand.Rand
	now    time.Time
	runs   int
	drift  float64

	work  float64 // of the new command, over the old one's
	noise float64
	busy  bool // it drifts, stalls, and favours the second run of each round
}

func (m *machine) duration(side int) float64 {
	d := 1e8 * math.Exp(m.noise*m.random.NormFloat64()+m.drift)
	if side == New {
		d *= m.work
	}
	if m.busy {
		m.drift += 0.02 * m.random.NormFloat64()
		d *= 1 - 0.03*float64(m.runs%2)
		if m.random.IntN(10) == 0 {
			d *= 1 + 2*m.random.ExpFloat64()
		}
	}
	return d
}

func (m *machine) measure(side int) ([]Figure, error) {
	elapsed := m.duration(side)
	figures := []Figure{
		{Name: "elapsed", Value: elapsed},
		{Name: "cpu", Value: m.duration(side)},
		{Name: "switches", Value: float64(m.random.IntN(4))},
	}
	m.runs++
	m.now = m.now.Add(time.Duration(elapsed))
	return figures, nil
}

func (m *machine) plan(rounds int) Plan {
	p := Plan{Schedule: Schedule{Rounds: rounds, Random: m.random, Now: func() time.Time { return m.now }}}
	if rounds == 0 {
		p.TimeLimit = 20 * time.Second
	}
	return p
}

// reports compares on fresh copies of a machine.
func reports(t *testing.T, m machine, rounds, trials int, limit *float64) (all []*Report) {
	for seed := range uint64(trials) {
		fresh := m
		fresh.random = rand.New(rand.NewPCG(seed, 7))
		plan := fresh.plan(rounds)
		plan.Limit = limit
		r, err := plan.Compare(fresh.measure)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

func share(all []*Report, holds func(*Report) bool) float64 {
	return 1 - float64(len(slices.DeleteFunc(slices.Clone(all), holds)))/float64(len(all))
}

func TestEqualCommandsAreRarelyCalledDifferent(t *testing.T) {
	different := func(r *Report) bool {
		return slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Verdict() != CannotTell })
	}
	for _, m := range []machine{{work: 1, noise: 0.2}, {work: 1, noise: 0.03, busy: true}} {
		for _, rounds := range []int{5, 30, 0} {
			got := share(reports(t, m, rounds, 1000, nil), different)
			t.Logf("noise %v, busy %v, %d rounds: %.3f", m.noise, m.busy, rounds, got)
			if got > Risk {
				t.Errorf("%+v, %d rounds: called different %.3f of the time", m, rounds, got)
			}
		}
	}
}

func TestFivePercentIsFound(t *testing.T) {
	worse := func(r *Report) bool { return r.Rows[0].Verdict() == Worse }
	if got := share(reports(t, machine{work: 1.05, noise: 0.03}, 30, 300, nil), worse); got < 0.9 {
		t.Errorf("30 rounds found it %.2f of the time", got)
	}
	all := reports(t, machine{work: 1.05, noise: 0.02}, 0, 300, nil)
	if got := share(all, func(r *Report) bool { return worse(r) && r.Ending == Decided && r.Rounds <= 27 }); got < 0.9 {
		t.Errorf("it ended early %.2f of the time", got)
	}
	missed := func(r *Report) bool { return r.Rows[0].Against(0.05) != CannotTell }
	if got := share(all, missed); got > Risk {
		t.Errorf("after ending early, the interval missed the truth %.2f of the time", got)
	}
}

func TestNoiseWidensTheInterval(t *testing.T) {
	width := func(m machine) float64 {
		change := reports(t, m, 30, 1, nil)[0].Rows[0].Change
		return change.High - change.Low
	}
	steady, busy := width(machine{work: 1, noise: 0.01}), width(machine{work: 1, noise: 0.01, busy: true})
	if busy < 2*steady {
		t.Errorf("steady %v, busy %v", steady, busy)
	}
}

func TestLimit(t *testing.T) {
	for work, want := range map[float64][2]float64{0.9: {0, 0}, 1.01: {0, Risk}, 1.05: {0.95, 1}} {
		all := reports(t, machine{work: work, noise: 0.02}, 0, 200, new(0.01))
		if got := share(all, (*Report).Exceeded); got < want[0] || got > want[1] {
			t.Errorf("%v times the work exceeded 1%% in %.2f of the trials", work, got)
		}
	}
}

func TestEndings(t *testing.T) {
	m := machine{work: 1, random: rand.New(rand.NewPCG(1, 1))}
	r, err := m.plan(0).Compare(m.measure)
	if err != nil || r.Ending != OutOfTime || r.Rounds != 100 || r.Took != 20*time.Second {
		t.Errorf("equal commands: %+v, %v", r, err)
	}
	interruptAt := func(run int) (*Report, error) {
		m.runs = 0
		return m.plan(30).Compare(func(side int) ([]Figure, error) {
			if m.runs == run {
				return nil, ErrInterrupted
			}
			return m.measure(side)
		})
	}
	r, err = interruptAt(7)
	if err != nil || r.Ending != Interrupted || len(r.Rows[0].Values[Old]) != 3 || len(r.Rows[0].Values[New]) != 3 {
		t.Errorf("interrupted in the fourth round: %+v, %v", r, err)
	}
	if _, err = interruptAt(1); !errors.Is(err, ErrInterrupted) {
		t.Errorf("interrupted in the first round: %v", err)
	}
}

func TestBoundsAndZeros(t *testing.T) {
	m := machine{random: rand.New(rand.NewPCG(1, 1))}
	r, err := m.plan(20).Compare(func(side int) ([]Figure, error) {
		value := float64(side) * 5
		return []Figure{
			{Name: "from zero", Value: value},
			{Name: "above a bound", Value: 1 + value, UpperBound: side == Old},
			{Name: "below a bound", Value: 6 - value, UpperBound: side == New},
			{Name: "a greater bound", Value: 1 + value, UpperBound: side == New},
			{Name: "two bounds", Value: 1 + value, UpperBound: true},
			{Name: "missing", Value: value, Missing: "not supported"},
		}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if row := r.Rows[0]; row.Relative || row.Change.Estimate != 5 || row.Verdict() != Worse {
		t.Errorf("got %+v", row)
	}
	for i, want := range []Verdict{Worse, Better, CannotTell, CannotTell, CannotTell} {
		if row := r.Rows[1+i]; row.Change != nil || row.Verdict() != want {
			t.Errorf("got %+v", row)
		}
	}
}

func TestOnlyTheChangedFunctionIsNamed(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	right := 0
	for range 200 {
		sides := make([][]*aggregate.Histogram, 2)
		for run := range 60 {
			h := &aggregate.Histogram{Totals: make([]aggregate.Weight, 1)}
			speed := 1 + 0.03*random.NormFloat64()
			for name, work := range map[string]float64{"a": 133, "b": 133 + 13.3*float64(run%2), "c": 133, "rare": 1} {
				samples := uint64(work * speed)
				weight := aggregate.Weight{Samples: samples, Period: samples * 250_000}
				h.Rows = append(h.Rows, &aggregate.Row{Labels: []string{"app", "[.] " + name}, Self: []aggregate.Weight{weight}})
				h.Totals[0].Period += weight.Period
			}
			sides[run%2] = append(sides[run%2], h)
		}
		p := NewProfile(aggregate.CompareAll(sides)[0], "cpu-clock", unit.Nanoseconds)
		if changed := p.Changed(); len(p.Functions) == 3 && len(changed) == 1 && changed[0].Name == "b" {
			right++
		}
	}
	if right < 190 {
		t.Errorf("right %d times in 200", right)
	}
}
