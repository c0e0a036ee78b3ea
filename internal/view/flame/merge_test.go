package flame

import (
	"fmt"
	"math/rand/v2"
	"slices"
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
	lines := []string{"app;main;hot;leaf0 1 1000000000"}
	for range 2000 {
		lines = append(lines, fmt.Sprintf("app;main;f%d;f%d;leaf%d 1", random.IntN(90), random.IntN(90), random.IntN(5)))
	}
	small := limits{steps: 1000, stacks: 50}
	p := newPage(t, lines...)
	if p.tree(small) != nil {
		t.Error("a tree beyond the limits was made whole")
	}
	merged, _, _ := p.stacks().merged(small)
	same(t, p.tree(pageLimits).own(), merged.own())
	if len(merged.steps) > small.stacks {
		t.Errorf("%d steps are left", len(merged.steps))
	}
	path := func(cell int) (names []string) {
		for step := merged.ends[0][cell]; step != none; step = merged.steps[step].Caller {
			names = append(names, merged.functions[merged.steps[step].Function].Name)
		}
		return names
	}
	same(t, []string{"leaf0", "hot", "main", "app"}, path(0))
	same(t, []string{mergedMark.Name, "main", "app"}, path(1)[1:])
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

func TestATreeThatIsMadeInPartsIsTheSame(t *testing.T) {
	p := newPage(t, "app;a;b 1", "app;a;c 1", "app;d 1", "app;a;b 1 1 1", "app;a;c 1 1 1", "app;d 1 1 1")
	p.Profile.Events = []int{0, 1}
	whole, parts := p.tree(pageLimits), p.tree(limits{steps: 10, stacks: 3})
	same(t, whole.steps, parts.steps)
	same(t, whole.ends, parts.ends)
}

func TestManySampledFunctionsDoNotCostTheVisibleFrames(t *testing.T) {
	var lines []string
	for i := range 2000 {
		lines = append(lines, fmt.Sprintf("app;branch%d;leaf%d 1", i%20, i))
	}
	merged, totals, _ := newPage(t, lines...).stacks().merged(limits{stacks: 100})
	same(t, 1+2*20, len(merged.steps)) // the command, and each branch with its mark
	one := aggregate.Weight{Samples: 1, Period: 1000}
	leaf := slices.IndexFunc(merged.functions, func(f aggregate.Function) bool { return f.Name == "leaf7" })
	if got := totals[0][leaf]; got != (total{one, one, one}) {
		t.Errorf("a merged function has the total %v", got)
	}
}
