package session_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/symbol/language"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
)

func TestALanguagesFramesStandForItsRuntimes(t *testing.T) {
	const inner, outer language.ID = 1, 2
	const eval, extension, main = 0x1010, 0x1110, 0x1210
	sample := synthetic.Sample(1, 2, eval, uint64(inner.At(7, language.Inlined).Hiding(1)),
		eval, uint64(language.Nothing.Hiding(1)), extension,
		eval, eval, uint64(outer.At(30, language.Interpreted).Hiding(2)), main)
	sample.Callchain = unwind.Mark(sample.Callchain, unwind.Whole)
	detail := names.Detail{Symbols: true, Lines: true}

	for want, options := range map[string]session.Options{
		"a b (inlined) x.py:7, extension, run x.py:30, main":                         {},
		"a b (inlined) x.py:7":                                                       {Depth: 1},
		"eval, a b (inlined) x.py:7, eval, extension, eval, eval, run x.py:30, main": {Unfolded: true},
	} {
		source := synthetic.New(t).Program(1, 1, 0x1000, "/python", "eval", "extension", "main").Add(
			(&language.Function{Language: "python", Name: "a\tb", Module: "x", File: "x.py"}).Record(inner),
			(&language.Function{Language: "python", Name: "run", Module: "x", File: "x.py"}).Record(outer),
			sample)
		s := session.New(source, options)
		defer s.Close()
		var got []string
		for b, err := range s.Batches() {
			if err != nil {
				t.Fatal(err)
			}
			for _, e := range b.Events {
				for _, id := range e.Frames {
					f := s.Names.Frame(b.Locations[id], detail)
					got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s:%d", f.Name(), f.File, f.Line), " :0"))
				}
			}
		}
		if text := strings.Join(got, ", "); text != want {
			t.Errorf("got  %s\nwant %s", text, want)
		}
	}
}
