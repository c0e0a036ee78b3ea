package reading

import (
	"slices"
	"testing"
)

func TestCommasInsideNames(t *testing.T) {
	if got, want := splitNames("f<a, b>,operator<,g(c, d)"), []string{"f<a, b>", "operator<", "g(c, d)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
