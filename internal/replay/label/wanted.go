package label

import "slices"

// Wanted says which labels a sink tells apart. A stage need not make the others. The zero value wants none.
type Wanted struct {
	All   bool // those that stages make without being asked by name
	Names []string
}

// Has reports whether a label is wanted.
func (w Wanted) Has(name string) bool { return w.All || slices.Contains(w.Names, name) }

// Any reports whether some label is wanted.
func (w Wanted) Any() bool { return w.All || len(w.Names) > 0 }

// Sieve takes the labels that are not wanted out of sets. It is for one goroutine.
type Sieve struct {
	Wanted
	last, kept Set // One sample mostly has the labels of the one before.
}

// Keep returns the wanted labels of a set.
func (s *Sieve) Keep(labels Set) Set {
	if s.All {
		return labels
	}
	if labels == s.last {
		return s.kept
	}
	s.last, s.kept = labels, labels
	for name := range labels.All() {
		if !s.Has(name) {
			s.kept = s.kept.Without(name)
		}
	}
	return s.kept
}
