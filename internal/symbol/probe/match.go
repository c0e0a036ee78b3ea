package probe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/loose"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/internal/text/spelling"
)

// UnknownError reports a name that no function of a program has.
type UnknownError struct {
	Path, Symbol string
	Suggestion   string // the nearest name, if one is near
}

func (e *UnknownError) Error() string {
	text := fmt.Sprintf("%s has no function %q", e.Path, e.Symbol)
	if e.Suggestion == "" {
		text += "\nIt may have been inlined or stripped, or be in a library that the program loads"
	}
	return text
}

// match finds the function that a name means: the linker's name if there is one, then the
// source's, with or without parameters, and then one that leaves out qualifiers.
func match(binary *program, name string) (elffile.Symbol, error) {
	tight := loose.WithoutSpaces(name)
	partial := loose.New(name)
	for _, matches := range []func(symbol string) bool{
		func(symbol string) bool { return symbol == name || unversioned(symbol) == name },
		func(symbol string) bool {
			plain, full := elffile.SourceNames(unversioned(symbol))
			return !isCold(symbol) && (loose.WithoutSpaces(plain) == tight || loose.WithoutSpaces(full) == tight)
		},
		func(symbol string) bool {
			plain, _ := elffile.SourceNames(unversioned(symbol))
			return !isCold(symbol) && partial.Match(plain)
		},
	} {
		found := slices.Clone(binary.functions)
		found = slices.DeleteFunc(found, func(f elffile.Symbol) bool { return !matches(f.Name) })
		sorting.Stable(found, func(a, b elffile.Symbol) int { return cmp.Compare(a.Start, b.Start) })
		found = slices.CompactFunc(found, func(a, b elffile.Symbol) bool { return a.Start == b.Start })
		if len(found) > 1 {
			found = preferCurrent(binary, name, found)
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return elffile.Symbol{}, ambiguous(name, found)
		}
	}
	return elffile.Symbol{}, &UnknownError{binary.Path, name, suggest(binary.functions, name)}
}

// preferCurrent picks, from the versions of a library's function, the one that new programs link to.
func preferCurrent(binary *program, name string, found []elffile.Symbol) []elffile.Symbol {
	addr, versioned := binary.defaultVersion(name)
	if i := slices.IndexFunc(found, func(f elffile.Symbol) bool { return f.Start == addr }); versioned && i >= 0 {
		return found[i : i+1]
	}
	return found
}

func unversioned(symbol string) string {
	if name, version, _ := strings.Cut(symbol, "@"); version != "plt" {
		return name
	}
	return symbol
}

// isCold reports whether a symbol is the rarely run part of a function, which no call enters.
func isCold(symbol string) bool {
	return strings.HasSuffix(symbol, ".cold") || strings.Contains(symbol, ".cold.")
}

func ambiguous(name string, found []elffile.Symbol) error {
	const shown = 10
	text := fmt.Sprintf("%q names %d functions\nGive one's full name, or its address:", name, len(found))
	for _, f := range found[:min(shown, len(found))] {
		_, full := elffile.SourceNames(f.Name)
		text += fmt.Sprintf("\n    %#x  %.200s", f.Start, safe.Text(full))
	}
	if len(found) > shown {
		text += fmt.Sprintf("\n    and %d more", len(found)-shown)
	}
	return errors.New(text)
}

// suggest returns a function that has the name in some scope, or else the nearest name.
func suggest(functions []elffile.Symbol, name string) string {
	var names []string
	for _, f := range functions {
		if strings.HasSuffix(f.Name, "@plt") {
			continue
		}
		plain, _ := elffile.SourceNames(unversioned(f.Name))
		if before, ok := strings.CutSuffix(plain, name); ok && before != "" && loose.EndsScope(before) {
			return plain
		}
		names = append(names, plain)
	}
	return spelling.Nearest(name, names)
}
