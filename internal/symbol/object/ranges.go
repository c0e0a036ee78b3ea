package object

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/sideband-perf/sideband/perfdata"
)

// ranges finds the symbols that cover an address, in a set that grows in any order and
// may overlap. A symbol is filed under a cell that is larger than itself, so only two
// cells of each size can hold a match.
type ranges struct {
	list  []perfdata.Symbol
	cells map[cell][]int32
	sizes uint64 // a bit for each shift in use
}

type cell struct{ shift, index uint64 }

func (r *ranges) add(s perfdata.Symbol) {
	if s.End <= s.Start {
		return
	}
	if r.cells == nil {
		r.cells = map[cell][]int32{}
	}
	// Steps of four bits keep the sizes few.
	shift := min(63, uint64(bits.Len64(s.End-s.Start)+3)&^3)
	c := cell{shift, s.Start >> shift}
	r.cells[c], r.sizes = append(r.cells[c], int32(len(r.list))), r.sizes|1<<shift
	r.list = append(r.list, s)
}

// covering returns the indexes of the symbols that cover addr. The one that counts comes
// last: the latest, and of equally late ones the innermost.
func (r *ranges) covering(addr uint64) []int32 {
	var found []int32
	for sizes := r.sizes; sizes != 0; sizes &= sizes - 1 {
		shift := uint64(bits.TrailingZeros64(sizes))
		for _, index := range [...]uint64{addr>>shift - 1, addr >> shift} {
			for _, i := range r.cells[cell{shift, index}] {
				if s := &r.list[i]; s.Start <= addr && addr < s.End {
					found = append(found, i)
				}
			}
		}
	}
	slices.SortFunc(found, func(i, j int32) int {
		a, b := &r.list[i], &r.list[j]
		return cmp.Or(
			cmp.Compare(a.Time, b.Time),
			cmp.Compare(min(len(a.Name), 1), min(len(b.Name), 1)),
			cmp.Compare(a.Start, b.Start),
			cmp.Compare(i, j),
		)
	})
	return found
}
