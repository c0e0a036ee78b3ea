package change

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// ErrInterrupted is what a run returns to end the rounds. Those that were complete still count.
var ErrInterrupted = errors.New("interrupted before both commands had been measured")

// Schedule says how many rounds to make. A round runs each command once.
type Schedule struct {
	Rounds    int           // the most; 0 for no limit
	TimeLimit time.Duration // no round begins that is likely to end later; 0 for no limit

	// Random draws each round's order. For equal commands that makes every difference as likely to have one
	// sign as the other, whatever the machine does meanwhile, and the intervals rest on nothing else.
	Random *rand.Rand
	Now    func() time.Time
}

// Play makes the rounds. It calls done after each, and ends if that returns true.
func (s Schedule) Play(run func(side int) error, done func(rounds int) (bool, error)) (Ending, error) {
	start := s.Now()
	for rounds := 1; ; rounds++ {
		first := s.Random.IntN(2)
		for _, side := range []int{first, 1 - first} {
			if err := run(side); errors.Is(err, ErrInterrupted) && rounds > 1 {
				return Interrupted, nil
			} else if err != nil {
				return "", err
			}
		}
		decided, err := done(rounds)
		spent := s.Now().Sub(start)
		switch {
		case err != nil || decided:
			return Decided, err
		case rounds == s.Rounds:
			return AllRuns, nil
		case s.TimeLimit > 0 && spent+spent/time.Duration(rounds) > s.TimeLimit:
			return OutOfTime, nil
		}
	}
}

// looks lists the rounds after which a comparison may end early. Each look is another chance of a false verdict, so
// together they get half of the risk. The other half is for the end: when that comes does not depend on which
// command was the faster.
var looks = [...]int{12, 18, 27, 40, 60, 90, 140, 220, 400, 800, 2000}

// Plan says how to compare. Without a number of rounds, it ends as soon as the deciding figure has a verdict.
type Plan struct {
	Schedule
	Deciding int      // an index into a run's figures
	Limit    *float64 // if set, the verdict that is sought is whether that figure is worse by more than this fraction
}

// Compare makes the rounds. Every run must give the same figures, in the same order.
func (p Plan) Compare(measure func(side int) ([]Figure, error)) (*Report, error) {
	r := &Report{Deciding: p.Deciding, Limit: p.Limit}
	mayEndEarly := p.Rounds == 0
	start := p.Now()
	var round [2][]Figure
	run := func(side int) (err error) {
		round[side], err = measure(side)
		return err
	}
	done := func(rounds int) (bool, error) {
		if err := r.add(round); err != nil || !mayEndEarly || !slices.Contains(looks[:], rounds) {
			return false, err
		}
		r.estimate(Risk / 2 / float64(len(looks)))
		return r.decided(), nil
	}
	var err error
	if r.Ending, err = p.Play(run, done); err != nil {
		return nil, err
	}
	r.Took = p.Now().Sub(start)
	if !mayEndEarly {
		r.estimate(Risk)
	} else if r.Ending != Decided {
		r.estimate(Risk / 2)
	}
	return r, nil
}

func (r *Report) add(round [2][]Figure) error {
	if r.Rounds == 0 {
		for _, f := range round[Old] {
			r.Rows = append(r.Rows, Row{Name: f.Name, Unit: f.Unit})
		}
	}
	for side, figures := range round {
		if !slices.EqualFunc(figures, r.Rows, func(f Figure, row Row) bool { return f.Name == row.Name }) {
			return errors.New("the runs did not all count the same events")
		}
		for i, f := range figures {
			r.Rows[i].add(side, f)
		}
	}
	r.Rounds++
	if row := r.Rows[r.Deciding]; row.Missing != "" {
		return fmt.Errorf("cannot compare by %s: %s. Put another event first", row.Name, row.Missing)
	}
	return nil
}
