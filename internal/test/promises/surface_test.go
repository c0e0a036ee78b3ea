//go:build releases

package promises

import (
	"maps"
	"slices"
	"testing"
)

// A surface maps each thing that a program may rely on, such as a flag or a field, to its form.
type surface map[string]string

// anyForm is the form of a field that was null, which tells nothing of its type.
const anyForm = "null"

func (s surface) add(name, form string) {
	if form != anyForm || s[name] == "" {
		s[name] = form
	}
}

// wantKept fails for each thing that is gone or has another form. Additions are free.
func wantKept(t *testing.T, old, current surface) {
	t.Helper()
	if len(old) == 0 {
		t.Fatal("found nothing in the release to compare")
	}
	for _, name := range slices.Sorted(maps.Keys(old)) {
		was := old[name]
		switch now, kept := current[name]; {
		case !kept:
			t.Errorf("%s is gone", name)
		case now != was && now != anyForm && was != anyForm:
			t.Errorf("%s was %q, and is %q", name, was, now)
		}
	}
	t.Logf("compared %d names", len(old))
}
