package text_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/view/text"
)

func histogram(t *testing.T, o aggregate.Options, lines ...string) *aggregate.Histogram {
	o.Events = []int{0}
	o.Keys = []aggregate.Key{aggregate.Symbol}
	return aggregate.NewHistogram(profiles.Of(t, lines...).Profile, o)
}

// same compares texts without the spaces that end their lines, or the empty lines around them.
func same(t *testing.T, want, got string) {
	t.Helper()
	split := func(s string) (lines []string) {
		for line := range strings.Lines(strings.Trim(s, "\n")) {
			lines = append(lines, strings.TrimRight(line, " \n"))
		}
		return lines
	}
	if diff := cmp.Diff(split(want), split(got)); diff != "" {
		t.Error(diff)
	}
}

func write(t *testing.T, table text.Table, o aggregate.Options) string {
	t.Helper()
	h := histogram(t, o, "app;main;load;hash 6", "app;main;save;hash 2", "app;main;a,b 2")
	var out strings.Builder
	if err := table.Write(&out, h, "cpu-clock"); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTable(t *testing.T) {
	same(t, `
# Samples: 10  of event 'cpu-clock'
# Event count (approx.): 10000
#
# Children      Self       Samples  Symbol
# ........  ........  ............  ........
#
   100.00%     0.00%             0  [.] main
    80.00%    80.00%             8  [.] hash
    60.00%     0.00%             0  [.] load
`, write(t, text.Table{Samples: true, PercentLimit: 60}, aggregate.Options{Children: true}))
}

func TestALabelCannotAddAField(t *testing.T) {
	table := text.Table{Separator: ",", Periods: true, Quiet: true}
	same(t, "80.00%,8000,[.] hash\n20.00%,2000,[.] a.b", write(t, table, aggregate.Options{}))
}

func TestCallGraphs(t *testing.T) {
	for settings, want := range map[string]string{
		"graph": `
            |
            |--60.00%--load
            |          main
            |
             --20.00%--save
                       main`,
		"fractal,30": `
            |
            |--75.00%--load
            |          main
             --25.00%--[...]`,
		"flat,0,1": `
           60.00%
                hash
                load
                main`,
		" Folded, count":   "\n6 hash;load;main\n2 hash;save;main",
		"folded,21,period": "\n6000 hash;load;main",
	} {
		table := text.Table{Quiet: true, PercentLimit: 50}
		if err := table.CallGraph.Set(settings); err != nil {
			t.Fatal(err)
		}
		same(t, "    80.00%  [.] hash"+want, write(t, table, aggregate.Options{Trees: true}))
	}
	for _, bad := range []string{"tree", "101", "nan", "1,2,3", "1,-2", "branch"} {
		if new(text.CallGraph).Set(bad) == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestDiff(t *testing.T) {
	c := aggregate.Compare(
		histogram(t, aggregate.Options{}, "app;hash 150", "app;load 50"),
		histogram(t, aggregate.Options{}, "app;hash 30", "app;load 26", "app;save 44"))
	for want, diff := range map[string]text.Diff{
		"75.00%,-45.00%,,[.] hash\n,+44.00%,,[.] save\n25.00%,+1.00%,~,[.] load": {},
		",+44.00%,,[.] save\n25.00%,+1.00%,~,[.] load\n75.00%,-45.00%,,[.] hash": {Compute: text.Delta},
		"25.00%,0.520000,~,[.] load\n75.00%,0.200000,,[.] hash\n,N/A,,[.] save":  {Compute: text.Ratio},
		"75.00%,-45.00%,,[.] hash\n25.00%,+1.00%,~,[.] load":                     {BaselineOnly: true},
	} {
		diff.Separator = ","
		diff.Quiet = true
		diff.Order = 1
		var out strings.Builder
		if err := diff.Write(&out, []*aggregate.Comparison{c}, "cpu-clock"); err != nil {
			t.Fatal(err)
		}
		same(t, want, out.String())
	}
}
