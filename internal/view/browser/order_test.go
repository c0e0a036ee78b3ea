package browser

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/test/profiles"
	"github.com/sideband-perf/sideband/internal/view/text"
)

func TestSortingAndHierarchy(t *testing.T) {
	profile := profiles.Of(t, "one;main;light 2", "one;main 1", "two;main;heavy 4").Profile
	for _, c := range []struct {
		hierarchy  bool
		keys, want string
	}{
		{false, "", "main heavy main light"},
		{false, "s", "heavy light main main"},
		{false, "s s", "main heavy main light"},
		{true, "", "two heavy one light main"},
		{true, "Enter", "two one light main"},
		{true, "Down Down Left", "two heavy one"},
		{true, "/ l i g Enter", "one light"},
	} {
		w := &window{notices: func() []string { return nil }}
		p := newProfilePage(w, Snapshot{Profile: profile}, Options{
			Tables: []Table{{Events: []int{0}}},
			Shape:  aggregate.Options{Keys: []aggregate.Key{aggregate.Comm, aggregate.Symbol}, Children: !c.hierarchy},
			Layout: text.Table{Hierarchy: c.hierarchy},
		})
		for key := range strings.FieldsSeq(c.keys) {
			w.Press(key)
		}
		var shown []string
		for _, l := range p.lines {
			shown = append(shown, strings.TrimPrefix(l.row.Labels[l.level], "[.] "))
		}
		if got := strings.Join(shown, " "); got != c.want {
			t.Errorf("after %q the lines are %s, want %s", c.keys, got, c.want)
		}
	}
}
