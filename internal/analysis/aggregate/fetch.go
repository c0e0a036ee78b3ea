package aggregate

import "github.com/sideband-perf/sideband/internal/replay/stack"

// Fetch brings the cells of some stacks into the CPU's cache, ahead of [Tally.Add]. In so short
// a loop the waits for memory overlap. The result only keeps the compiler from dropping the reads.
//
//go:noinline
func (t *Tally) Fetch(ids []stack.ID) (sum int32) {
	for _, id := range ids {
		if int(id) < len(t.first) && t.first[id] > 0 {
			sum += t.Cells[t.first[id]-1].Context
		}
	}
	return sum
}
