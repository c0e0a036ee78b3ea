package pairs

import (
	"math/rand/v2"
	"testing"
)

func TestATableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	want := map[[2]int32]int32{}
	for fresh := range int32(50000) {
		pair := [2]int32{random.Int32N(150) - 1, random.Int32N(150) - 1}
		if _, known := want[pair]; !known {
			want[pair] = fresh
		}
		if got := table.Number(pair[0], pair[1], fresh); got != want[pair] {
			t.Fatalf("%v has the number %d, want %d", pair, got, want[pair])
		}
	}
}
