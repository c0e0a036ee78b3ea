package job

import (
	"slices"
	"testing"
)

func FuzzSplitEvents(f *testing.F) {
	f.Add("cycles, cpu/a=1,b=2/u faults")
	f.Fuzz(func(t *testing.T, text string) {
		if events := splitEvents(text); slices.Contains(events, "") {
			t.Errorf("events %q", events)
		}
	})
}
