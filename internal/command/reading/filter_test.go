package reading

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/stack"
)

func TestCommasInsideNames(t *testing.T) {
	if got, want := splitNames("f<a, b>,operator<,g(c, d)"), []string{"f<a, b>", "operator<", "g(c, d)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSymbolKeepsItsInlinedFrames(t *testing.T) {
	for _, name := range []string{"f", "f (inlined)"} {
		f := filters{symbols: Names{name: true}}
		if !f.keepFrame(&stack.Frame{Symbol: "f", Inlined: true}) || f.keepFrame(&stack.Frame{Symbol: "g", Inlined: true}) {
			t.Errorf("%q should keep f, and only f", name)
		}
	}
}
