package flame

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
)

// own returns the weight of the stacks that end in each function.
func (t *tree) own() map[string]aggregate.Weight {
	sums := map[string]aggregate.Weight{}
	for i, cell := range t.sides[0].Cells {
		name := t.functions[t.steps[t.ends[0][i]].Function].Name
		sum := sums[name]
		add(&sum, cell.Weight)
		sums[name] = sum
	}
	return sums
}

func TestMergingKeepsTheTotalsAndTheLargeFrames(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := []string{"app;main;hot;leaf0 1 10000000"}
	for range 2000 {
		lines = append(lines, fmt.Sprintf("app;main;f%d;f%d;leaf%d 1", random.IntN(90), random.IntN(90), random.IntN(5)))
	}
	small := limits{steps: 1000, stacks: 50}
	p := newPage(t, lines...)
	tree := p.tree()
	own, totals := tree.own(), tree.totals()[0]
	same(t, []bool{true, false}, []bool{small.exceededBy(tree), pageLimits.exceededBy(tree)})
	tree.merge(small)
	same(t, own, tree.own())
	if len(tree.steps) > small.stacks {
		t.Errorf("%d steps are left", len(tree.steps))
	}
	for i, total := range tree.totals()[0] {
		switch name := tree.functions[i].Name; name {
		case "app", "main", "hot", "leaf0":
			same(t, totals[i], total)
		case mergedMark.Name:
			same(t, 2000, total.Samples)
		}
	}
	d := p.data(small)
	if d.Note == "" || d.Merged == nil || len(d.Totals) != 1 {
		t.Errorf("the page does not say what was merged: %q", d.Note)
	}
}

func TestCutStacksHaveARootOfTheirOwn(t *testing.T) {
	p := newPage(t, "app;main;hash 1", "app;hash 3")
	p.Profile.Cut = []bool{false, true}
	d := p.data(pageLimits)
	same(t, []string{"app", "main", "hash", cutMark.Name}, d.Names)
	same(t, new(3), d.Cut)
	same(t, varints{6, 0, 2, 4, 7, 3, 4}, d.Steps)
}
