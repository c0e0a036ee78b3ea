package syscalls

import (
	"fmt"
	"path"
	"strings"
)

// Filter says which calls to show. Its zero value keeps all.
type Filter struct {
	Failures    bool   // only those that return an error
	MinDuration uint64 // in nanoseconds

	named    []bool // by number: whether a list matched it; nil without a list
	excludes bool
}

// Choose keeps only the calls that lists of names and globs match. The names after a ! are
// those to leave out.
func (f *Filter) Choose(t *Table, lists []string) error {
	var kept, dropped []string
	for _, list := range lists {
		negated := false
		for word := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' }) {
			word, marked := strings.CutPrefix(word, "!")
			negated = negated || marked
			switch {
			case word == "":
			case negated:
				dropped = append(dropped, word)
			default:
				kept = append(kept, word)
			}
		}
	}
	if len(lists) == 0 {
		return nil
	}
	if len(kept)+len(dropped) == 0 {
		return fmt.Errorf("the list %q names no system call", lists[0])
	}
	f.named = make([]bool, MaxNumber)
	f.excludes = len(kept) == 0
	if err := f.mark(t, kept, true); err != nil {
		return err
	}
	return f.mark(t, dropped, f.excludes)
}

func (f *Filter) mark(t *Table, patterns []string, mark bool) error {
	for _, pattern := range patterns {
		found := false
		for _, s := range t.Specs {
			if matches, _ := path.Match(pattern, s.Name); matches { // A bad pattern matches nothing.
				f.named[s.Number] = mark
				found = true
			}
		}
		if !found {
			return fmt.Errorf("no system call is named %q. Give names such as openat, or globs such as '*stat*'", pattern)
		}
	}
	return nil
}

// KeepsName reports whether the lists keep a call.
func (f *Filter) KeepsName(s *Spec) bool {
	if s.Unknown || f.named == nil {
		return f.KeepsUnknown()
	}
	return f.named[s.Number] != f.excludes
}

// KeepsUnknown reports whether the lists keep the calls that have no name.
func (f *Filter) KeepsUnknown() bool { return f.named == nil || f.excludes }

// Keeps reports whether a call is shown.
func (f *Filter) Keeps(c *Call) bool {
	return f.KeepsName(c.Spec) && c.Duration >= f.MinDuration && (!f.Failures || c.Errno() != 0)
}
