package formula

import (
	"errors"
	"math"
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	unknown := math.NaN()
	counts := []float64{12, 3, unknown}
	indexes := map[string]int{"a": 0, "cpu/b-c,x=1/u": 1, "lost": 2}
	bind := func(n *Node) (*Node, error) {
		if i, ok := indexes[n.Text]; ok {
			return &Node{Kind: Input, Index: i}, nil
		}
		if n.Text == "smt_on" {
			return &Node{Number: 1}, nil
		}
		return nil, errors.New("no " + n.Text)
	}
	for text, want := range map[string]float64{
		"1 + 2 * 3 - 4": 3, "a - 4 - 3": 5, "a / 3 / 2": 2, "-a + 1": -11, "a % 5": 2, "1e3 * 1e-3 + .5": 1.5,
		`a / cpu@b\-c\,x\=1@u`: 4, "a-2": 10, "min(a, 5) + max(a, 5) * 2": 29, "d_ratio(3, a)": 0.25,
		"a > 10 & a < 11": 0, "a > 10 | a < 11": 1, "1 ^ 1": 0, "1 | 1 ^ 1": 1, "a > = 12": 1, "a <= 11": 0,
		"a if #SMT_on else absent": 12, "1 if a < 5 else 2 if a < 20 else 3": 2, "1 if a else lost": 1,
		"MAX(a, 5) IF a ELSE 0": 12,
		"a / 0":                 unknown, "d_ratio(a, 0)": unknown, "0 * lost": unknown, "max(0, lost)": unknown,
		"1 if lost else 2": unknown, "a % 0": unknown, "lost > 1": unknown,
	} {
		n, err := Parse(text)
		if err == nil {
			n, err = n.Bind(bind)
		}
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		got := n.Value(func(i int) float64 { return counts[i] })
		if got != want && (!math.IsNaN(got) || !math.IsNaN(want)) {
			t.Errorf("%s = %v, want %v", text, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"": "found the end", "a b": "operator at column 3", "(a": `")"`, "a if b": "else", "min(a)": `","`,
		"sqrt(a)": "not a function", "#": "a name", `a\`: "an operator", "a $": "column 3",
		strings.Repeat("(", 1000): "nesting", strings.Repeat("a+", maxLength): "at most",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", text, err, want)
		}
	}
}
