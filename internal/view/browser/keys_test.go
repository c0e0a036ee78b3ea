package browser

import (
	"strings"
	"testing"

	"github.com/gdamore/tcell/v2"
	"pgregory.net/rapid"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/symbol/disasm"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/view/terminal"
	"github.com/sideband-perf/sideband/internal/view/text"
)

func randomSnapshot(t *rapid.T) Snapshot {
	anyStack := rapid.SliceOfN(rapid.SampledFrom([]stack.LocationID{0, 1, 2}), 1, 5)
	stacks := rapid.SliceOfN(anyStack, 0, 6).Draw(t, "stacks")
	p := &aggregate.Profile{
		Contexts: []aggregate.Context{
			{Comm: "a", Thread: &machine.Thread{TID: 1}},
			{Comm: "工\x1b", Thread: &machine.Thread{TID: 2}},
		},
		Frames: []stack.Frame{
			{Object: "x", Symbol: "f<int, long>"},
			{Object: "y", Symbol: "g", Kind: stack.Inlined},
			{Object: "y"},
		},
		Stacks: func(id stack.ID) []stack.LocationID { return stacks[id] },
	}
	weight := aggregate.Weight{Samples: 1, Period: 9}
	for i := range stacks {
		p.Cells = append(p.Cells, aggregate.Cell{Context: int32(i % 2), Stack: stack.ID(i), Weight: weight})
	}
	hit := annotate.Weights{{Samples: 1, Period: 9}}
	function := &annotate.Function{Symbol: object.Symbol{Name: "f", End: 2}, Weights: hit}
	source := []annotate.Source{{Number: 1, Text: "g();"}}
	code := &annotate.Listing{Function: function, Instructions: []annotate.Instruction{
		{Instruction: disasm.Instruction{Use: disasm.Memory, Target: 9}, TargetName: "g", Source: source},
		{Instruction: disasm.Instruction{Addr: 1, Use: disasm.Memory}, Weights: hit},
	}}
	load := func(*stack.Frame, func(*aggregate.Context) bool) (*annotate.Listing, annotate.Weights, error) {
		return code, hit, nil
	}
	return Snapshot{Profile: p, Annotate: load}
}

func TestAnyKeysAtAnySize(t *testing.T) {
	keys := strings.Fields("Up Down Down Down End PgDn Left Left Right Enter + e E C g a / t d k Esc " +
		"F Tab Backtab V f z H n s o p > < l ? q refresh")
	rapid.Check(t, func(t *rapid.T) {
		screen := tcell.NewSimulationScreen("")
		if err := screen.Init(); err != nil {
			t.Fatal(err)
		}
		defer screen.Fini()
		screen.SetSize(rapid.IntRange(1, 60).Draw(t, "width"), rapid.IntRange(1, 9).Draw(t, "height"))
		w := &window{notices: func() []string { return []string{"a warning"} }}
		hierarchy := rapid.Bool().Draw(t, "hierarchy")
		p := newProfilePage(w, randomSnapshot(t), Options{
			Tables: []Table{{Events: []int{0}}, {Events: []int{1}}},
			Shape: aggregate.Options{
				Keys:     []aggregate.Key{aggregate.Comm, aggregate.Symbol},
				Trees:    true,
				Children: !hierarchy && rapid.Bool().Draw(t, "children"),
			},
			Layout: text.Table{Hierarchy: hierarchy},
			Live:   &Live{Refresh: func(bool) (Snapshot, error) { return randomSnapshot(t), nil }},
		})
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(keys), 30, 30).Draw(t, "keys") {
			if key != "refresh" {
				w.Press(key)
			} else if err := p.refresh(); err != nil {
				t.Fatal(err)
			}
			if len(w.pages) == 0 {
				return
			}
			terminal.Draw(screen, w)
			if p.cursor.at < 0 || p.cursor.at >= max(1, len(p.lines)) {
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
	w := &window{message: "cannot annotate this, for a long reason. Try that"}
	w.read("title", "text")
	terminal.Draw(screen, w)
	var shown []rune
	contents, _, _ := screen.GetContents()
	for _, cell := range contents {
		shown = append(shown, cell.Runes...)
	}
	if got := strings.Join(strings.Fields(string(shown)), " "); got != "title text "+w.message {
		t.Errorf("the screen has %q", got)
	}
}
