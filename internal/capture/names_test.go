package capture

import (
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestTermsStayWhereTheyTellEventsApart(t *testing.T) {
	var specs []record.Spec
	for _, name := range []string{"a:b/period=2/", "a:b", "a:c/period=2/"} {
		specs = append(specs, record.Spec{Name: name, Attr: record.Attr{Type: record.PMUTracepoint}})
	}
	dropTerms(specs)
	got := []string{specs[0].Name, specs[1].Name, specs[2].Name}
	if want := []string{"a:b/period=2/", "a:b", "a:c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
