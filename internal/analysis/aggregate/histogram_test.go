package aggregate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/test/profiles"
)

// example has 10 samples with periods of 14 in all. The function walk calls itself.
func example(t *testing.T) *aggregate.Profile {
	return profiles.Of(t,
		"app;main;walk;walk;hash 4 1",
		"app;main;walk 3 1",
		"app;main;hash 1 5",
		"tool;main;hash 2 1",
	).Profile
}

func histogram(p *aggregate.Profile, o aggregate.Options) *aggregate.Histogram {
	if o.Events == nil {
		o.Events = []int{0}
	}
	if o.Keys == nil {
		o.Keys = []aggregate.Key{aggregate.Symbol}
	}
	return aggregate.NewHistogram(p, o)
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTallyHasACellForEachContextAndStack(t *testing.T) {
	var tally aggregate.Tally
	a, b := aggregate.Context{Comm: "a"}, aggregate.Context{Comm: "b"}
	cells := []int32{tally.Add(a, 7, 1), tally.Add(b, 7, 2), tally.Add(a, 0, 4), tally.Add(b, 7, 8), tally.Add(a, 7, 16)}
	same(t, []int32{0, 1, 2, 1, 0}, cells)
	same(t, "[{0 7 {2 17}} {1 7 {2 10}} {0 0 {1 4}}]", fmt.Sprint(tally.Cells))
}

func TestHistogram(t *testing.T) {
	onlyTool := func(c *aggregate.Context) bool { return c.Comm == "tool" }
	onlyWalk := func(f *stack.Frame) bool { return f.Symbol == "walk" }
	for name, c := range map[string]struct {
		options aggregate.Options
		want    []string // the totals; then each row's labels, self and children, as {samples period}
	}{
		"self": {aggregate.Options{}, []string{"[{10 14}]", "[[.] hash] [{7 11}] []", "[[.] walk] [{3 3}] []"}},
		"recursion counts once": {aggregate.Options{Children: true}, []string{
			"[{10 14}]", "[[.] main] [{0 0}] [{10 14}]", "[[.] hash] [{7 11}] [{7 11}]", "[[.] walk] [{3 3}] [{7 7}]",
		}},
		"two keys": {aggregate.Options{Keys: []aggregate.Key{aggregate.Comm, aggregate.Symbol}}, []string{
			"[{10 14}]", "[app [.] hash] [{5 9}] []", "[app [.] walk] [{3 3}] []", "[tool [.] hash] [{2 2}] []",
		}},
		"a filter leaves the total": {
			aggregate.Options{KeepContext: onlyTool}, []string{"[{10 14}]", "[[.] hash] [{2 2}] []"},
		},
		"relative to contexts": {
			aggregate.Options{KeepContext: onlyTool, Relative: true}, []string{"[{2 2}]", "[[.] hash] [{2 2}] []"},
		},
		"relative to frames": {
			aggregate.Options{KeepFrame: onlyWalk, Relative: true}, []string{"[{3 3}]", "[[.] walk] [{3 3}] []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := histogram(example(t), c.options)
			got := []string{fmt.Sprint(h.Totals)}
			for _, row := range h.Rows {
				got = append(got, fmt.Sprint(row.Labels, row.Self, row.Children))
			}
			same(t, c.want, got)
		})
	}
}

func TestEachEventHasItsOwnColumn(t *testing.T) {
	p := profiles.Of(t, "app;main 2 10", "app;main 3 1 1").Profile
	same(t, "[{3 3} {2 20}]", fmt.Sprint(histogram(p, aggregate.Options{Events: []int{1, 0}}).Rows[0].Self))
	same(t, "[{2 20}]", fmt.Sprint(histogram(p, aggregate.Options{}).Totals))
}

func TestKeys(t *testing.T) {
	for list, want := range map[string]string{
		"":                   "comm dso symbol",
		" SYM, overhead,sym": "symbol",
		"+cpu":               "comm dso symbol cpu",
		"colour":             "",
	} {
		keys, err := aggregate.ParseKeys(list)
		var names []string
		for _, key := range keys {
			names = append(names, key.String())
		}
		if strings.Join(names, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %v, %v", list, keys, err)
		}
	}
	keys, _ := aggregate.ParseKeys("comm,tid,tgid,cpu,dso,sym,srcline,srcfile")
	h := histogram(profiles.Of(t, "app;main 1").Profile, aggregate.Options{Keys: keys})
	want := []string{"app", "      1:app", "      1:app", "000", "app", "[.] main", "main+8", stack.Unknown}
	same(t, want, h.Rows[0].Labels)
}

func TestTheBusiestCommandHasTheMostSamples(t *testing.T) {
	same(t, "b", profiles.Of(t, "a;f 3 100", "b;f 2 1", "b;g 2 1").BusiestCommand())
}

// outline writes a node as "FRAMES TOTAL/SELF(CHILD)(CHILD)", in periods.
func outline(n *aggregate.Node) string {
	var b strings.Builder
	for _, f := range n.Frames {
		b.WriteString(f.Symbol + " ")
	}
	fmt.Fprintf(&b, "%d/%d", n.Total.Period, n.Self.Period)
	for _, child := range n.Children {
		b.WriteString("(" + outline(child) + ")")
	}
	return b.String()
}

func TestTheTreeOfTheFirstRow(t *testing.T) {
	for _, c := range []struct {
		options aggregate.Options
		least   uint64
		want    string
	}{
		{aggregate.Options{}, 0, "11/0(hash 11/0(main 7/7)(walk walk main 4/4))"},
		{aggregate.Options{}, 4, "11/0(hash 11/0(main 7/7)(walk walk main 4/4))"},
		{aggregate.Options{}, 5, "11/0(hash 11/0(main 7/7))"},
		{aggregate.Options{}, 12, "11/0"},
		{aggregate.Options{CallerFirst: true}, 0, "11/0(main 11/0(hash 7/7)(walk walk hash 4/4))"},
		{aggregate.Options{CallerFirst: true, Children: true}, 0, "14/0(main 14/0(hash 7/7)(walk 7/3(walk hash 4/4)))"},
	} {
		c.options.Trees = true
		h := histogram(example(t), c.options)
		got := outline(h.Forest(func(*aggregate.Node) uint64 { return c.least }).Tree(h.Rows[0]))
		same(t, c.want, got)
	}
}

func path(paths *aggregate.Paths, step int32) string {
	var names []string
	for ; step >= 0; step = paths.Steps[step].Caller {
		names = append(names, paths.Functions[paths.Steps[step].Function].Name)
	}
	slices.Reverse(names)
	return strings.Join(names, ";")
}

func TestPathsShareTheirCommonSteps(t *testing.T) {
	var paths aggregate.Paths
	var got []string
	p := example(t)
	adder := paths.Adder(p, false)
	for _, cell := range p.Cells {
		got = append(got, path(&paths, adder.Add(cell, nil)))
	}
	same(t, []string{"main;walk;walk;hash", "main;walk", "main;hash", "main;hash"}, got)
	same(t, 5, len(paths.Steps))
	same(t, 3, len(paths.Functions))
}

func checkSums(t *testing.T, n *aggregate.Node) {
	t.Helper()
	sum := n.Self.Period
	for _, child := range n.Children {
		sum += child.Total.Period
		checkSums(t, child)
	}
	same(t, n.Total.Period, sum)
}

func TestSumsAgreeWithNaiveOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	self, children, byPath := map[string]uint64{}, map[string]uint64{}, map[string]uint64{}
	var lines []string
	for range 500 {
		names := make([]string, 1+random.IntN(7))
		for i := range names {
			names[i] = fmt.Sprint("f", random.IntN(6))
		}
		folded := fmt.Sprintf("c%d;%s", random.IntN(3), strings.Join(names, ";"))
		samples, period := 1+random.Uint64N(3), 1+random.Uint64N(100)
		lines = append(lines, fmt.Sprint(folded, " ", samples, period))
		byPath[folded] += samples * period
		self[names[len(names)-1]] += samples * period
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			children[name] += samples * period
		}
	}
	p := profiles.Of(t, lines...).Profile
	for shape := range 4 {
		h := histogram(p, aggregate.Options{Children: true, Trees: true, CallerFirst: shape&1 != 0, Rooted: shape&2 != 0})
		forest := h.Forest(func(*aggregate.Node) uint64 { return 0 })
		same(t, len(children), len(h.Rows))
		for _, row := range h.Rows {
			same(t, self[row.Frame.Symbol], row.Self[0].Period)
			same(t, children[row.Frame.Symbol], row.Children[0].Period)
			checkSums(t, forest.Tree(row))
		}
	}
	var paths aggregate.Paths
	got := map[string]uint64{}
	adder := paths.Adder(p, true)
	for _, cell := range p.Cells {
		got[path(&paths, adder.Add(cell, nil))] += cell.Period
	}
	same(t, byPath, got)
}
