package annotate

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// IsSource reports whether a function is of a language such as Python. Its listing has
// no machine code: each of its instructions stands for a line, at the function's start plus its number.
func (f *Function) IsSource() bool { return f.loaded != nil && f.loaded.Kind == machine.Language }

// sourceListing lists the lines that have samples, with those around them and the function's first.
func sourceListing(f *Function, sources *Sources) (*Listing, error) {
	const context = 12
	function := f.loaded.Function
	if function.File == "" {
		return nil, errors.New("the recording knows no source file for it")
	}
	var text []string
	if sources != nil && function.File[0] != '<' { // Python has such names for code that is in no file.
		text = sources.lines(function.File, time.Time{})
	}
	first := int(function.FirstLine)
	shown := map[int]bool{}
	last := 0
	weights := map[int]Weights{} // by line
	for _, h := range f.hits {
		line := int(h.addr - f.Start)
		sum := weights[line]
		sum.Add(h.Weights)
		weights[line] = sum
		shown[line] = true
		last = max(last, line)
	}
	for _, line := range append(slices.Collect(maps.Keys(shown)), first) {
		// Where the function ends is unknown, so nothing is shown past its last sample.
		for n := max(line-context, first, 1); line > 0 && n <= min(line+context, last, len(text)); n++ {
			shown[n] = true
		}
	}
	l := &Listing{Function: f}
	for _, n := range slices.Sorted(maps.Keys(shown)) {
		in := Instruction{Line: object.Line{Function: f.Name, File: function.File, Line: n}}
		in.Addr = f.Start + uint64(n)
		in.Weights = weights[n]
		if n == 0 {
			in.Line.Text = "(the line is unknown)"
		} else if n <= len(text) {
			in.Line.Text = text[n-1]
		}
		l.Instructions = append(l.Instructions, in)
	}
	return l, nil
}
