package label

import (
	"maps"
	"testing"
)

func TestSetsAreValues(t *testing.T) {
	one := Set{}.With("a", "1")
	both := one.With("b", "2")
	if both != (Set{}).With("a", "1").With("b", "2") || both.Without("b") != one || one.Without("a") != (Set{}) {
		t.Error("equal sets differ")
	}
	if got := maps.Collect(both.With("a", "3").All()); !maps.Equal(got, map[string]string{"a": "3", "b": "2"}) {
		t.Errorf("after replacing a: %v", got)
	}
	if value, ok := one.Get("b"); ok {
		t.Errorf("adding to a set changed it: b is %q", value)
	}
}
