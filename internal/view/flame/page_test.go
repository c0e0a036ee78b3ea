package flame

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/internal/test/profiles"
)

func newPage(t *testing.T, lines ...string) *Page {
	p := profiles.Of(t, lines...)
	return &Page{
		Profile:  Side{Profile: p.Profile, Name: "new", Events: []int{0}},
		Timeline: p.Timeline,
		Code:     func() iter.Seq[Code] { return slices.Values([]Code{}) },
	}
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// The tests keep their numbers below 128, so that each takes one byte.
func TestData(t *testing.T) {
	p := newPage(t, "app;main;hash 2 10", "app;main;load 1 30")
	d := p.data(pageLimits)
	same(t, []string{"app", "main", "hash", "load"}, d.Names)
	same(t, []string{"app 1"}, d.Threads)
	same(t, varints{5, 0, 2, 4, 7, 2}, d.Steps) // The caller of load is two steps back.
	same(t, varints{3, 0, 0, 4, 0, 0}, d.Cells)
	same(t, 15625, d.SliceWidth) // The samples are a millisecond, or 64 slices, apart.
	same(t, 129, d.Slices)
	gap := make(varints, 63)
	same(t, slices.Concat(varints{1, 0, 1, 10}, gap, varints{1, 0, 1, 10}, gap, varints{1, 1, 1, 30}), d.Hits)
}

func TestAComparisonMatchesARenamedProgram(t *testing.T) {
	p := newPage(t, "app2;main;hash 1 10")
	p.Baseline = &Side{Profile: profiles.Of(t, "app1;main;hash 3 20").Profile, Name: "old", Events: []int{0}}
	d := p.data(pageLimits)
	same(t, []string{"old", "new"}, d.Compared)
	same(t, []string{"main", "hash"}, d.Names)
	same(t, varints{2, 0, 0, 2, 0, 1}, d.Cells)
	same(t, varints{1, 0, 1, 10, 1, 1, 3, 60}, d.Hits)
}

func TestANameCannotEndTheScript(t *testing.T) {
	const name = "</script><b>"
	var out strings.Builder
	if err := newPage(t, "app;"+name+" 1").Write(&out); err != nil {
		t.Fatal(err)
	}
	escaped, _ := json.Marshal(name)
	if strings.Contains(out.String(), name) || !strings.Contains(out.String(), string(escaped)) {
		t.Error("the name is not in the page as an escaped string")
	}
}

func TestHottestCodeListsAFunctionOnce(t *testing.T) {
	p := profiles.Of(t, "app;a 1", "app;b 3", "app;c 2", "app;b 2 1 1", "app;d 1 1 1")
	functions := annotate.NewProfile(p.Names, p.Profile, func(_, _ string) bool { return true })
	var names []string
	for code := range HottestCode(functions, []int{0, 1}, 2, nil) {
		names = append(names, code.Name)
	}
	same(t, []string{"b", "c", "d"}, names)
}

func TestAWorryOfEitherSideIsShown(t *testing.T) {
	clean := NewAccount(loss.Account{}, nil, "")
	damaged := NewAccount(loss.Account{}, []string{"it is cut off"}, "")
	both := JoinAccounts(damaged, clean)
	same(t, "false true true", fmt.Sprint(clean.Worry, damaged.Worry, both.Worry))
	same(t, "Old: "+clean.Summary+"; the file has warnings. New: "+clean.Summary, both.Summary)
	if !strings.Contains(both.Details, "it is cut off\n\nNEW") {
		t.Errorf("the details are %q", both.Details)
	}
}
