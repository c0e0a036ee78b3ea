package filter

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
)

// Widen takes each of Symbols that is the whole name of none of a recording's functions for a name
// with parts left out. If that keeps any function, it returns a notice that says so.
func (f *Filter) Widen(functions iter.Seq[string]) (notice string) {
	if len(f.Symbols) == 0 {
		return ""
	}
	absent := maps.Clone(f.Symbols)
	all := Names{}
	for function := range functions {
		delete(absent, function)
		all[function] = true
	}
	names := slices.Sorted(maps.Keys(absent))
	f.partial = loose.New(names...)
	kept := 0
	for function := range all {
		if !f.Symbols[function] && f.partial.Match(function) {
			kept++
		}
	}
	if kept == 0 {
		return ""
	}
	const mostNamed = 3
	if len(names) > mostNamed {
		names = append(names[:mostNamed], "others")
	}
	what := "the one that fits"
	if kept > 1 {
		what = fmt.Sprintf("the %d that fit", kept)
	}
	return fmt.Sprintf("no sampled function has the whole name %s. Keeping %s", strings.Join(names, " or "), what)
}

// Functions yields the names that Symbols may give for some frames.
func Functions(frames []stack.Frame) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range frames {
			f := &frames[i]
			if !yield(f.Symbol) || f.Kind == stack.Inlined && !yield(f.Name()) {
				return
			}
		}
	}
}

// Partial returns all of Symbols as names with parts left out: what Widen could add.
func (f *Filter) Partial() loose.Names { return loose.New(slices.Collect(maps.Keys(f.Symbols))...) }
