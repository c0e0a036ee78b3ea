package aggregate

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestChainsSurviveBlocksAndMerging(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var parts [2]chains
	var want []chain
	var cell int32
	for i := range 20_000 {
		cell += 1 + random.Int32N(1<<random.IntN(17))
		want = append(want, chain{cell, random.Int32N(300)})
		parts[i/10_000].add(want[i])
	}
	parts[0].merge(&parts[1])
	got := slices.SortedFunc(parts[0].all(), func(a, b chain) int { return cmp.Compare(a.cell, b.cell) })
	if !slices.Equal(got, want) || parts[0].count != len(want) {
		t.Errorf("%d chains came back, counted as %d, and they are not the %d that went in", len(got), parts[0].count, len(want))
	}
}

func TestTrieNumbersEachStepOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var trie Trie
	for range 3 {
		trie.Reset()
		numbers := map[Step]int32{}
		for range 2000 {
			at := int32(-1)
			for range 1 + random.IntN(8) {
				step := Step{at, random.Int32N(4)}
				if _, known := numbers[step]; !known {
					numbers[step] = int32(len(numbers))
				}
				at = trie.Step(step)
				if at != numbers[step] {
					t.Fatalf("%v has the number %d, want %d", step, at, numbers[step])
				}
			}
		}
	}
}
