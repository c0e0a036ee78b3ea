package filter

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/stack"
)

func TestCommasInsideNames(t *testing.T) {
	if got, want := splitNames("f<a, b>,operator<,g(c, d)"), []string{"f<a, b>", "operator<", "g(c, d)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSymbolKeepsItsInlinedFrames(t *testing.T) {
	for _, name := range []string{"f", "f (inlined)"} {
		f := Filter{Symbols: Names{name: true}}
		if !f.KeepsFrame(&stack.Frame{Symbol: "f", Kind: stack.Inlined}) || f.KeepsFrame(&stack.Frame{Symbol: "g", Kind: stack.Inlined}) {
			t.Errorf("%q should keep f, and only f", name)
		}
	}
}
