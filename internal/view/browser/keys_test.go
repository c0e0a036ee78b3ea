package browser

import (
	"strings"
	"testing"

	"github.com/gdamore/tcell/v2"
	"pgregory.net/rapid"

	"github.com/sideband-perf/sideband/internal/aggregate"
	"github.com/sideband-perf/sideband/internal/annotate"
	"github.com/sideband-perf/sideband/internal/disasm"
	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/stack"
)

func randomSnapshot(t *rapid.T) Snapshot {
	stacks := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]stack.LocationID{0, 1, 2}), 1, 5), 0, 6).Draw(t, "stacks")
	p := &aggregate.Profile{
		Contexts: []aggregate.Context{{Comm: "a", Thread: &machine.Thread{TID: 1}}, {Comm: "工\x1b", Thread: &machine.Thread{TID: 2}}},
		Frames:   []stack.Frame{{Object: "x", Symbol: "f<int, long>"}, {Object: "y", Symbol: "g", Inlined: true}, {Object: "y"}},
		Stacks:   func(id stack.ID) []stack.LocationID { return stacks[id] },
	}
	for i := range stacks {
		p.Cells = append(p.Cells, aggregate.Cell{Context: int32(i % 2), Stack: stack.ID(i), Weight: aggregate.Weight{Samples: 1, Period: 9}})
	}
	hit := annotate.Weights{{Samples: 1, Period: 9}}
	code := &annotate.Listing{Function: &annotate.Function{Symbol: object.Symbol{Name: "f", End: 2}, Weights: hit}, Instructions: []annotate.Instruction{
		{Instruction: disasm.Instruction{Use: disasm.Memory, Target: 9}, TargetName: "g", Source: []annotate.Source{{Number: 1, Text: "g();"}}},
		{Instruction: disasm.Instruction{Addr: 1, Use: disasm.Memory}, Weights: hit},
	}}
	return Snapshot{Profile: p, Annotate: func(*stack.Frame, func(*aggregate.Context) bool) (*annotate.Listing, annotate.Weights, error) {
		return code, hit, nil
	}}
}

func TestAnyKeysAtAnySize(t *testing.T) {
	keys := strings.Fields("Up Down Down Down End PgDn Left Left Right Enter + e E C g a / t d k Esc F Tab Backtab V f z H n s o p > < l ? q refresh")
	rapid.Check(t, func(t *rapid.T) {
		screen := tcell.NewSimulationScreen("")
		if err := screen.Init(); err != nil {
			t.Fatal(err)
		}
		defer screen.Fini()
		screen.SetSize(rapid.IntRange(1, 60).Draw(t, "width"), rapid.IntRange(1, 9).Draw(t, "height"))
		term := &terminal{screen: screen, notices: func() []string { return []string{"a warning"} }}
		p := newProfilePage(term, randomSnapshot(t), Options{
			Tables: []Table{{Events: []int{0}}, {Events: []int{1}}},
			Shape:  aggregate.Options{Keys: []aggregate.Key{aggregate.Comm, aggregate.Symbol}, Trees: true, Children: rapid.Bool().Draw(t, "children")},
			Live:   &Live{Refresh: func(bool) (Snapshot, error) { return randomSnapshot(t), nil }},
		})
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 30, 30).Draw(t, "keys") {
			if key != "refresh" {
				term.press(key)
			} else if err := p.refresh(); err != nil {
				t.Fatal(err)
			}
			if len(term.pages) == 0 {
				return
			}
			if term.draw(); p.cursor.at < 0 || p.cursor.at >= max(1, len(p.lines)) {
				t.Fatalf("the cursor is on line %d of %d", p.cursor.at, len(p.lines))
			}
		}
	})
}

func TestLongMessageIsShownWhole(t *testing.T) {
	screen := tcell.NewSimulationScreen("")
	if err := screen.Init(); err != nil {
		t.Fatal(err)
	}
	defer screen.Fini()
	screen.SetSize(20, 8)
	term := &terminal{screen: screen, message: "cannot annotate this, for a long reason. Try that"}
	term.read("title", "text")
	term.draw()
	var shown []rune
	contents, _, _ := screen.GetContents()
	for _, cell := range contents {
		shown = append(shown, cell.Runes...)
	}
	if got := strings.Join(strings.Fields(string(shown)), " "); got != "title text "+term.message {
		t.Errorf("the screen has %q", got)
	}
}
