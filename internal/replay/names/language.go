package names

import (
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/object"
)

// nameInLanguage names a frame whose function the recording describes, and returns its place in the source.
func nameInLanguage(f *stack.Frame, l stack.Location, d Detail) []object.Line {
	function := l.Object.Function
	line, _ := language.Place(l.Position)
	f.Address = l.Object.Base + uint64(line)
	if !d.Symbols {
		return nil
	}
	f.Symbol, f.Start = function.Name, l.Object.Base
	if !d.Lines || function.File == "" {
		return nil
	}
	return []object.Line{{File: function.File, Line: line, FirstLine: function.FirstLine}}
}
