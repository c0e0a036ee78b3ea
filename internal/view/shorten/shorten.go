// Package shorten fits long names to the width of a terminal.
package shorten

import (
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/sideband-perf/sideband/internal/view/terminal"
)

const ellipsis = "…"

// Head returns the longest start of text that fits.
func Head(text string, width int) string {
	rest := text
	for rest != "" {
		_, next, cells, _ := uniseg.FirstGraphemeClusterInString(rest, -1)
		width -= cells
		if width < 0 {
			break
		}
		rest = next
	}
	return text[:len(text)-len(rest)]
}

// tail returns the longest end of text that fits.
func tail(text string, width int) string {
	for excess := terminal.Cells(text) - width; excess > 0 && text != ""; {
		var cells int
		_, text, cells, _ = uniseg.FirstGraphemeClusterInString(text, -1)
		excess -= cells
	}
	return text
}

// Clip cuts the end off a text that does not fit.
func Clip(text string, width int) string {
	if terminal.Cells(text) <= width || width <= 0 {
		return Head(text, width)
	}
	return Head(text, width-1) + ellipsis
}

// Name fits a name. It gives up template arguments and parameters from the innermost
// out, and then the middle: the function's own name is at the end.
func Name(name string, width int) string {
	if terminal.Cells(name) <= width {
		return name
	}
	const deepest = 6
	for depth := deepest; depth > 0 && terminal.Cells(name) > width; depth-- {
		name = fold(name, depth)
	}
	if terminal.Cells(name) <= width || width < 4 {
		return Clip(name, width)
	}
	return Head(name, width/3) + ellipsis + tail(name, width-width/3-1)
}

// fold replaces what stands in brackets at a depth. It leaves a name whose brackets do not match.
func fold(name string, depth int) string {
	var b strings.Builder
	level := 0  // how many brackets are open
	copied := 0 // how much of the name b covers
	opened := 0 // where the text in the latest bracket at the depth starts
	for i := range len(name) {
		c := name[i]
		if !strings.ContainsRune("<>()", rune(c)) || isOperator(name[:i], c) {
			continue
		}
		if c == '<' || c == '(' {
			level++
			if level == depth {
				opened = i + 1
			}
			continue
		}
		if level == depth && i-opened > len(ellipsis) && !isPartOfName(name[:opened], name[opened:i]) {
			b.WriteString(name[copied:opened] + ellipsis)
			copied = i
		}
		level--
	}
	if level != 0 {
		return name
	}
	return b.String() + name[copied:]
}

// isPartOfName reports whether what stands in a bracket is no argument: a Go method's
// receiver, which follows a dot, or the mark of an inlined frame.
func isPartOfName(before, inside string) bool {
	return strings.HasSuffix(before, ".(") || inside == "inlined"
}

// isOperator reports whether a bracket is part of an operator's name, or of an arrow.
func isOperator(before string, c byte) bool {
	if c == '(' || c == ')' {
		return false
	}
	last := before[max(0, len(before)-len("operator<=")):]
	return c == '>' && strings.HasSuffix(last, "-") || strings.HasSuffix(strings.TrimRight(last, "<>="), "operator")
}

// Names shortens names, each to its width. Those that would look alike keep the
// first word in which they differ.
func Names(names []string, widths []int) []string {
	short := make([]string, len(names))
	alike := map[string][]string{}
	for i, name := range names {
		short[i] = Name(name, widths[i])
		if !slices.Contains(alike[short[i]], name) {
			alike[short[i]] = append(alike[short[i]], name)
		}
	}
	for i, name := range names {
		if others := alike[short[i]]; len(others) > 1 && short[i] != name {
			short[i] = around(name, difference(name, others), widths[i])
		}
	}
	return short
}

// difference returns where the word starts that tells a name from the most similar of the others.
func difference(name string, others []string) (at int) {
	for _, other := range others {
		same := 0
		for same < min(len(name), len(other)) && name[same] == other[same] {
			same++
		}
		if other != name {
			at = max(at, same)
		}
	}
	const longestWord = 10
	if word := strings.LastIndexAny(name[:at], "<(,: _.") + 1; at-word <= longestWord {
		return word
	}
	return len(strings.ToValidUTF8(name[:at], ""))
}

// around shortens a name, keeping its start, its end, and what stands at a place.
func around(name string, at, width int) string {
	start := Head(name[:at], width/3)
	if len(start) < at {
		start += ellipsis
	}
	rest := name[at:]
	room := width - terminal.Cells(start)
	if terminal.Cells(rest) <= room || room < 4 {
		return Clip(start+rest, width)
	}
	return start + Head(rest, room/2) + ellipsis + tail(rest, room-room/2-1)
}
