package aggregate

import (
	"encoding/binary"
	"iter"
)

// A chain is the part of a cell's stack that belongs under a row.
type chain struct {
	cell int32
	from int32 // the index in the stack of its first frame
}

// chains is a row's chains. There is one for nearly each frame of each stack, so they are packed:
// two varints, of which the first is the distance from the cell before it in its block.
type chains struct {
	full  [][]byte
	open  []byte
	last  int32 // the last cell of the open block
	count int
}

// A block is not grown past this size, which would copy it again and again.
const blockSize = 4096

// add takes cells in rising order.
func (c *chains) add(next chain) {
	if len(c.open) > blockSize-2*binary.MaxVarintLen32 {
		c.full = append(c.full, c.open)
		c.open, c.last = make([]byte, 0, blockSize), 0
	}
	c.open = binary.AppendUvarint(c.open, uint64(next.cell-c.last))
	c.open = binary.AppendUvarint(c.open, uint64(next.from))
	c.last = next.cell
	c.count++
}

// merge takes over the chains of another.
func (c *chains) merge(other *chains) {
	c.full = append(append(c.full, other.full...), other.open)
	c.count += other.count
}

// all yields the chains, in no order.
func (c *chains) all() iter.Seq[chain] {
	return func(yield func(chain) bool) {
		for i := range len(c.full) + 1 {
			block := c.open
			if i < len(c.full) {
				block = c.full[i]
			}
			var cell int32
			for len(block) > 0 {
				distance, n := binary.Uvarint(block)
				from, m := binary.Uvarint(block[n:])
				block = block[n+m:]
				cell += int32(distance)
				if !yield(chain{cell, int32(from)}) {
					return
				}
			}
		}
	}
}
